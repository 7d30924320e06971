"""A read-only stand-in for S3 on loopback: it serves a folder as the bucket `bench`, at S3's pace.

Each request waits FIRST_BYTE_S, and each reply then flows at BYTES_PER_S, so speed has to come from
overlapping requests. The files are sent by the kernel, which leaves the cores to the engine.
"""

import re
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

FIRST_BYTE_S = 0.03
BYTES_PER_S = 80e6


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "SlowStore"

    def do_GET(self) -> None:
        root = self.server.root
        path = (root / unquote(urlsplit(self.path).path).removeprefix("/bench/")).resolve()
        if not (path.is_relative_to(root) and path.is_file()):
            self.reply(404, {"Content-Length": "0"}, 0)
            return
        size = path.stat().st_size
        headers = {"ETag": f'"{size}"', "Last-Modified": formatdate(path.stat().st_mtime, usegmt=True)}
        start, end = 0, size
        if asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            first, last = asked.groups()
            start = int(first) if first else max(0, size - int(last))
            end = min(size, int(last) + 1) if first and last else size
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        sent = 0 if self.command == "HEAD" else end - start
        self.reply(206 if asked else 200, headers | {"Content-Length": str(end - start)}, sent)
        if sent:
            with path.open("rb") as file:
                self.connection.sendfile(file, start, sent)

    do_HEAD = do_GET

    def reply(self, status: int, headers: dict[str, str], body_bytes: int) -> None:
        self.server.served.append(body_bytes)
        time.sleep(FIRST_BYTE_S + body_bytes / BYTES_PER_S)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class SlowStore(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = root.resolve()
        self.served: list[int] = []  # the size of each reply
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, file: str) -> str:
        return f"s3://bench/{Path(file).resolve().relative_to(self.root)}"

    def handle_error(self, request: object, client_address: object) -> None:
        """An engine may hang up once it has read enough."""
