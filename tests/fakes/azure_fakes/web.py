"""Requests, responses and a threaded loopback listener."""

import json
import socket
import ssl
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

Json = dict[str, Any]
LOOPBACK = "127.0.0.1"


class ApiError(Exception):
    """A refusal, which each service words in its own format."""

    def __init__(self, status: int, code: str, message: str, inner: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.inner = inner


def bad_request(message: str) -> ApiError:
    return ApiError(400, "BadParameter", message)


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes

    @property
    def segments(self) -> list[str]:
        return [segment for segment in self.path.split("/") if segment]

    @property
    def bearer(self) -> str | None:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return token if scheme.lower() == "bearer" else None

    def json(self) -> Json:
        found = json_object(self.body or b"{}")
        if found is None:
            raise bad_request("The request body is not a JSON object.")
        return found


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


def json_response(value: object, status: int = 200) -> Response:
    body = compact(value).encode()
    return Response(status, body, {"Content-Type": "application/json; charset=utf-8"})


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def json_object(text: str | bytes) -> Json | None:
    """Parses text, giving None for anything but a JSON object."""
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def bind(port: int = 0) -> socket.socket:
    """Takes a port. Until it listens, the socket only keeps the port from being handed out."""
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind((LOOPBACK, port))
    return bound


# Answering None drops the connection.
App = Callable[[Request], Response | None]


class Listener:
    """Serves an app on a port that stays its own even while it refuses connections."""

    def __init__(self, app: App, tls: ssl.SSLContext | None = None, port: int = 0) -> None:
        self.app = app
        self._tls = tls
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._accepting = False
        self._reservation = bind(port)
        self.port: int = self._reservation.getsockname()[1]
        self.origin = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        self.accept()

    def accept(self) -> None:
        with self._lock:
            if self._accepting:
                return
            self._accepting = True
            server = bind(self.port)
            server.listen(socket.SOMAXCONN)
            self._sockets.add(server)
        threading.Thread(target=self._accept_all, args=(server,), daemon=True).start()

    def refuse(self) -> None:
        """Stops listening and cuts the open connections."""
        with self._lock:
            self._accepting = False
            for each in self._sockets:
                with suppress(OSError):
                    # SSLSocket.shutdown would pull the TLS state from under the serving thread.
                    socket.socket.shutdown(each, socket.SHUT_RDWR)
            self._sockets.clear()

    def close(self) -> None:
        self.refuse()
        self._reservation.close()

    def _accept_all(self, server: socket.socket) -> None:
        with server, suppress(OSError):
            while True:
                connection, _ = server.accept()
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with self._lock:
                admitted = self._accepting
                self._sockets.add(connection)
            if admitted:
                _Connection(connection, self.app)
        with self._lock:
            self._sockets.discard(connection)
            connection.close()


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def __init__(self, connection: socket.socket, app: App) -> None:
        self._app = app
        super().__init__(connection, (LOOPBACK, 0), None)  # type: ignore[arg-type]

    def _exchange(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        request = Request(self.command, unquote(url.path), query, self.headers, self._read_body())
        try:
            response = self._app(request)
        except Exception:  # noqa: BLE001 - a bug in a fake should show in the test that met it
            traceback.print_exc()
            response = Response(500, traceback.format_exc().encode())
        if response is None:
            self.close_connection = True
            return
        self.send_response_only(response.status)
        headers = {"date": ("Date", self.date_time_string())}
        headers |= {name.lower(): (name, value) for name, value in response.headers.items()}
        headers.pop("transfer-encoding", None)
        headers["content-length"] = ("Content-Length", str(len(response.body)))
        for name, value in headers.values():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = _exchange  # noqa: N815

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body
