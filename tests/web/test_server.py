"""The server, through a plain WebSocket client on the loopback address."""

import json
import socket
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import imagecodecs
import needs
import numpy as np
import psutil
import pytest
from frames import edges, noise
from screen import AREA, HEIGHT, WIDTH, as_screen, eventually
from websockets import ConnectionClosed, InvalidStatus
from websockets.client import ClientProtocol
from websockets.sync.client import connect
from websockets.uri import parse_uri

from sobelgl.core.errors import InputError
from sobelgl.gl.screen import Key
from sobelgl.web.screen import event_of

pytestmark = needs.egl

FRAME = noise((AREA, WIDTH)) % 1177
LIVE = """
import itertools, numpy as np, sobelgl, sobelgl.web.pages as pages
encode = pages.imagecodecs.jpeg8_encode
pages.imagecodecs.jpeg8_encode = lambda *a: print("encoded", flush=True) or encode(*a)
with sobelgl.Viewer(serve=True, strength=1, backend="cpu") as viewer:
    next(n for n in itertools.count() if not viewer.show(np.eye(99) * (n % 9999)))
"""


@pytest.fixture
def app(serving, tmp_path, backend):
    np.save(tmp_path / "a.npy", FRAME)
    options = f"--serve a.npy --strength 9 --smooth 0.5 --backend {backend}"
    return serving("-m", "sobelgl", *options.split())


@contextmanager
def page(app, **options):
    address = app.url.replace("http", "ws")
    with connect(address, proxy=None, max_size=None, ping_interval=None, **options) as client:
        client.send(json.dumps(["size", WIDTH, HEIGHT, 1]))
        yield client


def shows(client, wanted):
    """Reads until this picture comes exactly, and returns the last status."""
    status = None
    while True:
        if isinstance(message := client.recv(30), str):
            status = json.loads(message)
            continue
        client.send('["drawn"]')
        if (imagecodecs.imread(message)[:AREA] == as_screen(wanted)[..., None]).all():
            return status


def until_quiet(client, drawn=True):
    """Returns the number of pictures that come before a second's silence."""
    count = 0
    with pytest.raises(TimeoutError):
        for _ in range(99):
            if isinstance(client.recv(1.2), bytes):
                count += 1
                drawn and client.send('["drawn"]')
    return count


def test_at_rest_the_picture_is_exact_and_nothing_is_sent(app, backend):
    with page(app) as client:
        status = shows(client, edges(FRAME, 9, dtype="uint16", smooth=0.5))
        assert status["title"].endswith("interop" if backend == "cuda" else "cpu, copy")
        assert until_quiet(client) <= 2
        client.send('["key", "0", 48]')
        shows(client, edges(FRAME, 1, dtype="uint16", smooth=0.5))
    with page(app) as client:  # the same view, after the only page has gone
        shows(client, edges(FRAME, 1, dtype="uint16", smooth=0.5))
        client.send('["key", "Esc", 27]')
        assert json.loads(list(client)[-1])["ended"]
    assert app.finish() == (0, "")


def test_a_page_that_does_not_draw_gets_two_pictures_and_holds_up_no_other(serving):
    app = serving("-c", LIVE)
    with page(app) as slow, page(app) as quick:
        for _ in range(20):
            quick.recv(30)
            quick.send('["drawn"]')
        assert until_quiet(slow, drawn=False) == 2
        quick.send('["key", "q", 81]')
        assert app.finish() == (0, "")


def test_with_no_page_nothing_is_encoded(serving):
    app = serving("-c", LIVE)
    time.sleep(2)
    app.process.terminate()
    assert "encoded" not in app.process.stdout.read()


@pytest.mark.skipif(not needs.LINUX, reason="Wine lists no sockets")
def test_it_listens_on_loopback_alone(app):
    (listening,) = psutil.Process(app.process.pid).net_connections("inet")
    assert listening.laddr == ("127.0.0.1", urlsplit(app.url).port)


