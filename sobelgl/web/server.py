"""`--serve`: one page and its WebSocket, on the loopback address and behind a random token."""

import json
import logging
import secrets
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sobelgl.core.errors import InputError, one_line
from sobelgl.gl.screen import Resized, Unlinked
from sobelgl.web.pages import Client, Status
from sobelgl.web.screen import MAX_BYTES, WebScreen, event_of

try:
    from websockets import CloseCode, ConnectionClosed, Request, Response
    from websockets.sync.server import ServerConnection, serve
except ImportError:
    raise InputError('serve needs websockets: pip install ".[web]" in sobelgl\'s folder') from None

HOST = "127.0.0.1"
CLOSE_SECONDS = 1.0  # the longest wait for pages to be told of the end
PAGE = """<!doctype html><meta charset="utf-8"><title>sobelgl</title><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width">
<body><script type="module" nonce="{nonce}">{script}\nconnect();</script>"""
POLICY = "default-src 'none'; script-src 'nonce-{nonce}'; connect-src 'self'; img-src data:"
POLICY += "; frame-ancestors 'none'"

_quiet = logging.getLogger(__name__)  # websockets logs a traceback for each refused connection
_quiet.setLevel(logging.CRITICAL)


class Server(WebScreen):
    """Listens on a port, or any free one for 0, and prints its address; or raises InputError."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._path, self._lock = f"/?token={secrets.token_urlsafe(24)}", threading.Lock()
        self._senders: set[threading.Thread] = set()
        self._sockets: WeakSet[socket.socket] = WeakSet()
        try:
            server = serve(
                self._receive,
                HOST,
                port,
                process_request=self._respond,
                create_connection=self._connection,  # type: ignore[arg-type]
                max_size=MAX_BYTES,
                compression=None,
                ping_interval=None,
                close_timeout=CLOSE_SECONDS,
                server_header=None,
                logger=_quiet,
            )
        except OSError as error:
            self.cleanup.close()
            cause = one_line(error).partition(" (")[0]
            message = f"cannot serve on port {port}: {cause}; 0 takes any free one"
            raise InputError(message) from error
        port = server.socket.getsockname()[1]
        self.url = f"http://{HOST}:{port}{self._path}"
        threading.Thread(target=server.serve_forever, name="sobelgl-server", daemon=True).start()
        self.cleanup.defer(server.shutdown)
        self.cleanup.defer(self._hang_up)
        forward = f"ssh -N -L {port}:{HOST}:{port} {socket.gethostname()}"
        print(f"Open {self.url}\nFrom another machine, first run: {forward}", flush=True)

    def _connection(self, accepted: socket.socket, *rest: Any, **options: Any) -> ServerConnection:
        with self._lock:
            self._sockets.add(accepted)
        return ServerConnection(accepted, *rest, **options)

    def _hang_up(self) -> None:
        """Let the pages hear of the end, and then cut off those that are silent or do not read."""
        deadline = time.monotonic() + CLOSE_SECONDS
        for sender in tuple(self._senders):
            sender.join(max(0, deadline - time.monotonic()))
        with self._lock:
            for each in self._sockets:
                with suppress(OSError):  # it has closed already
                    each.shutdown(socket.SHUT_RDWR)

    def _respond(self, connection: ServerConnection, request: Request) -> Response | None:
        """Refuse a request, answer it with the page, or return None to accept a WebSocket."""
        headers = request.headers
        hosts = headers.get_all("Host")  # SSH may change the port, and a proxy the scheme too
        own = ([f"{scheme}://{host}" for host in hosts] for scheme in ("http", "https"))
        has_token = secrets.compare_digest(ascii(request.path), ascii(self._path))
        if not has_token or headers.get_all("Origin") not in ([], *own):
            advice = "Open the address that sobelgl printed."
            return connection.respond(HTTPStatus.FORBIDDEN, advice)
        if "Upgrade" in headers:
            return None
        nonce = secrets.token_hex(16)
        script = Path(__file__).with_name("page.js").read_text("utf-8")
        response = connection.respond(HTTPStatus.OK, PAGE.format(nonce=nonce, script=script))
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "text/html; charset=utf-8"
        response.headers["Content-Security-Policy"] = POLICY.format(nonce=nonce)
        response.headers["Cache-Control"] = "no-store"
        response.headers["Referrer-Policy"] = "no-referrer"
        return response

    def _receive(self, connection: ServerConnection) -> None:
        """Pass on one page's events, while another thread sends it pictures."""
        page = Client()
        sender = threading.Thread(target=self._send, args=(connection, page), daemon=True)
        with self._lock:
            sender.start()
            self._senders.add(sender)
        self.post(Unlinked())  # its last connection may have hung, and still seem open
        try:
            for text in connection:
                if (message := json.loads(text)) == ["drawn"]:
                    self.broadcast.acknowledge(page)
                elif message == ["ping"]:
                    self.broadcast.repeat_status(page)
                else:
                    self.post(event_of(message))
        except ValueError:
            connection.close(CloseCode.POLICY_VIOLATION, "not a key, the mouse or a size")
        finally:
            self.broadcast.acknowledge(page, gone=True)
            self.post(Unlinked())
            with self._lock:
                self._senders.remove(sender)
                if not self._senders:
                    self.post(Resized((0, 0), 1.0))  # as if minimised, so that nothing is drawn

    def _send(self, connection: ServerConnection, page: Client) -> None:
        def send(update: bytes | Status) -> None:
            connection.send(json.dumps(update._asdict()) if isinstance(update, Status) else update)

        with suppress(ConnectionClosed):
            self.broadcast.serve(page, send)
            connection.close()
