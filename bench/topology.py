"""The matrix of a real PCI tree, and picking on simulated machines of 16 and 64 GPUs. Each times the whole command."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from timing import Figure, milliseconds
from vendors import under

RUNS = 21
LEVELS = ((2, 10), (4, 20), (8, 30), (32, 40))  # GPUs in a group, and NVML's number for the way within it
ACROSS_NODES = 50


def answer(**outputs: object) -> dict[str, object]:
    return {"ret": 0, **outputs}


def gpu(model: dict[str, Any], index: int, count: int) -> dict[str, Any]:
    """An idle copy of an H100, with its 18 NVLinks to switches."""
    levels = (
        next((level for size, level in LEVELS if index // size == other // size), ACROSS_NODES)
        for other in range(count)
    )
    own = {name: value for name, value in model.items() if "Pci" not in name or "Remote" in name}
    return own | {
        "nvmlDeviceGetUUID": {"": answer(uuid=f"GPU-{index:08x}")},
        "nvmlDeviceGetMemoryAffinity": {"*": answer(nodeSet=[hex(1 << index // 32), "0x0", "0x0", "0x0"])},
        "nvmlDeviceGetMemoryInfo_v2": {
            "": answer(memory={"total": 80 << 30, "reserved": 0, "free": 80 << 30, "used": 0})
        },
        "nvmlDeviceGetTopologyCommonAncestor": {
            str(other): answer(pathInfo=level) for other, level in enumerate(levels)
        },
        **{name: {"": answer(infos=[])} for name in model if "RunningProcesses" in name},
    }


def simulated(shared: Path, scratch: Path, count: int) -> dict[str, str]:
    machine = json.loads((shared / "data/oracle/h100x8/nvml.json").read_text())
    machine["system"]["nvmlDeviceGetCount_v2"] = {"": answer(deviceCount=count)}
    machine["devices"] = [gpu(machine["devices"][0], index, count) for index in range(count)]
    path = scratch / f"{count}.json"
    path.write_text(json.dumps(machine))
    command = [sys.executable, "-B", str(shared / "tools/nvmlsim.py"), str(path)]
    return {"LD_LIBRARY_PATH": subprocess.check_output(command, text=True).strip()}


def timed(name: str, target: float, command: list[str], env: dict[str, str]) -> Figure:
    return Figure(name, f"median of {RUNS}", statistics.median(milliseconds(command, env) for _ in range(RUNS)), target)


def figures(binary: str, shared: Path, scratch: Path) -> list[Figure]:
    pick = [*under(binary, shared, scratch, None), "pick", "-n", "8"]
    return [
        timed("the Dell's matrix, ms", 20, [*under(binary, shared, scratch, "dell-8xh100"), "topo", "-m"], {}),
        timed("picking 8 of 16, ms", 10, pick, simulated(shared, scratch, 16)),
        timed("picking 8 of 64, ms", 100, pick, simulated(shared, scratch, 64)),
    ]
