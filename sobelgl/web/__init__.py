"""The viewer in a browser: drawn offscreen, and sent to pages by a server or through a notebook."""

NEEDS_EXTRA = 'showing it in a browser needs {}: pip install ".[web]" in sobelgl\'s folder'
