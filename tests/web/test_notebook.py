"""`Viewer` in a real JupyterLab, on the loopback address, in Chromium."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import needs
import numpy as np
import pytest
from canvas import decoded, is_of, looks, shows
from frames import edges, noise
from screen import BAR, eventually

pytestmark = [needs.egl, needs.chromium, needs.jupyter]

FRAME = noise((540 - BAR, 960)) % 1177
HEAD = "import os, time, numpy as np; from sobelgl import Viewer; frame = np.load('frame.npy')"
OPEN = "viewer = Viewer(strength=9, smooth=0.5, backend='cpu'); viewer.show(frame);"
PICTURE = edges(FRAME, 9, dtype="uint16", smooth=0.5)
QUIET = {  # so that it asks for nothing but its own pages
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false"},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A server with settings of its own. Yields its address and its folder."""
    home, folder = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("notebooks")
    np.save(folder / "frame.npy", FRAME)
    for name, settings in QUIET.items():
        path = home / "lab/user-settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    names = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    environment = {**os.environ, **dict.fromkeys(names, str(home)), "DISPLAY": ""}
    options = "--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser"
    options += " --LabApp.extension_manager=readonly"
    command = [sys.executable, "-m", "jupyterlab", *options.split()]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as app:

        def address():
            found = "".join(path.read_text() for path in home.glob("jpserver-*.json"))
            assert found.endswith("}")
            return json.loads(found)

        try:
            yield eventually(address, 120), folder
        finally:
            app.terminate()


class Notebook:
    def __init__(self, page, server, path, cells):
        self.page, self.path = page, path
        cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        cells = [{**cell, "id": f"c{n}", "source": each} for n, each in enumerate([HEAD, *cells])]
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        notebook = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}
        path.write_text(json.dumps(notebook))
        page.goto(f"{server['url']}doc/tree/{path.name}?reset&token={server['token']}")
        self.wait_for_kernel()
        # The widest picture, and at the size that it has before the page is heard.
        page.add_style_tag(content="canvas { width: 960px !important }")
        self.run(0)

    def evaluate(self, body):
        return self.page.evaluate(f"async () => {{ const panel = {PANEL}; {body} }}")

    def command(self, name):
        self.evaluate(f"await jupyterapp.commands.execute('{name}')")

    def wait_for_kernel(self):
        kernel = f"{PANEL}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"window.jupyterapp && {kernel}?.status === 'idle'")

    def start(self, cell):
        run = "jupyterapp.commands.execute('notebook:run-cell').finally(() => window.ran = true)"
        self.evaluate(f"panel.content.activeCellIndex = {cell}; window.ran = false; {run}")

    def finish(self):
        self.page.wait_for_function("window.ran")

    def run(self, cell):
        """Runs a cell, and returns what it printed."""
        self.start(cell)
        self.finish()
        outputs = self.outputs(cell)
        assert [each for each in outputs if each["output_type"] == "error"] == []
        return "".join(each.get("text", "") for each in outputs)

    def outputs(self, cell):
        return self.evaluate(f"return panel.model.cells.get({cell}).outputs.toJSON()")

    def listens(self):
        """Waits until the kernel hears the page, with the pointer on the picture."""
        self.page.mouse.move(0, 0)
        self.page.locator("canvas").hover()
        self.page.get_by_text(re.compile("Click to use|Esc gives")).wait_for()

    def shows_still(self, wanted):
        def check():
            (image,) = self.page.locator(".jp-OutputArea img:visible").all() or [None]
            assert image and is_of(decoded(image.get_attribute("src")), wanted)
            assert not self.page.locator("canvas:visible").count()

        eventually(check)


PANEL = "jupyterapp.shell.currentWidget"


@pytest.fixture
def notebook(lab, browser, request):
    server, folder = lab
    page = browser.new_page(viewport={"width": 1500, "height": 1300})
    page.set_default_timeout(60_000)
    yield lambda *cells: Notebook(page, server, folder / f"{request.node.name}.ipynb", cells)
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    page.close()


def test_the_keyboard_stays_in_the_cell_until_the_picture_is_clicked(notebook):
    book = notebook(OPEN, "", "print(viewer.closed)")
    page = book.page
    book.run(1)
    shows(page, PICTURE)
    assert not page.locator(".jp-OutputArea img:visible").count()
    page.locator(".cm-content").nth(2).click()
    book.listens()
    page.keyboard.type("q = 0")
    page.keyboard.press("Control+s")
    eventually(lambda: np.testing.assert_("q = 0" in book.path.read_text()))
    assert not list(book.path.parent.glob("*_sobel.*"))

    page.locator("canvas").click()
    page.get_by_text("Esc gives the keys back").wait_for()
    for key in ("Tab", "m", "Escape", "0"):
        page.keyboard.press(key)
    shows(page, edges(FRAME, 9, "l2", "uint16", smooth=0.5))
    assert book.run(3) == "False\n"

    book.listens()
    page.locator("canvas").click(position={"x": 410, "y": 540 - BAR + 12})  # stronger
    page.mouse.wheel(0, -300)
    page.mouse.move(0, 0)
    shows(page, wanted := edges(FRAME, 18, "l2", "uint16", smooth=0.5))
    page.keyboard.press("q")
    book.shows_still(wanted)
    assert book.run(3) == "True\n"


