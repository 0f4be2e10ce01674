"""What the two services have in common: HTTP, outages and a log."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: Any
    body: Any


class Reply(NamedTuple):
    status: int
    body: Any
    """Bytes are sent as they are."""
    headers: tuple = ()


def error(status, kind):
    return Reply(status, {"code": status, "class": kind, "details": kind})


class Server:
    def __init__(self):
        self.is_down = False
        """While it is true, every connection is cut without an answer."""
        self.requests = []
        """Those that were answered, oldest first."""
        self.intercept = lambda request: None
        """Called before each answer. It may change rows, or return a `Reply` to send instead."""
        self.lock = threading.RLock()
        """Held while a request is answered. Hold it to make several changes at once."""
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.service = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def answer(self, request):
        raise NotImplementedError

    def start(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.is_down = True
        self._http.shutdown()
        self._http.server_close()


class _Http(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """A caller that is killed is no fault of the stand-in's."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        service, url = self.server.service, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if service.is_down:
            self.close_connection = True
            return
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, json.loads(sent or "null"))
        service.requests.append(request)
        reply = service.intercept(request)
        with service.lock:
            status, body, headers = reply or service.answer(request)
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (("Content-Type", "application/json"), ("Content-Length", len(data)), *headers):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
