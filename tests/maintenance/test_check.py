"""`dicomnode check` names what is wrong."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from tests.maintenance.sites import Site, command
from tests.peers import LOOPBACK, free_port


def grades(*options, status=0):
    document = json.loads(command("check", "--json", *options, status=status))
    assert document["passed"] == (status == 0)
    return {each["name"]: each["grade"] for each in document["checks"]}


def test_each_peer_is_asked_and_nothing_is_made(tmp_path, orthanc):
    options = ["--data", tmp_path / "data", "--send-to", orthanc.address]
    assert {*grades(*options).values()} == {"ok"}
    away = f"AWAY@127.0.0.1:{free_port()}"
    lines = command("check", *options, "--send-to", away, status=1).splitlines()
    assert [line.split()[0] for line in lines] == ["ok"] * 5 + ["failed"]
    assert away in lines[-1]
    assert [*tmp_path.iterdir()] == []


@pytest.mark.parametrize("use", ['fetch = "move"', "worklist = true"])
def test_a_peer_that_answers_an_echo_and_no_query_fails(tmp_path, use):
    entity = AE()
    entity.add_supported_context(Verification)
    server = entity.start_server((LOOPBACK, 0), False)
    config = tmp_path / "node.toml"
    config.write_text(f'[peers.p]\naddress = "P@{LOOPBACK}:{server.server_address[1]}"\n{use}')
    try:
        printed = command("check", "--data", tmp_path / "data", "--config", config, status=1)
    finally:
        server.shutdown()
    assert "not to a query" in printed


def test_bad_settings_a_full_disk_and_open_rights_fail(tmp_path, monkeypatch):
    site = Site(tmp_path)
    assert grades(*site.options)["data folder"] == "ok"
    for folder in (site.data, site.data / "objects"):
        folder.chmod(0o755)
    monkeypatch.setenv("DICOMNODE_DISK_FLOOR_MB", str(1 << 40))
    found = grades(*site.options, status=1)
    assert (found["data folder"], found["disk"], found["database"]) == ("failed", "failed", "ok")
    monkeypatch.setenv("DICOMNODE_PORT", "none")
    assert grades(*site.options, status=1) == {"settings": "failed"}


def test_a_database_that_is_away_or_anothers_fails(tmp_path, postgres):
    site = Site(tmp_path, postgres.new_database())
    assert grades(*site.options)["database"] == "ok"
    away = f"postgresql://node:secret@127.0.0.1:{free_port()}/site"
    for other in ([], ["--database", postgres.new_database()], ["--database", away]):
        printed = command("check", "--data", site.data, *other, status=1)
        assert "failed  database" in printed
        assert "secret" not in printed


@pytest.mark.parametrize(
    ("start", "end", "grade"),
    [(-9, 90, "ok"), (-9, 9, "warning"), (-9, -1, "failed"), (1, 90, "failed")],
)
def test_a_certificate_is_graded_by_its_dates(tmp_path, monkeypatch, start, end, grade):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=node")
    dates = (datetime.now(UTC) + timedelta(days) for days in (start, end))
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    pem = made.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    (tmp_path / "node.pem").write_bytes(pem)
    monkeypatch.setenv("DICOMNODE_CONSOLE_CERTIFICATE", str(tmp_path / "node.pem"))
    found = grades("--data", tmp_path, status=int(grade == "failed"))
    assert found["console_certificate"] == grade
