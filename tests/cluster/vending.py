"""As much of a REST catalog as it takes to vend the credentials for one table, or for a new one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class VendingCatalog(ThreadingHTTPServer):
    """`table` is its reply about the table `kept`. A new table is a copy of that without snapshots."""

    table: dict[str, Any]

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.commits: list[dict[str, Any]] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: VendingCatalog

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path.endswith("/tables/kept"):
            self.reply(200, self.server.table)
        elif "/tables/" in path or "/views/" in path:
            self.reply(404, {"error": {"message": "no such table", "type": "NoSuchTableException", "code": 404}})
        else:
            self.reply(200, {"defaults": {}, "overrides": {}, "namespace": ["default"], "properties": {}})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        table = self.server.table
        if request.get("stage-create"):
            history = ("snapshots", "current-snapshot-id", "refs", "snapshot-log", "metadata-log")
            metadata = {key: value for key, value in table["metadata"].items() if key not in history}
            metadata["location"] += "-staged"
            table = {"metadata": metadata, "config": table["config"]}
        else:
            self.server.commits.append(request)
        self.reply(200, table)

    def reply(self, status: int, body: object) -> None:
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, format: str, *args: object) -> None:
        pass
