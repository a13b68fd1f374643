"""Inputs that were undefined behaviour, or took far longer than their size explains."""

import json
import struct

import pytest
from logformat import DAY, block, card, header, nvstats, sealed

RULES = "gpuconf: [{vendor: a, discovery_file: /x, commands: [{run: a, rules: [{patterns: [%s]}]}]}]"


def snapshot(host=None, fields=None, **lists):
    return json.dumps({"schema": 1, "host": host or {}, "devices": [{"fields": fields or {}, **lists}]}).encode()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (snapshot(fields={"pcie.link.gen.max": -7}), '"pcie.link.gen.max" has the wrong'),
        (snapshot(fields={"power.draw": 1e300}), '"power.draw" has the wrong'),
        (snapshot(processes=[{"pid": 2**32}]), '"pid" has the wrong'),
        (snapshot(links=[{}] * 129), "limit of 128 links"),
        (snapshot({"warnings": [{}] * 4097}), "limit of 4096 warnings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_snapshot_that_no_machine_could_give(machine, content, words):
    assert words in machine.refusal("--from", "-", stdin=content)


def test_a_reports_impossible_number_is_unread(machine):
    (machine.folder / "report").write_text(machine.out("-q", "-i", 0).replace(": 16x", ": -16x"))
    device = json.loads(machine.run("--from", "report", "--json").out)["devices"][0]
    assert device["unread"]["pcie.link.width.max"] == "error"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("".join(f"%TAG !a{n}! x\n" for n in range(17)) + "---\nskip_adapters: all", "limit of 16 %TAG lines"),
        (f"gpuconf: [&e {{vendor: a, discovery_file: /{'x' * 2**19}, metrics_cmd: a}}{', *e' * 8}]", "limit of 4 MiB"),
        (RULES % ("&p '(?<id>.)(?:abcdefgh){600}'" + ", *p" * 200), "limit of 4 MiB"),
    ],
    ids=["tags", "aliases", "patterns"],
)
def test_yaml_that_is_small_only_as_a_file(machine, text, words):
    machine.config.write_text(text)
    assert words in machine.refusal()


@pytest.mark.parametrize(
    ("start", "overlapping", "sound"),
    [
        (
            header(),
            sealed(struct.pack("<4sIIIQqq", b"\xa5BLK", 2**17, 100, 1, 1, DAY, DAY)),
            block([card(0)], [DAY], {"power.draw": [[50]]}),
        ),
        (nvstats([]), struct.pack("<IIII", 2**17, 2**17, 0, 0x78), nvstats([0])[len(nvstats([])) :]),
    ],
    ids=["ours", "nvidia-smi's"],
)
def test_damaged_blocks_that_overlap_are_not_read_without_end(machine, start, overlapping, sound):
    for count, reaches_the_end in ((8, True), (200, False)):
        (machine.folder / "log").write_bytes(start + overlapping * count + bytes(2**17) + sound)
        result = machine.run("replay", "-f", "log")
        assert ("00:00:00" in result.out, "skipped" in result.err) == (reaches_the_end, True)


def test_percentiles_stop_at_the_limit_of_memory(machine):
    """Each of these readings takes a page of its own."""
    readings = [512 * step for step in range(32)] + [step << shift for shift in range(14, 38) for step in range(8, 12)]
    times = [DAY + 1000 * second for second in range(len(readings))]
    columns = dict.fromkeys(["power.draw", "temperature.gpu", "utilization.gpu"], [readings] * 256)
    (machine.folder / "log").write_bytes(header() + block([card(index) for index in range(256)], times, columns))
    first, *_, last = json.loads(machine.out("replay", "-f", "log", "--summary", "--json"))["devices"]
    first, last = (each["fields"]["temperature.gpu"] for each in (first, last))
    assert first["p95"] > first["mean"]
    assert last == {**first, "p95": None}
