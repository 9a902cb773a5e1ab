"""A webhook server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "s3cr3t-t0ken"
# What Opsgenie and LFG Alarm answer, by a part of their paths. Any other request gets Slack's answer.
_ANSWERS = {"v2/alerts": b'{"requestId": "1"}', "horn/": b'{"fired": true}'}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        is_broken = self.path.strip("/") in self.server.broken or len(self.server.received) == self.server.limit
        status = 503 if is_broken else 200
        if status == 200:
            self.server.received.append(body | {"path": self.path.strip("/")})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(next((answer for part, answer in _ANSWERS.items() if part in self.path), b"ok"))

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received = []
        self.broken = set()
        self.limit = None  # of messages that it accepts

    def url(self, path=TOKEN, scheme="json"):
        return f"{scheme}://127.0.0.1:{self.server_port}/{path}"

    def titles(self, path=TOKEN):
        return [message["title"] for message in self.received if message["path"] == path]


@contextmanager
def listening():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
