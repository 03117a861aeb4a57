"""The window, which is the command's default form."""

from sobelgl.cli.arguments import DONE, STOPPED, Arguments
from sobelgl.cli.terminal import rate
from sobelgl.core.errors import Cleanup
from sobelgl.engines import start_engine
from sobelgl.files.source import FileError, Source
from sobelgl.viewer.screens import open_screen


def run(arguments: Arguments, sources: list[Source], errors: list[FileError]) -> int:
    """Show the sources until the user quits, and return the exit status."""
    open_engine = start_engine(arguments.backend, arguments.device)
    # OpenGL loads while CUDA starts. The screen comes first, as it explains a missing library.
    serve = False if arguments.serve is None else arguments.serve  # never a notebook's cell
    window = open_screen(serve, vsync=not arguments.frames)
    from sobelgl.viewer.feeds.files import FileFeed
    from sobelgl.viewer.loop import Loop
    from sobelgl.viewer.state import starting
    from sobelgl.viewer.tasks import Workers

    with Cleanup() as cleanup:
        cleanup.defer(window.close)
        engine = open_engine()
        cleanup.defer(engine.close)
        workers = Workers(window.awake.set)
        strict = bool(arguments.frames) or len(sources) == 1
        feed = FileFeed(engine, workers, arguments, arguments.reading, strict=strict)
        state = feed.open(starting(arguments), sources, errors)
        loop = Loop(window, feed, state, arguments.frames)
        cleanup.defer(loop.close)
        loop.wait()
        if arguments.frames and loop.seconds:
            print(rate(arguments.frames, loop.seconds))
    return STOPPED if loop.saver.unsaved else DONE
