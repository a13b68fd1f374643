import pytest


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (["--status"], ["Link 0: 26.562 GB/s", "Link 1: 26.562 GB/s", "Link 2: <inactive>"]),
        (["-e", "-l", 1], ["Link 1: Replay Errors: 0", "Link 1: Recovery Errors: 0", "Link 1: CRC Errors: 12", ""]),
        (["--pcibusid"], ["Link 0: 00000000:C1:00.0", "Link 1: 00000000:C1:00.0"]),
        (["-R", "--link=0"], ["Link 0: Remote Device 00000000:C1:00.0: Link 5"]),
        (["-gt", "d", "-l", 0], ["Link 0: Data Tx: 1000 KiB", "Link 0: Data Rx: 2000 KiB"]),
        (["--getthroughput", "R", "-l", 0], ["Link 0: Raw Tx: 3000 KiB", "Link 0: Raw Rx: 4000 KiB"]),
        (["-c", "-l", 2], []),
    ],
)
def test_views(machine, arguments, lines):
    heading, *rest = machine.out("nvlink", "-i", 1, *arguments).splitlines()
    assert heading.startswith("GPU 1: NVIDIA H100 PCIe (UUID: GPU-")
    assert rest == [line and "\t " + line for line in lines]


def test_capabilities(machine):
    assert machine.out("nvlink", "-c", "-l", 0).splitlines()[4:6] == [
        "\t Link 0, System memory atomics supported: true",
        "\t Link 0, SLI is supported: false",
    ]


@pytest.mark.parametrize("view", ["-s", "-e"])
@pytest.mark.parametrize(("code", "words"), [(999, "Unknown Error"), (4, "Insufficient Permissions")])
def test_a_link_that_cannot_be_read_is_not_called_inactive(machine, view, code, words):
    assert f"Link 1: {words}" in machine.rules(f"* DeviceGetNvLinkState:1 = !{code}").out("nvlink", view)


@pytest.mark.parametrize("rule", ["0 DeviceGetNvLinkState = !15", "0 Field:91,0 = !15"])
def test_links_that_cannot_be_read_are_reported(machine, rule):
    assert "GPU 0: some readings failed: GPU is lost" in machine.rules(rule).run("nvlink", "-e").err
    assert "not changed" in machine.refusal("nvlink", "-re", "-i", 0, status=15)


def test_json(machine):
    (link,) = machine.json("nvlink", "-s", "-l", 2)["devices"][0]["links"]
    assert link == {"link": 2, "active": False, "speed": None, "unread": {"speed": "not_supported"}}


def test_no_such_link(machine):
    assert "no link 3" in machine.refusal("nvlink", "-s", "-l", 3)
    assert machine.rules("* Field:91,0 = 1; 0").run("nvlink", "-s") == (0, "", "anysmi: no chosen GPU has NVLink\n")


def test_reset(machine):
    assert machine.out("nvlink", "-re", "--dry-run").count("would reset") == 4
    assert machine.changes() == []
    assert machine.out("nvlink", "-re", "-i", 1).splitlines()[1:] == [
        f"\t Link {n}: error counters reset" for n in (0, 1)
    ]
    assert machine.changes() == [("DeviceResetNvLinkErrorCounters", 1, "0"), ("DeviceResetNvLinkErrorCounters", 1, "1")]
