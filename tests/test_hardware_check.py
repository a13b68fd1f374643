"""The comparison in hardware/, with a script around anysmi in the part of nvidia-smi."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hardware import readonly
from machine import BINARY, TESTS, Machine


def compare(edit):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        machine = Machine(folder).rules('- SystemGetDriverVersion = "550.90.07"')
        shutil.copy(BINARY, folder / "nvidia-smi")
        real = machine.write("real", f"#!/bin/sh\n{folder}/nvidia-smi \"$@\" | sed '/^anysmi version/d; {edit}'\n")
        # The tools run as nobody. One that could not read the stand-in would go on to a real driver's library.
        for path in (folder, *folder.rglob("*")):
            if not path.is_symlink():
                path.chmod(0o666 if path == machine.trace else 0o755)
        command = [sys.executable, "-B", TESTS / "hardware/compare.py", BINARY, "--nvidia-smi", real, "--runs", "1"]
        env = machine.environment(PATH="/usr/bin:/bin")
        done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, check=False)
        assert done.stdout == (folder / "hardware-report.md").read_text(), done.stderr
        assert machine.changes() == []
        return done.returncode, done.stdout


@pytest.mark.full
def test_the_same_answers_agree():
    status, report = compare("")
    assert status == 0, report
    assert "| `-q` |" in report


@pytest.mark.full
def test_a_wrong_value_and_a_wrong_label_are_found():
    status, report = compare("s/501 MiB/500 MiB/; s/Fan Speed/Fan Rate/")
    assert status == 1
    assert "`memory.reserved`: anysmi, nvidia-smi: `('501 MiB', '500 MiB')`" in report
    assert "Fan Rate" in report


@pytest.mark.parametrize(
    "command", ["-pm 1", "-r", "-q -pl 100", "nvlink -re", "nvlink -r 0", "-L\n-e 0", "--query-gpu=a -c 3 --format=csv"]
)
def test_only_reading_commands_run(command):
    with pytest.raises(ValueError, match="not a reading command"):
        readonly.run("/bin/true", command)


@pytest.mark.full
def test_nothing_runs_as_root():
    assert not readonly.run("/usr/bin/id", "").out.startswith("uid=0(")
