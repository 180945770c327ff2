"""What can be known of the deployment files without a container engine or a running systemd."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml

from dicomnode.node.settings import load_settings
from tests.certificates import Authority
from tests.peers import tool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def test_the_example_settings_load_as_they_are_and_with_every_line_switched_on(tmp_path):
    plain = load_settings(DEPLOY / "dicomnode.toml")
    assert ([*plain.destinations], plain.has_retention) == (["pacs"], False)
    Authority(tmp_path, "ca").issue("node")
    text = re.sub(r"(?m)^#(?=\S)", "", (DEPLOY / "dicomnode.toml").read_text())
    (tmp_path / "all.toml").write_text(text.replace("/etc/dicomnode", str(tmp_path)))
    full = load_settings(tmp_path / "all.toml")
    assert [*full.all_peers] == ["pacs", "ris", "research"]
    assert (full.tls_port, full.keep_unused_days, len(full.rules)) == (2762, 90, 1)


def test_compose_opens_only_loopback_and_has_no_default_password():
    text = (DEPLOY / "compose.yaml").read_text()
    services = yaml.safe_load(text)["services"]
    ports = [port for each in services.values() for port in each.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert set(re.findall(r"\$\{\w+PASSWORD(..)", text)) == {":?"}


def test_the_containers_settings_load_and_fit_orthancs(monkeypatch):
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    of_image = dict(re.findall(r"(DICOMNODE_\w+)=(\S+)", dockerfile))
    for name, value in (of_image | services["node"]["environment"]).items():
        monkeypatch.setenv(name, value)
    settings, orthanc = (
        load_settings(),
        json.loads(services["orthanc"]["environment"]["ORTHANC_JSON"]),
    )
    assert orthanc["DicomModalities"]["dicomnode"] == [settings.ae_title, "node", settings.port]
    assert settings.allowed_callers == (orthanc["DicomAet"],)
    assert str(settings.destinations["orthanc"].address) == "ORTHANC@orthanc:4242"
    admitted = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for line in re.findall(r"(?m)^COPY ([^-].*) \S+$", dockerfile):
        assert all((ROOT / name).exists() and f"!{name}" in admitted for name in line.split())


def test_compiled_kernels_are_kept_where_the_node_can_write_and_they_last():
    dockerfile, unit = ((DEPLOY / n).read_text() for n in ("Dockerfile", "dicomnode.service"))
    (in_image,), (in_unit,) = (
        re.findall(r"NUMBA_CACHE_DIR=(\S+)/numba", each) for each in (dockerfile, unit)
    )
    node = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["node"]
    assert in_image in re.findall(r"-o dicomnode (.*)", dockerfile)[0].split()
    assert f"cache:{in_image}" in node["volumes"]
    assert in_unit == "/var/cache/" + re.findall(r"(?m)^CacheDirectory=(.*)", unit)[0]


def test_systemd_accepts_the_unit_and_rates_it_as_confined(tmp_path):
    unit, analyze = tmp_path / "dicomnode.service", tool("systemd-analyze")
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/dicomnode/bin/dicomnode", sys.executable))
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr
    rating = [analyze, "security", "--offline=true", "--threshold=20", unit]
    assert subprocess.run(rating, capture_output=True).returncode == 0
