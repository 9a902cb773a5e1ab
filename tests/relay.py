"""A relay in front of an S3 server, which records requests and can refuse, delay, cut or hold them."""

import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

_REFUSALS = {
    "503": (503, "SlowDown"),
    "denied": (403, "AccessDenied"),
    "archived": (403, "InvalidObjectState"),
    "not implemented": (501, "NotImplemented"),
}


class Call(NamedTuple):
    method: str
    bucket: str
    key: str
    query: dict[str, str]


def permission(call):
    """By the tables of actions in Amazon S3's user guide."""
    if not call.key:
        return "s3:ListBucketMultipartUploads" if "uploads" in call.query else "s3:ListBucket"
    if "uploadId" in call.query and call.method in ("GET", "DELETE"):
        return "s3:AbortMultipartUpload" if call.method == "DELETE" else "s3:ListMultipartUploadParts"
    return {"GET": "s3:GetObject", "HEAD": "s3:GetObject", "DELETE": "s3:DeleteObject"}.get(call.method, "s3:PutObject")


class Relay(ThreadingHTTPServer):
    """`meddle` sees each call first, may take its time, and returns None or one of these faults.

    A key of `_REFUSALS`: refuse it so.
    "down": hang up. "unanswered": pass it on, then hang up. "cut": send half of the answer.
    """

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream).netloc
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.fetched = []  # each call that was passed on, with the size of its answer
        self.meddle = lambda call: None

    @contextmanager
    def meddling(self, meddle):
        earlier = self.meddle
        self.meddle = lambda call: meddle(call) or earlier(call)
        try:
            yield
        finally:
            self.meddle = earlier

    @contextmanager
    def holding(self, chosen, then=None):
        """Keep the chosen calls waiting until the block ends. Yields the list of those that have come."""
        held, released = [], threading.Event()

        def hold(call):
            if released.is_set() or not chosen(call):
                return None
            held.append(call)
            released.wait()
            return then

        with self.meddling(hold):
            try:
                yield held
            finally:
                released.set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # clients are killed on purpose
            super().handle()

    def relay(self):
        address = urlsplit(self.path)
        bucket, _, key = unquote(address.path[1:]).partition("/")
        call = Call(self.command, bucket, key, dict(parse_qsl(address.query, keep_blank_values=True)))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.calls.append(call)
        fault = self.server.meddle(call)
        self.close_connection = fault is not None
        if fault == "down":
            return
        if fault in _REFUSALS:
            status, code = _REFUSALS[fault]
            answer = f"<Error><Code>{code}</Code><Message>Refused.</Message></Error>".encode()
            headers = {"Content-Length": len(answer), "Connection": "close"}
        else:
            status, headers, answer = self.pass_on(body)
            self.server.fetched.append((call, len(answer)))
        if fault != "unanswered":
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer[: len(answer) // 2] if fault == "cut" else answer)

    def pass_on(self, body):
        upstream = HTTPConnection(self.server.upstream, timeout=60)
        try:
            # The client's Host header goes along, because the signature covers it.
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            response = upstream.getresponse()
            answer = response.read()
        finally:
            upstream.close()
        headers = {name.title(): value for name, value in response.getheaders() if name != "Transfer-Encoding"}
        return response.status, {"Content-Length": len(answer), **headers}, answer

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def relaying(upstream):
    with Relay(upstream) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
