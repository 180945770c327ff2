"""Published tables, reshaped to the plain columns."""

import pytest

from tests.tables import assessed, read_csv, write_csv

SIZES = {"LDIAM": "long_axis_mm", "LPERP": "short_axis_mm", "TUMSTATE": "non_target_status"}


def cdisc(data, reader):
    """Return one reader's measurements as rows, and their responses by patient and date."""
    lesions, results, responses = (
        [
            row
            for row in read_csv(data / f"tables/cdisc_synthetic/{domain.lower()}_onco_recist.csv")
            if reader in (row[f"{domain}EVAL"], row[f"{domain}EVALID"])
        ]
        for domain in ("TU", "TR", "RS")
    )
    lesions = {(row["USUBJID"], row["TULNKID"]): row for row in lesions}
    rows = [
        {
            "patient": row["USUBJID"],
            "date": whole(row["TRDTC"]),
            "lesion": row["TRLNKID"],
            "organ": lesions[row["USUBJID"], row["TRLNKID"]]["TULOC"],
            "role": row["TRGRPID"],
            "new_lesion": "no",
            SIZES[row["TRTESTCD"]]: row["TRSTRESC"],
        }
        for row in results
    ]
    with_non_targets = {row["patient"] for row in rows if row["role"] == "NON-TARGET"}
    for row in rows:
        if row["patient"] not in with_non_targets:
            row["non_target_status"] = "none"
    return rows, {(row["USUBJID"], whole(row["RSDTC"])): row["RSSTRESC"] for row in responses}


def whole(date):
    """One visit has only a month."""
    return f"{date}-15"[:10]


@pytest.mark.parametrize("reader", ["INVESTIGATOR", "RADIOLOGIST 1", "RADIOLOGIST 2"])
def test_recist_agrees_with_the_readers(data, tmp_path, reader):
    rows, expected = cdisc(data, reader)
    if reader == "RADIOLOGIST 2":
        # A target is back after this reader's own CR. By the guideline that is PD at any size.
        assert expected["01-701-1133", "2012-12-09"] == "CR"
        expected["01-701-1133", "2012-12-30"] = "PD"
    table = assessed(write_csv(tmp_path / "cdisc.csv", rows))
    found = {
        (each.patient.id, str(visit.date)): visit.verdict.recist.overall_response.upper()
        for each in table.patients
        for visit in each.visits[1:]
    }
    assert len(expected) == 22
    assert found == expected


def test_lumiere_runs_whole(data, tmp_path):
    rows = []
    for row in read_csv(data / "tables/lumiere_gbm_volumes.csv"):
        _, week, *scan = row["Week"].split("-")
        day = 7 * int(week) + int(scan[0] if scan else 0)
        volume = row["Enhancing_mm3"]
        rows.append({"patient": row["Patient"], "day": day, "lesion": "GBM", "volume_mm3": volume})
    table = assessed(write_csv(tmp_path / "lumiere.csv", rows))
    visits = [visit for each in table.patients for visit in each.visits]
    assert (len(table.patients), len(visits), table.held) == (91, 599, {})
    gone = [v.verdict for v in visits if v.verdict and v.verdict.total.volume_mm3 == 0]
    assert {verdict.total.category for verdict in gone} == {"CR"}


def test_the_trials_run_whole_but_for_one_patient_whose_rows_conflict(data, tmp_path):
    names = {"patient": "Pt_hashID", "day": "T_days"}
    names |= {"volume_mm3": "Lesion_vol", "long_axis_mm": "Lesion_diam"}
    rows = [
        {"lesion": "Target", **{ours: row[theirs] for ours, theirs in names.items()}}
        for row in read_csv(data / "tables/trial_lesion_sizes.csv")
    ]
    table = assessed(write_csv(tmp_path / "trials.csv", rows))
    ((held, reason),) = table.held.items()
    assert "at day 57" in reason
    assert len(table.patients) == 1460
    found = {(each.patient.id, v.day): v.verdict for each in table.patients for v in each.visits}
    for row in (row for row in rows if row["patient"] != held):
        verdict = found[row["patient"], int(float(row["day"]))]
        assert verdict.total.volume_mm3 == pytest.approx(float(row["volume_mm3"]))
        assert (verdict.total.category == "CR") == (row["volume_mm3"] == "0")
