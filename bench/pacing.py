"""The burn's timing on two PoCL devices, watched from outside through its workers' processor time."""

from __future__ import annotations

import subprocess
import time
from pathlib import Path

from timing import Figure

from stress import ONLY_POCL

STEP = 1.0
STEPS = 7  # odd, so that the load is on at the end
TICK = 0.05
TWO_DEVICES = {**ONLY_POCL, "POCL_DEVICES": "pthread pthread", "POCL_MAX_PTHREAD_COUNT": "1"}


def busy_seconds(parent: int) -> dict[str, float]:
    return {
        child: sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{child}/task").glob("*/schedstat")) / 1e9
        for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    }


def watch(binary: str) -> tuple[dict[str, list[float]], float]:
    """When each worker went from idle to busy, and when the command ended."""
    command = [binary, "burn", str(STEP * STEPS), "--steps", str(STEP), "--allow-cpu", "-m", "8", "--json"]
    rises: dict[str, list[float]] = {}
    before: dict[str, float] = {}
    last_busy: dict[str, float] = {}
    with subprocess.Popen(command, env=TWO_DEVICES, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as burn:
        while burn.poll() is None:
            time.sleep(TICK)
            now = time.monotonic()
            try:
                spent = busy_seconds(burn.pid)
            except OSError:  # a worker ended while it was being read
                continue
            for worker in (worker for worker in spent if spent[worker] - before.get(worker, 0) > TICK / 5):
                if now - last_busy.get(worker, now) > STEP / 2:
                    rises.setdefault(worker, []).append(now)
                last_busy[worker] = now
            before = spent
    return rises, time.monotonic()


def figures(binary: str) -> list[Figure]:
    rises, ended = watch(binary)
    first, second = (times[-(STEPS // 2) :] for times in rises.values())
    apart = max(abs(one - other) for one, other in zip(first, second, strict=True))
    late = ended - first[-1] - STEP
    return [
        Figure("burn, s between two devices' steps", f"the worst of {len(first)}, to {TICK} s", apart, 0.1),
        Figure("burn, s from its time to its exit", f"to {TICK} s", late, 0.5),
    ]