def test_keys_pressed_while_a_cell_runs_are_dropped_and_an_interrupt_ends_nothing(notebook):
    loop = "while viewer.show(frame[::-1]):\n    pass"
    book = notebook(OPEN, loop, "print(viewer.show(frame))")
    book.run(1)
    for _ in range(2):
        book.start(2)
        shows(book.page, PICTURE[::-1])
        book.page.locator("canvas").click()
        book.page.get_by_text("once the running cell has ended").wait_for()
        book.page.keyboard.type("0q")
        book.command("notebook:interrupt-kernel")
        book.finish()
        book.listens()
        assert book.run(3) == "True\n"
        shows(book.page, PICTURE)


def test_the_last_picture_remains_after_a_restart_and_a_reload(notebook):
    # As when a busy kernel is killed, nothing of sobelgl's runs at the exit.
    book = notebook(OPEN, "viewer.show(frame[::-1]); import atexit; atexit.register(os._exit, 0);")
    book.run(1), book.run(2)
    book.command("docmanager:save")
    book.evaluate("await panel.sessionContext.restartKernel()")
    book.shows_still(PICTURE[::-1])
    book.page.reload()
    book.wait_for_kernel()
    book.page.get_by_text("model not found").wait_for(state="attached")
    book.shows_still(PICTURE[::-1])
    assert not book.page.get_by_text("model not found").is_visible()


@pytest.mark.parametrize(
    "cell",
    [
        "with Viewer(strength=9, smooth=0.5) as viewer:\n    viewer.show(frame)\n    viewer.wait()",
        "Viewer(strength=9, smooth=0.5).show(frame)",
    ],
    ids=["closed", "dropped"],
)
def test_a_viewer_that_ends_at_once_leaves_its_picture(notebook, cell):
    book = notebook(cell)
    book.run(1)
    book.shows_still(PICTURE)


def test_running_a_cell_again_frees_its_viewers(notebook):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    both = f"""
big = np.tile(frame, (6, 4)).astype(float)
kept += [Viewer(backend="cpu"), Viewer(backend="cpu", serve={port})]
print(kept[-1].show(big), kept[-2].show(big))
"""
    count = """
del big
ours = [each for each in threading.enumerate() if "worker" not in each.name]
print(len(ours), tracemalloc.get_traced_memory()[0], sum(not each.closed for each in kept))
"""
    book = notebook("import threading, tracemalloc; tracemalloc.start(); kept = []", both, count)
    book.run(1)
    readings = []
    for _ in range(4):
        assert book.run(2).endswith("True True\n")
        readings.append(list(map(int, book.run(3).split())))
    threads, memory, still_open = np.array(readings[1:]).T
    assert (np.ptp(threads), list(still_open)) == (0, [2, 2, 2])
    assert np.ptp(memory) < 6 * 4 * FRAME.size * 8 / 10


def test_the_served_page_works_behind_jupyters_proxy(notebook, lab):
    book = notebook("viewer = Viewer(strength=9, smooth=0.5, serve=True); viewer.show(frame);")
    port, query = re.search(r":(\d+)/(\S+)", book.run(1)).groups()
    book.page.set_viewport_size({"width": 960, "height": 540})
    book.page.goto(f"{lab[0]['url']}proxy/{port}/{query}")
    shows(book.page, PICTURE)
    book.page.go_back()
    book.wait_for_kernel()


def test_the_manuals_example(notebook):
    manual = (Path(__file__).parents[2] / "docs/window.md").read_text()
    cells = re.findall(r"(?s)```python\n(.*?)```", manual.partition("### In a notebook")[2])
    book = notebook(*cells)
    pictures = [np.zeros(1)]
    for cell in range(len(cells)):
        book.run(cell + 1)
        pictures.append(
            looks(book.page, lambda p: p[:400].std() > 20 and p.sum() != pictures[-1].sum())
        )
    assert len(cells) == 2


def test_a_front_end_without_widgets_gets_words_and_a_picture(lab):
    from jupyter_client.manager import run_kernel

    bundles = []

    def note(message):
        if "display_data" in message["msg_type"]:
            bundles.append(message["content"]["data"])

    with run_kernel(cwd=lab[1]) as client:
        client.execute_interactive(f"{HEAD}\n{OPEN}", output_hook=note, timeout=120)
    assert "serve=False" in bundles[0]["text/plain"]
    assert is_of(decoded(bundles[-1]["image/png"]), PICTURE)
