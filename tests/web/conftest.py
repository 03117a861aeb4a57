import os
import shutil

import pytest
from screen import App


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-sandbox"]
        )


@pytest.fixture
def serving(tmp_path):
    """Starts Python with no display, and reads the address that it prints."""
    apps, displays = [], ("DISPLAY", "WAYLAND_DISPLAY")
    environment = {name: value for name, value in os.environ.items() if name not in displays}

    def start(*arguments):
        apps.append(app := App(environment, arguments, tmp_path))
        line = app.process.stdout.readline()
        app.url = line.split()[-1] if line else None
        return app

    yield start
    for app in apps:
        app.process.kill()
        app.process.communicate()
