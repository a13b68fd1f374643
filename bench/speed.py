"""Measure anysmi against its speed and memory targets: speed.py BUILD SHARED.

The driver is the simulated 8 x H100 machine in SHARED. nvidia-smi's times on it are read from there too.
"""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fleet
import pacing
import serve
import vendors
from timing import Figure, difference, mib, milliseconds

import doctor
import history
import stress
import top
import topology

FIELDS = "index,name,temperature.gpu,utilization.gpu,memory.used,memory.total,power.draw,power.limit"
QUERY = f"--query-gpu={FIELDS} --format=csv"
RATIO_TARGETS = {"": 0.9, QUERY: 0.9, "-q": 0.5, "dmon -c 1 -s pucvmet": 0.25, "topo -m": 0.35}
EXTRA_MS_TARGET = 2.0
MIB_TARGET = 5.0
TIMED_RUNS = 21


def baselines(shared: Path) -> dict[str, float]:
    table = (shared / "data/oracle/baselines.md").read_text()
    rows = re.findall(r"^\| (?:`(.*)`|no arguments) \| \d+ \| ([\d.]+) \|", table, re.M)
    return {command: float(timed) for command, timed in rows}


def timed_ratio(binary: str, command: str, baseline: float, env: dict[str, str]) -> Figure:
    timed = {**env, "NVMLSIM_TIMED": "1"}
    ours = statistics.median(milliseconds([binary, *command.split()], timed) for _ in range(TIMED_RUNS))
    name = {"": "summary", QUERY: "8-field query"}.get(command, command)
    return Figure(
        f"{name}, share of nvidia-smi's time", f"{ours:.1f} of {baseline:g} ms", ours / baseline, RATIO_TARGETS[command]
    )


def extra_time(binary: str, folder: Path, env: dict[str, str]) -> Figure:
    empty = str(folder / "empty")
    subprocess.run(["cc", "-O2", "-x", "c", "-", "-o", empty], input=b"int main(void) { return 0; }", check=True)
    return difference(
        "8-field query, ms over an empty program", EXTRA_MS_TARGET, [binary, *QUERY.split()], [empty], env
    )


def memory(binary: str, env: dict[str, str]) -> Figure:
    """A loop holds both processes still after the first sample. Pages that they share count once."""
    with subprocess.Popen([binary, *QUERY.split(), "-l", "60"], env=env, stdout=subprocess.PIPE) as loop:
        assert loop.stdout
        loop.stdout.readline()
        child = int(Path(f"/proc/{loop.pid}/task/{loop.pid}/children").read_text())
        parent_peak = mib(loop.pid, "status", "VmHWM")
        child_own = mib(child, "smaps_rollup", "Private_Clean") + mib(child, "smaps_rollup", "Private_Dirty")
        loop.terminate()
    return Figure(
        "8-field query, MiB resident",
        f"{parent_peak:.1f} + the child's {child_own:.1f}",
        parent_peak + child_own,
        MIB_TARGET,
    )


def stolen_seconds() -> float:
    """Time that a virtual machine's host gave to others. It lengthens every sleep of the model."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def main(build: Path, shared: Path) -> int:
    simulate = [sys.executable, "-B", str(shared / "tools/nvmlsim.py"), str(shared / "data/oracle/h100x8/nvml.json")]
    env = {"LD_LIBRARY_PATH": subprocess.check_output(simulate, text=True).strip()}
    started, stolen = time.monotonic(), stolen_seconds()
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "nvidia-smi")
        link.symlink_to(build.resolve() / "anysmi")
        theirs = baselines(shared)
        figures = [timed_ratio(str(link), command, theirs[command], env) for command in RATIO_TARGETS]
        figures += [extra_time(str(link), Path(scratch), env), memory(str(link), env)]
        figures += vendors.figures(link, shared, env)
        figures += topology.figures(str(build.resolve() / "anysmi"), shared, Path(scratch))
        figures += doctor.figures(str(build.resolve() / "anysmi"), shared, Path(scratch), env)
        figures += history.figures(build.resolve(), Path(scratch), env)
        figures += top.figures(str(build.resolve() / "anysmi"), env)
        figures += serve.figures(str(build.resolve() / "anysmi"), env)
        figures += fleet.figures(str(build.resolve() / "anysmi"), shared, Path(scratch), env)
    for module in stress, pacing:
        figures += module.figures(str(build.resolve() / "anysmi"))
    for figure in figures:
        verdict = "met" if figure.is_met else "MISSED"
        print(f"{figure.name:50} {figure.value:5.2f}  target {figure.target:<4g} {verdict:6}  {figure.detail}")
    print(f"The host took {stolen_seconds() - stolen:.2f} s of processor time in {time.monotonic() - started:.0f} s.")
    return not all(figure.is_met for figure in figures)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
