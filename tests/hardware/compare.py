"""Compare anysmi with this machine's own nvidia-smi: every field, the layouts, and the time. It changes no setting.

It exits with 1 if a field differs, or under driver 550 a layout. It needs only Python 3.8.
"""

import argparse
import difflib
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from readonly import run

TABLES = ["gpu", "compute-apps", "supported-clocks", "retired-pages", "remapped-rows", "accounted-apps"]
SECTIONS = "MEMORY UTILIZATION ECC TEMPERATURE POWER CLOCK COMPUTE PIDS PERFORMANCE ACCOUNTING ROW_REMAPPER"
LAYOUTS = ["", "-L", "-B", "-q", "-q -x", "-q -u -x", *(f"-q -d {name}" for name in SECTIONS.split())]
LAYOUTS += [
    "dmon -c 1 -s pucvmet",
    "pmon -c 1 -s um",
    "nvlink -s",
    "nvlink -c",
    "nvlink -e",
    "nvlink -p",
    "nvlink -gt d",
    "topo -m",
    "topo -mp",
    "topo -p2p r",
    "topo -c 0",
    "topo -C -M -i 0",
]
FIELDS = "index,name,temperature.gpu,utilization.gpu,memory.used,memory.total,power.draw,power.limit"
TIMED = ["", "-L", f"--query-gpu={FIELDS} --format=csv", "-q", "-q -x", "dmon -c 1 -s pucvmet"]
NO_PUBLIC_SOURCE = {"pcie.link.gen.hostmax", "vgpu_instance"}
NUMBER = re.compile(r"-?\d+(\.\d+)?")
ATTEMPTS = 3


def field_names(tool, table):
    return re.findall(r'\n\s*\n"([^"]+)"', run(tool, f"--help-query-{table}").out)


def columns(tool, table, names):
    lines = run(tool, f"--query-{table}={','.join(names)} --format=csv").out.splitlines()
    return dict(zip(names, zip(*(line.split(", ") for line in lines))))


def lies_between(ours, before, after):
    """A reading that moves is right if nvidia-smi has it just before or after, or on both sides of it."""
    if ours in (before, after):
        return True
    numbers = [NUMBER.search(cell) for cell in (before, ours, after)]
    if not all(numbers) or NUMBER.sub("", ours) != NUMBER.sub("", before):
        return False
    first, middle, last = (float(number[0]) for number in numbers)
    return first != last and abs(middle - (first + last) / 2) <= 2 * abs(first - last)


def compare_table(ours, real, table):
    """Return how many fields were compared, and a line for each that differed every time."""
    theirs = [name for name in field_names(real, table) if name not in NO_PUBLIC_SOURCE]
    known = set(re.findall(r'"([^"]+)"', run(ours, f"--help-query-{table}").out))
    missing = [f"`{name}`: anysmi does not have it" for name in theirs if name not in known]
    left = {name: "" for name in theirs if name in known and name != "timestamp"}
    for _ in range(ATTEMPTS):
        names = list(left)
        before, mine, after = (columns(tool, table, names) if names else {} for tool in (real, ours, real))
        for name in names:
            cells = [found.get(name, ()) for found in (mine, before, after)]
            wrong = [pair[:2] for pair in zip(*cells) if not lies_between(*pair)]
            if wrong or not cells[0] or len(cells[0]) not in map(len, cells[1:]):
                left[name] = (
                    f"`{name}`: anysmi, nvidia-smi: `{wrong[0] if wrong else [len(each) for each in cells[:2]]}`"
                )
            else:
                del left[name]
    return len(theirs), missing + list(left.values())


def skeleton(text, is_exact):
    """The text without its moving values. Other releases than 550 pad their columns differently."""
    text = re.sub(r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}", "", text.partition("Legend:")[0])
    text = re.sub(
        r" *\d+(\.\d+)?",
        lambda found: "#" * len(found[0]) if found[0][0] == " " and found[0].count(" ") > 1 else "#",
        text,
    )
    return (text if is_exact else re.sub(r"([ #=-])\1+", r"\1", text)).splitlines()


def compare_layout(ours, real, command, is_exact):
    mine, theirs = run(ours, command), run(real, command)
    changes = difflib.unified_diff(skeleton(theirs.out, is_exact), skeleton(mine.out, is_exact), n=0, lineterm="")
    lines = list(dict.fromkeys(line for line in list(changes)[2:] if not line.startswith("@@")))
    return lines + [f"exit {mine.status}, and nvidia-smi's is {theirs.status}"] * (mine.status != theirs.status)


def timing_row(ours, real, command, runs):
    pairs = [(run(ours, command).ms, run(real, command).ms) for _ in range(runs)]
    mine, theirs = (statistics.median(times) for times in zip(*pairs))
    return f"| `{command[:24] or '(summary)'}` | {mine:.1f} | {theirs:.1f} | {mine / theirs:.2f} |"


def make_report(ours, real, runs):
    machine = run(real, "--query-gpu=name,driver_version --format=csv")
    if machine.status:
        sys.exit(f"nvidia-smi does not work for a user other than root: {machine.out}")
    gpus = machine.out.splitlines()[1:]
    is_exact = ", 550." in gpus[0]
    report = ["# anysmi against nvidia-smi", "", f"{len(gpus)} x {gpus[0]}", "", "## Fields", ""]
    failures = 0
    for table in TABLES:
        count, wrong = compare_table(ours, real, table)
        failures += len(wrong) + (count == 0)
        report += [f"- `--query-{table}`: {count - len(wrong)} of {count} agree", *(f"  - {line}" for line in wrong)]

    report += ["", "## Layouts", "", "anysmi keeps the layout of 550; - is nvidia-smi's line, + is anysmi's.", ""]
    for command in LAYOUTS:
        lines = compare_layout(ours, real, command, is_exact)
        failures += is_exact and bool(lines)
        report += [f"- `{command or '(summary)'}`: {len(lines) or 'no'} lines differ"]
        report += [f"  - `{line}`" for line in lines[:8]]

    report += [
        "",
        f"## Time, median of {runs}",
        "",
        "| Command | anysmi, ms | nvidia-smi, ms | Ratio |",
        "|---|--:|--:|--:|",
    ]
    report += [timing_row(ours, real, command, runs) for command in TIMED]
    return "\n".join(report) + "\n", failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("anysmi", type=Path)
    parser.add_argument("--nvidia-smi", default=shutil.which("nvidia-smi"))
    parser.add_argument("--report", type=Path, default=Path("hardware-report.md"))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    if not options.nvidia_smi:
        parser.error("there is no nvidia-smi on PATH")
    if "anysmi" in run(options.nvidia_smi, "--version").out:
        parser.error(f"{options.nvidia_smi} is anysmi itself; name the real one with --nvidia-smi")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        ours = shutil.copy(options.anysmi, Path(folder, "nvidia-smi"))
        Path(ours).chmod(0o755)
        report, failures = make_report(ours, options.nvidia_smi, options.runs)
    options.report.write_text(report)
    print(report, end="")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
