"""Runs the fuzz targets: a fixed number of inputs from the seeds alone, or for a time, on a corpus that is kept."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import write_seeds

TARGETS = sorted(path.stem for path in Path(__file__).parent.glob("targets/*.c"))
QUICK = ["-seed=1", "-runs=1500"]


def fuzz(build, target, seconds):
    """Returns whether it found nothing."""
    program = build / f"tests/fuzz/fuzz_{target}"
    with tempfile.TemporaryDirectory() as folder:
        seeds = Path(folder) / "seeds"
        corpus = build / "corpus" / target if seconds else seeds
        for each in (seeds, corpus):
            each.mkdir(parents=True, exist_ok=True)
        write_seeds(target, seeds)
        options = [f"-max_total_time={seconds}", corpus] if seconds else QUICK
        command = [
            program,
            "-timeout=60",
            "-malloc_limit_mb=256",
            f"-artifact_prefix={build}/{target}-",
            *options,
            seeds,
        ]
        environment = {"PATH": os.environ["PATH"], "TMPDIR": folder, "UBSAN_OPTIONS": "print_stacktrace=1"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    lines = result.stderr.splitlines()
    if result.returncode:
        print(*lines[-80:], f"{target}: FAILED; {program} takes the input's absolute path", sep="\n", flush=True)
    else:
        print(f"{target}: {next(line for line in lines if 'DONE' in line).expandtabs(1)}", flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("seconds", type=int, nargs="?")
    parser.add_argument("target", choices=TARGETS, nargs="?")
    options = parser.parse_args()
    targets = [options.target] if options.target else TARGETS
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return not all(list(pool.map(lambda target: fuzz(options.build.resolve(), target, options.seconds), targets)))


if __name__ == "__main__":
    sys.exit(main())