def test_only_the_token_and_its_own_origin_get_in(app):
    root, get = app.url.partition("?")[0], build_opener(ProxyHandler({})).open
    assert "default-src 'none'" in get(app.url).headers["Content-Security-Policy"]
    for url in (root, f"{root}page.js", f"{root}?token=", app.url[:-1], f"{app.url}x"):
        with pytest.raises(HTTPError, match="403"):
            get(url)
        with pytest.raises(InvalidStatus, match="403"), page(SimpleNamespace(url=url)):
            pass
    for origin in ("http://example.test", "https://example.test", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"), page(app, origin=origin):
            pass
    with page(app, origin=root[:-1].replace("http", "https")):  # as behind a proxy
        pass
    with page(app, origin=root[:-1]) as client:
        client.send('["key", "q", 81]')
        assert app.finish() == (0, "")


def test_a_bad_message_closes_its_connection_alone(app):
    with page(app) as good:
        for message in ("{", b"\xff", '["drop", "/a.tif"]', "[" * 250, " " * 9999 + '["leave"]'):
            with page(app) as bad, pytest.raises(ConnectionClosed, match=r"100[89]"):
                bad.send(message)
                list(bad)
        shows(good, edges(FRAME, 9, dtype="uint16", smooth=0.5))
        good.send('["key", "q", 81]')
        assert app.finish() == (0, "")


@pytest.mark.parametrize(
    "text",
    [
        '["size", 0, 9, 1]',
        '["size", 8193, 9, 1]',
        '["size", 9.5, 9, 1]',
        '["size", 9, 9, 99]',
        '["pointer", NaN, 0]',
        '["pointer", "1", 0]',
        '["wheel", 1e9]',
        '["key", "a/b.tif", 0]',
        '["button", 1, 0]',
        '{"key": "q"}',
        "null",
    ],
)
def test_messages_past_the_limits(text):
    with pytest.raises(InputError):
        event_of(json.loads(text))


def test_keys_of_a_russian_keyboard():
    assert event_of(["key", "\u0442", ord("N")]) == Key("n")


@pytest.mark.skipif(not needs.LINUX, reason="other systems always have a display")
def test_with_no_display_the_error_names_serve(serving):
    status, stderr = serving("-m", "sobelgl").finish()
    assert (status, "--serve" in stderr) == (2, True)


def test_a_port_in_use_and_a_missing_extra_are_clear_errors(serving):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, stderr = serving("-m", "sobelgl", "--serve", port).finish()
    assert (status, f"cannot serve on port {port}" in stderr, stderr.count("\n")) == (2, True, 1)
    without = (
        "import sys, sobelgl.cli.main as m; sys.modules['websockets'] = None; m.main(['--serve'])"
    )
    assert 'pip install ".[web]"' in serving("-c", without).finish()[1]


@pytest.mark.skipif(not needs.LINUX, reason="ends the process with a signal")
def test_pages_that_are_silent_or_do_not_read_are_cut_off_at_the_exit(serving, tmp_path):
    np.save(tmp_path / "a.npy", noise((3000, 3000)))
    app = serving("-m", "sobelgl", "a.npy", "--serve", "--backend", "cpu")
    address = "127.0.0.1", urlsplit(app.url).port
    with socket.create_connection(address) as silent, socket.create_connection(address) as stalled:
        protocol = ClientProtocol(parse_uri(app.url.replace("http", "ws")))
        protocol.send_request(protocol.connect())
        stalled.sendall(b"".join(protocol.data_to_send()))
        protocol.receive_data(stalled.recv(4096).partition(b"\r\n\r\n")[0] + b"\r\n\r\n")
        protocol.send_text(b'["size", 3000, 3048, 1]')  # more than the sockets' buffers hold
        stalled.sendall(b"".join(protocol.data_to_send()))
        eventually(lambda: np.testing.assert_(len(stalled.recv(9999, socket.MSG_PEEK)) == 9999))
        time.sleep(2)  # for the exact picture to follow
        app.process.terminate()
        assert (app.finish(8), silent.recv(1)) == ((143, ""), b"")


def test_the_last_array_reaches_a_page_that_is_behind(serving, tmp_path):
    np.save(tmp_path / "a.npy", FRAME)
    program = """if True:
        import os, numpy as np, sobelgl
        with sobelgl.Viewer(serve=True, smooth=0.5, backend="cpu") as viewer:
            while not os.path.exists("end"):
                viewer.show(np.random.random((99, 99)))
            viewer.show(np.load("a.npy"))
    """
    with page(app := serving("-c", program)) as client:
        until_quiet(client, drawn=False) or client.recv(30)
        (tmp_path / "end").touch()
        last = [each for each in client if isinstance(each, bytes)][-1]
    strength = 65535 / np.percentile(edges(FRAME, smooth=0.5), 99.5)
    wanted = as_screen(edges(FRAME, strength, dtype="uint16", smooth=0.5))
    assert abs(imagecodecs.imread(last)[:AREA, :, 0] - wanted).max() <= 1
    assert app.finish() == (0, "")
