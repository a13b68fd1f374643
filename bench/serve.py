"""`anysmi serve` on 8 GPUs, scraped over loopback by one client that keeps its connection."""

from __future__ import annotations

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from timing import Figure, mib

SCRAPES = 100_000
WATCHED_SECONDS = 5


def scrape(port: int, count: int) -> bytes:
    """Returns the last page."""
    page = b""
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
        for _ in range(count):
            connection.sendall(b"GET /metrics HTTP/1.1\r\nHost: here\r\n\r\n")
            head = b"".join(iter(replies.readline, b"\r\n"))
            assert head.startswith(b"HTTP/1.1 200")
            page = replies.read(int(head.split(b"Content-Length:")[1].split()[0]))
    return page


def family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def resident(pid: int) -> float:
    """Of the server and all its children. Pages that they share count once."""
    own = sum(mib(each, "smaps_rollup", f"Private_{kind}") for each in family(pid)[1:] for kind in ("Clean", "Dirty"))
    return mib(pid, "status", "VmRSS") + own


@contextlib.contextmanager
def serving(binary: str, env: dict[str, str], health_delay: float) -> Iterator[tuple[int, int]]:
    """Its process and its port."""
    command = [binary, "serve", "--json", "--listen", "127.0.0.1:0", "--health-delay", str(health_delay)]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield server.pid, urlsplit(json.loads(server.stdout.readline())["url"]).port or 0
        finally:
            server.terminate()


def peak_with_doctor(binary: str, env: dict[str, str]) -> float:
    peak = 0.0
    with serving(binary, env, 0.1) as (pid, _):
        end = time.monotonic() + WATCHED_SECONDS
        while time.monotonic() < end:
            with contextlib.suppress(OSError, IndexError):  # a child has just ended
                peak = max(peak, resident(pid))
    assert peak
    return peak


def figures(binary: str, env: dict[str, str]) -> list[Figure]:
    with serving(binary, env, 3600) as (pid, port):
        time.sleep(2)
        page = scrape(port, 1000)
        assert b"\nanysmi_gpus 8\n" in page
        assert b"\nanysmi_health_timestamp_seconds " in page
        before, started = resident(pid), time.perf_counter()
        scrape(port, SCRAPES)
        rate, after = SCRAPES / (time.perf_counter() - started), resident(pid)
    return [
        Figure("serve, scrapes a second", f"{len(page) // 1024} KiB each", rate, 1000, is_floor=True),
        Figure("serve, MiB resident", "all its processes, between runs of doctor", after, 12),
        Figure(
            "the same while doctor runs", f"the most seen in {WATCHED_SECONDS} s", peak_with_doctor(binary, env), 12
        ),
        Figure("serve, MiB gained", f"over {SCRAPES} scrapes", after - before, 0.5),
    ]
