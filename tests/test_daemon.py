import os
import random
import re
import signal
import stat
import subprocess
import time

import logformat
import pytest
from cards import add_amd
from machine import wait_until
from recording import LOG
from server import uuid

LISTENING = ("- EventSetCreate = 0L | 1L", "* DeviceRegisterEvents =", "* EventSetWait_v2 = !10")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_replay_has_what_dmon_shows(recording):
    add_amd(recording)
    recording.add_tool("ascend")
    shown = recording.out("dmon", "-c", 1, "-s", "pucvmet").splitlines()[2:]
    assert len(recording.record(3)) == 3
    replayed = recording.replay("-s", "pucvmet").out.splitlines()[3:]
    assert [line.split()[1:] for line in replayed] == [line.split() for line in shown] * 3
    assert (names(recording.logs), stat.S_IMODE(recording.log.stat().st_mode)) == ([LOG], 0o640)
    assert recording.changes() == []


def test_the_log_is_as_documented(recording):
    watts = [random.Random(seed).choice([None, seed * 1357 % 700000]) for seed in range(320)]
    recording.rules(
        "1 Field:185,0 = !3",
        "1 DeviceGetPowerUsage = " + " | ".join("!999" if each is None else str(each) for each in watts),
    )
    recording.record(320, "-i", 1, "-s", "p")
    blocks = list(logformat.read(recording.log.read_bytes()))
    assert [len(block["times"]) for block in blocks] == [300, 20]
    assert blocks[0]["cards"][0][:3] == [1, uuid(1), "0000:1b:00.0"]
    assert blocks[0]["host"] == os.uname().nodename
    assert [each for block in blocks for each in block["columns"]["power.draw"][0]] == [
        each and each // 100 for each in watts
    ]
    assert "utilization.gpu" not in blocks[0]["columns"]


def test_events(recording):
    recording.add_process(4100, uid=0)
    recording.rules(
        *LISTENING,
        "1 EventSetWait_v2 = !10 | 0L 8L 48L -1 -1 | 0L 8L 79L -1 -1 | !10",
        "0 DeviceGetGraphicsRunningProcesses_v3 =",
        "0 DeviceGetComputeRunningProcesses_v3 = 4100 1L -1 -1 | 4100 1L -1 -1 | 4100 1L -1 -1 |",
        "0 DeviceGetCurrentClocksEventReasons = 1L | 0x24L | 0L | 4L | 0L",
    )
    recording.record(20)
    assert recording.events("index", "xid", "pid", "user", "text") == [
        ("process_start", 0, None, 4100, "root", "/usr/bin/python3"),
        ("slowdown_start", 0, None, None, None, "sw_power_cap"),
        ("slowdown_start", 0, None, None, None, "sw_thermal_slowdown"),
        ("xid", 1, 48, None, None, None),
        ("xid", 1, 79, None, None, None),
        ("slowdown_end", 0, None, None, None, "sw_thermal_slowdown"),
        ("process_end", 0, None, 4100, "root", "/usr/bin/python3"),
        ("slowdown_end", 0, None, None, None, "sw_power_cap"),
    ]


def temperatures(recording, *arguments):
    return [[gpu["fields"]["temperature.gpu"] for gpu in each["devices"]] for each in recording.documents(*arguments)]


def test_a_hung_gpu_costs_only_its_own_samples(recording):
    recording.rules("* DeviceGetTemperature* = 50", "0 DeviceGetUtilizationRates = !hang")
    assert len(recording.record(5, "--timeout", 1)) == 5
    assert [row[1] for row in temperatures(recording)] == [50] * 5
    assert ("lost", 0) in recording.events("index")


def reader_of(daemon):
    with open(f"/proc/{daemon.pid}/task/{daemon.pid}/children") as children:
        return int(children.read().split()[0])


@pytest.mark.parametrize("choice", [(), ("-i", 1)])
def test_history_follows_a_card_through_a_reload_of_the_driver(recording, choice):
    quiet = "* DeviceGet*RunningProcesses_v3 ="
    recording.rules(quiet, "* DeviceGetTemperature* = 5%")
    with recording.daemon(*choice) as daemon:
        recording.rules("- Init_v2 = !9")
        os.kill(reader_of(daemon), signal.SIGKILL)
        wait_until(lambda: ("lost", uuid(1)) in recording.events("uuid"))
        recording.rules(
            quiet, "- DeviceGetCount_v2 = 1", f'0 DeviceGetUUID = "{uuid(1)}"', "0 DeviceGetTemperature* = 70"
        )
        wait_until(lambda: ("back", 0, uuid(1)) in recording.events("index", "uuid"))
    assert list(dict.fromkeys(row[0] for row in temperatures(recording, "-i", uuid(1)))) == [51, None, 70]
    assert len(recording.json("replay", "-f", recording.logs, "--summary")["devices"]) == 2 - len(choice) // 2


def test_midnight_and_keep(recording):
    old = logformat.header()
    for name, content in {
        "22.anysmi": old,
        "23.anysmi": old,
        "21.anysmi": b"notes",
        "21-other.anysmi": old,
        "21": old,
    }.items():
        (recording.logs / f"nvstats-202612{name}").write_bytes(content)
    recording.set_clock(86400 - 5)
    times = recording.record(10, "--keep", 3)
    assert names(recording.logs) == [
        f"nvstats-202612{name}"
        for name in ("21", "21-other.anysmi", "21.anysmi", "23.anysmi", "25.anysmi", "26.anysmi")
    ]
    assert recording.times() == times
    assert recording.times("-f", recording.log) == [each for each in times if "-25T" in each]


