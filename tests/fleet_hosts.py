"""Made-up hosts on loopback, which answer as `anysmi serve` does, or badly."""

import contextlib
import json
import threading
import time
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GIB = 1 << 30
IDLE = {
    "name": "H100",
    "vendor": "NVIDIA",
    "state": "answering",
    "memory.used": 0,
    "memory.total": 80 * GIB,
    "temperature.gpu": 31,
    "utilization.gpu": 0,
    "power.draw": 70.25,
}


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def gpu(fields=None, **keys):
    return {"fault": None, "fields": {**IDLE, **(fields or {})}, "compute_processes": 0, **keys}


def finding(check, level, index=None):
    return {"check": check, "level": level, "index": index}


def pages(*gpus, findings=(), age=0, health_age=0, warnings=()):
    devices = [{"index": index, **each} for index, each in enumerate(gpus)]
    health = {"time": ago(health_age), "findings": [finding("driver.count", "ok"), *findings]}
    return {
        "/snapshot": (200, {"schema": 1, "time": ago(age), "host": {"warnings": warnings}, "devices": devices}),
        "/health": (503 if any(each["level"] == "fail" for each in findings) else 200, health),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, body, *headers = self.server.pages.get(self.path.split("?")[0], (404, b""))
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Host(ThreadingHTTPServer):
    """Without pages it takes connections and never answers."""

    request_queue_size = 64

    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.server_activate()
        self.pages, self.requests = pages, []
        self.name = f"127.0.0.1:{self.socket.getsockname()[1]}"
        if pages:
            threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        if self.pages:
            self.shutdown()
        self.server_close()
