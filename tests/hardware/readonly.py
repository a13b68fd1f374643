"""Runs a GPU tool in a way that cannot change a GPU.

Only the command lines that match READING are run. As a second guard they never run as root, which settings need.
"""

import os
import pwd
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

READING = re.compile(
    r"|-L|-B|--version|-q( -x| -u -x| -d [A-Z_]+)?|--help-query-[a-z-]+|--query-[a-z-]+=[\w.,]+ --format=csv"
    r"|[dp]mon -c 1( -s [a-z]+)?|nvlink (-[scepR]|-gt [dr])|topo (-mp?|-p2p r|-c 0|-C -M -i 0)"
)


class Run(NamedTuple):
    status: int
    out: str
    ms: float


def give_up_root():
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups(list({node.stat().st_gid for node in Path("/dev").glob("nvidia*")} - {0}))
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)


def run(tool, command):
    if not READING.fullmatch(command):
        raise ValueError(f"not a reading command: {command}")
    started = time.perf_counter()
    done = subprocess.run(
        [tool, *command.split()], capture_output=True, timeout=120, cwd="/", preexec_fn=give_up_root, check=False
    )
    return Run(done.returncode, done.stdout.decode(errors="replace"), 1000 * (time.perf_counter() - started))
