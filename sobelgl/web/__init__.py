"""The viewer in a browser: drawn offscreen, and sent to pages by a server or through a notebook."""
