"""The server of `gfpp run --web`. It only shows; nothing can be changed through it."""

import contextlib
import ipaddress
import json
import sys
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from gaussianfusion.errors import UserError
from gaussianfusion.outputs.page_state import PageState
from gaussianfusion.outputs.situation import Situation

_FOLDER = Path(__file__).with_name("page")
_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_STOP_SECONDS = 0.1


class PageServer(ThreadingHTTPServer):
    def __init__(self, address: tuple[str, int], live: bool) -> None:
        super().__init__(address, _Handler)
        self._name, self._live = address[0].lower(), live
        self._state, self._lock = PageState(), threading.Lock()
        self._shown: tuple[Situation, float] | None = None

    def show(self, situation: Situation) -> None:
        self._shown = situation, time.monotonic()

    def state(self, query: dict[str, str]) -> dict | None:
        if self._shown is None:
            return None
        situation, since = self._shown
        with self._lock:
            state = self._state(situation, query.get("turn", ""), query.get("view", ""))
        return dict(state, age=time.monotonic() - since, live=self._live)

    def answers_to(self, host: str) -> bool:
        """A foreign site may point its own name at us, and would then read the page."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in ("localhost", self._name) and not name.endswith(".local"):
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 10  # seconds, after which a tablet that has left the network is let go

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self.server.answers_to(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page by its IP address")
        elif path == "/state.json":
            state = self.server.state(dict(parse_qsl(query)))
            self._send(json.dumps(state).encode(), "application/json")
        elif path in _FILES:
            name, kind = _FILES[path]
            self._send((_FOLDER / name).read_bytes(), kind)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, content: bytes, kind: str) -> None:
        with contextlib.suppress(OSError):  # The page was closed meanwhile.
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Content-Security-Policy", _POLICY)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """Four requests a second would bury the alarms."""


@contextlib.contextmanager
def serve_page(address: tuple[str, int], live: bool) -> Iterator[PageServer]:
    try:
        server = PageServer(address, live)
    except OSError as error:
        raise UserError(
            f"--web {address[0]}:{address[1]}: {error.strerror}. Name another port or address."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[_STOP_SECONDS], daemon=True).start()
        print(f"The page is at http://{address[0]}:{server.server_port}/", file=sys.stderr)
        try:
            yield server
        finally:
            server.shutdown()
