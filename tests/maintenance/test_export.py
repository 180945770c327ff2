"""An export says what `assess` says of the same files."""

import csv
import json

from tests.followup.cases import ball, mm3, visit_of
from tests.maintenance.sites import ANNA, BERT, Site, command, files_with, two_visits


def test_everyone_is_exported_with_their_results(tmp_path):
    out, site = tmp_path / "out", Site(tmp_path).take(two_visits(ANNA))
    site.tasks.index(site.receive(visit_of(0, ball("A", 7), PatientID="../../x")))
    command("export", out, *site.options)
    with (out / "lesions.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["patient"], float(row["volume_mm3"])) for row in csv.DictReader(file)]
    wanted = [("ANNA-4711", 6), ("ANNA-4711", 9), ("../../x", 7)]
    assert rows == [(who, mm3(ball("A", radius))) for who, radius in wanted]
    issued = {path.read_bytes() for path in site.data.glob("results/*/*.dcm")}
    assert {path.read_bytes() for path in out.rglob("*.dcm")} == issued
    assert len(issued) == 4
    assert "not empty" in command("export", out, *site.options, status=2)
    command("export", tmp_path / "x", "--patient", "../../x", "--received", *site.options)
    assert len([*tmp_path.glob("x/*/received/*.dcm")]) > 1


def test_one_patients_received_objects_assess_to_the_same(tmp_path):
    out, site = tmp_path / "out", Site(tmp_path).take(two_visits(ANNA), two_visits(BERT))
    command("export", out, "--patient", "ANNA-4711", "--received", *site.options)
    exported = json.loads((out / "assessments.json").read_text())
    received = out / exported["folders"]["ANNA-4711"] / "received"
    assessed = json.loads(command("assess", received, "--json"))

    def verdicts(document):
        (patient,) = document["patients"]
        return [
            (v["date"], v["volumetric_response"], v["lesions"][0]["volume_mm3"])
            for v in patient["visits"]
        ]

    assert verdicts(exported) == verdicts(assessed)
    assert files_with(out, "BERT-0815") == []
    assert [(row.action, row.patient_id) for row in site.rows("audit")] == [("export", "ANNA-4711")]
    assert "Nothing" in command("export", tmp_path / "x", "--patient", "B", *site.options, status=1)