def test_a_clock_that_is_set_back(recording):
    with recording.daemon():
        recording.set_clock(11 * 3600)
        wait_until(lambda: recording.times("-e", "11:30"))
    assert re.fullmatch(r"the clock moved back by 3[56]\d\d s", dict(recording.events("text"))["clock"])
    assert recording.json("replay", "-f", recording.logs, "--summary")["devices"][0]["recorded_seconds"] < 60


def test_a_full_disk(recording):
    with recording.daemon() as daemon:
        (recording.folder / "full").touch()
        assert b"No space left on device" in daemon.stderr.readline()
        before = recording.times()
        (recording.folder / "full").unlink()
        assert b"being written again" in daemon.stderr.readline()
    assert recording.times()[: len(before)] == before != recording.times()
    assert re.fullmatch(r"\d+ samples could not be written", dict(recording.events("text"))["gap"])
    assert recording.replay().err == ""


def test_a_log_that_is_removed_is_made_again(recording):
    with recording.daemon():
        recording.log.unlink()
        wait_until(recording.times)


def assert_nothing_lost(recording, acknowledged):
    found = recording.replay("--format", "csv,noheader", "-i", 1)
    times = [row.split(",")[0].replace(" ", "T") + "Z" for row in found.out.splitlines()]
    assert set(acknowledged) <= set(times)
    assert (sorted(set(times)), "damaged:" in found.err) == (times, False)


@pytest.mark.parametrize("samples", [3, 302])
def test_a_kill_at_each_change_to_a_file(recording, samples):
    """The longer run is killed around the move from the journal to a block. The next start is killed too."""
    first = 1 if samples < 300 else 2 * 300 + 4
    for change in range(first, first + 18):
        for path in recording.logs.iterdir():
            path.unlink()
        acknowledged = []
        for turn, (count, kill) in enumerate([(samples, change), (2, 1 + change % 6), (2, 0)]):
            recording.set_clock(3600 * turn)
            acknowledged += recording.record(count, "-s", "p", "-i", 1, WORLD_KILL=kill)
            assert_nothing_lost(recording, acknowledged)
        assert names(recording.logs) == [LOG]
        assert sum(len(block["times"]) for block in logformat.read(recording.log.read_bytes())) >= len(acknowledged)


def test_two_hundred_kills_at_random_moments(recording):
    chance = random.Random(6)
    acknowledged = []
    for turn in range(200):
        recording.set_clock(400 * turn)
        with recording.start_daemon("-d", 0.1, "-s", "p", WORLD_SAMPLES=3000) as daemon:
            lines = [daemon.stdout.readline() for _ in range(chance.choice([0, 1, 1, 1, 1, 1, 1, 295]))]
            time.sleep(chance.uniform(0, 0.006))
            daemon.kill()
            acknowledged += re.findall(r'"time":"(.*?)"', b"".join([*lines, daemon.stdout.read()]).decode())
    assert len(acknowledged) > 3000
    assert_nothing_lost(recording, acknowledged)


def test_a_journal_of_an_earlier_day_is_taken_in(recording):
    times = recording.record(9, WORLD_KILL=16)
    assert len(names(recording.logs)) == 3
    recording.set_clock(86400)
    recording.record(1)
    assert names(recording.logs) == [LOG, "nvstats-20261226.anysmi"]
    assert recording.times("-f", recording.log)[: len(times)] == times != []


def test_in_the_background(recording):
    where = ("daemon", "-p", recording.logs)
    pids = [int(recording.out(*where, *join).split()[-1]) for join in ((), ("-j", "rack 7"))]
    try:
        assert f"as process {pids[0]}" in recording.refusal(*where, status=255)
        wait_until(lambda: recording.times("-j", "rack 7"))
    finally:
        stopped = [recording.run(*where, "-t").out for _ in pids]
    assert stopped == [f"Stopped process {pid}\n" for pid in pids]
    assert names(recording.logs) == ["nvstats-20261225-rack 7.anysmi", LOG]
    assert "no anysmi daemon" in recording.refusal(*where, "-t", status=6)


def test_only_a_daemon_of_ours_is_stopped(recording):
    hold = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(flush=True); input()"
    with subprocess.Popen(
        ["python3", "-c", hold, recording.logs / ".anysmi.lock"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        assert "no anysmi daemon" in recording.refusal("daemon", "-t", "-p", recording.logs, status=6)
        other.communicate(b"\n")
    assert other.returncode == 0


def test_two_cannot_share_a_log_even_without_the_lock_file(recording):
    with recording.daemon():
        (recording.logs / ".anysmi.lock").unlink()
        assert "another daemon is writing" in recording.refusal("daemon", "-p", recording.logs, status=255)


@pytest.mark.parametrize("kind", ["foreign", "link", "newer", "journal"])
def test_it_touches_no_file_of_others(recording, kind):
    content = logformat.header(version=2) if kind == "newer" else b"" if kind == "link" else b"notes"
    path = {"link": recording.folder / "target", "journal": recording.logs / f"{LOG}.journal"}.get(kind, recording.log)
    path.write_bytes(content)
    if kind == "link":
        recording.log.symlink_to(path)
    assert "move it" in recording.refusal("daemon", "-p", recording.logs, status=255)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("-j a/b", 2, "without a slash"),
        ("-d 0.05", 2, "at least 0.1"),
        ("-s x", 2, "pucvmet"),
        ("--keep 0", 2, "from 1"),
        ("-i 7", 6, "no GPU matches"),
        ("--from x", 2, "nothing to record"),
    ],
)
def test_mistakes(recording, arguments, status, words):
    assert words in recording.refusal("daemon", "-p", recording.logs, *arguments.split(), status=status)
    assert names(recording.logs) == []
