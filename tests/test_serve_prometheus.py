"""The metrics, the alert rules and the dashboard, with a real promtool and Prometheus."""

import contextlib
import json
import re
import subprocess

import pytest
from cards import add_amd
from exporter import serving
from machine import PROJECT, Machine, wait_until

pytestmark = pytest.mark.full
RULES = PROJECT / "contrib/prometheus/alerts.yml"
ALERTS = {  # a series, values that raise the alert, and values that do not
    "AnysmiGpuLost": ("anysmi_gpu_up", "0x30", "1x30"),
    "AnysmiCheckFails": ('anysmi_health_findings{level="fail"}', "1x30", "1 stale"),
    "AnysmiCheckWarns": ('anysmi_health_findings{level="warn"}', "1x30", "_x20 1x10"),
    "AnysmiSourceFails": ("anysmi_source_failures", "1x30", "0x30"),
    "AnysmiUncorrectedErrors": ("anysmi_ecc_errors_uncorrected_volatile_total", "0x15 1x15", "7x30"),
    "AnysmiSlowedByHeat": ("anysmi_clocks_event_reasons_hw_thermal_slowdown", "1x30", "0x30"),
    "AnysmiSampleStale": ("anysmi_sample_timestamp_seconds", "0x30", "0+60x30"),
    "AnysmiDiagnosisStale": ("anysmi_health_timestamp_seconds", "0x30", "0+60x30"),
    "AnysmiExporterDown": ("up", "0x30", "1x30"),
}


def promtool(*arguments, text=""):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_accepts_the_metrics(machine):
    add_amd(machine)
    with serving(machine, "--processes") as exporter:
        text = exporter.ready().get("/metrics").text
    promtool("check", "metrics", text=text)
    assert set(re.findall(r"anysmi_\w+", RULES.read_text())) <= set(re.findall(r"# TYPE (\w+)", text))


def test_each_alert_fires_only_for_its_cause(tmp_path):
    assert re.findall(r"alert: (\w+)", RULES.read_text()) == list(ALERTS)
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}, {"series": "anysmi_host_info", "values": "1"}],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "30m",
                    "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}] if values == bad else [],
                }
            ],
        }
        for name, (series, bad, good) in ALERTS.items()
        for values in (bad, good)
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yml")


@pytest.fixture
def isolated():
    """The words that run a command in a network of this test's own."""
    command = ["unshare", "--net", "--map-root-user", "sh", "-c", "ip link set lo up && echo ready && read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


def test_prometheus_has_data_for_every_panel(tmp_path, isolated):
    def query(expression):
        command = [*isolated, "promtool", "query", "instant", "-o", "json", "http://127.0.0.1:9090", expression]
        return json.loads(subprocess.run(command, capture_output=True, timeout=60).stdout or "[]")

    for name in "nvidia", "amd", "ascend":
        (tmp_path / name).mkdir()
    nvidia, amd, ascend = (Machine(tmp_path / name) for name in ("nvidia", "amd", "ascend"))
    add_amd(amd.without_nvidia())
    ascend.without_nvidia().add_tool("ascend")
    with contextlib.ExitStack() as stack:
        places = [(nvidia, None), (amd, "127.0.0.1:0"), (ascend, "127.0.0.1:0")]
        exporters = [stack.enter_context(serving(each, listen=place, under=isolated)) for each, place in places]
        assert exporters[0].url == "http://127.0.0.1:9477"
        targets = [{"targets": ["{}:{}".format(*each.address) for each in exporters]}]
        job = {"job_name": "gpus", "scrape_interval": "1s", "static_configs": targets}
        (tmp_path / "p.yml").write_text(json.dumps({"rule_files": [str(RULES)], "scrape_configs": [job]}))
        command = [*isolated, "prometheus", "--config.file=p.yml", "--web.listen-address=127.0.0.1:9090"]
        prometheus = subprocess.Popen([*command, "--storage.tsdb.path=db"], cwd=tmp_path, stderr=subprocess.DEVNULL)
        stack.callback(stack.enter_context(prometheus).kill)
        wait_until(lambda: len(query("anysmi_gpus and anysmi_health_timestamp_seconds")) == 3, 60)
        assert {row["metric"]["vendor"] for row in query("anysmi_gpu_info")} == {"NVIDIA", "AMD", "Ascend"}
        for panel in json.loads((PROJECT / "contrib/grafana/dashboard.json").read_text())["panels"]:
            assert query(panel["targets"][0]["expr"].replace("$instance", ".*")), panel["title"]
