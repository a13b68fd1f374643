"""The processor time of top and of nvitop, each with its children, side by side on terminals of their own."""

from __future__ import annotations

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

from timing import Figure

SETTLING = 4.0
SECONDS = 30.0
ROWS, COLUMNS = 50, 160
PERCENT_TARGET = 1.0


def busy_seconds(pid: int) -> float:
    """Children that have ended count too."""
    reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    seconds = sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
    for task in Path(f"/proc/{pid}/task").iterdir():
        seconds += int((task / "schedstat").read_text().split()[0]) / 1e9
        for child in (task / "children").read_text().split():
            try:
                seconds += busy_seconds(int(child))
            except OSError:  # it ended while it was being read
                continue
    return seconds


class Viewer:
    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self.screen, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        env = {**env, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.process = subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        self.output = b""
        os.close(theirs)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.screen)


def watch(viewers: list[Viewer], seconds: float) -> list[float]:
    """Each one's processor time so far, after this much longer."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        ready, _, _ = select.select([viewer.screen for viewer in viewers], [], [], left)
        for viewer in viewers:
            if viewer.screen in ready:
                viewer.output += os.read(viewer.screen, 65536)
    return [busy_seconds(viewer.process.pid) for viewer in viewers]


def figures(binary: str, env: dict[str, str]) -> list[Figure]:
    nvitop = [sys.executable, "-m", "nvitop", "--monitor", "--interval", "1"]
    viewers = [Viewer(command, env) for command in ([binary, "top"], nvitop)]
    try:
        before, after = watch(viewers, SETTLING), watch(viewers, SECONDS)
    finally:
        for viewer in viewers:
            viewer.close()
    for viewer in viewers:
        if b"H100" not in viewer.output:
            sys.exit(f"{viewer.process.args!r} showed no GPU: {viewer.output[-500:]!r}")
    ours, theirs = (100 * (end - start) / SECONDS for start, end in zip(before, after))
    return [Figure("top, % of a core", f"nvitop takes {theirs:.2f}", ours, PERCENT_TARGET)]
