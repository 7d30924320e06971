"""Google Cloud Storage's XML API, as a front for an S3 server.

The emulators serve the JSON API, and too little of the XML one to write a table: fake-gcs-server 1.54
refuses a plain PUT, gcp-storage-emulator 2026.7 cannot list or delete, and neither uploads in parts.
The XML API has S3's requests and replies, so this front translates just the login and the precondition.
"""

from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from launch import HOST, PASSWORD
from signing import signed


class GoogleFront(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, s3: str) -> None:
        super().__init__((HOST, 0), Translator)
        self.s3 = s3


class Translator(BaseHTTPRequestHandler):
    server: GoogleFront
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def translate(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers["authorization"] != f"Bearer {PASSWORD}":
            return self.refuse(401, "AuthenticationRequired")
        headers = signed(self.command, self.server.s3 + self.path, body, "s3")
        headers |= {name: self.headers[name] for name in ("content-type", "range") if name in self.headers}
        for name, value in self.headers.items():
            if (name.lower(), value) == ("x-goog-if-generation-match", "0"):
                headers["if-none-match"] = "*"
            elif name.lower().startswith(("x-goog-", "if-")):
                return self.refuse(400, "NotImplemented")
        with closing(HTTPConnection(urlsplit(self.server.s3).netloc)) as s3:
            s3.request(self.command, self.path, body, headers)
            reply = s3.getresponse()
            kept = ("content-length", "content-range", "content-type", "etag", "last-modified")
            self.answer(
                reply.status, {name: reply.headers[name] for name in kept if name in reply.headers}, reply.read()
            )

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = translate

    def refuse(self, status: int, code: str) -> None:
        self.answer(status, {}, f"<Error><Code>{code}</Code></Error>".encode())

    def answer(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in ({"content-length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
