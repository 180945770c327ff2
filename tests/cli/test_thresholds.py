import json

import pytest
from typer.testing import CliRunner

from dicomnode.cli.main import app


def run(arguments=""):
    return CliRunner().invoke(app, f"thresholds {arguments}")


def test_the_default_is_the_model_of_the_paper():
    found = json.loads(run("--json").stdout)
    assert (found["lower"], found["upper"]) == pytest.approx((0.64329, 1.55450), abs=5e-6)
    assert found["effective_diameter"] == pytest.approx(
        {"lower": 0.8632, "upper": 1.1584}, abs=5e-5
    )
    assert {"ratio": 1.3, "power": pytest.approx(0.2060, abs=5e-5)} in found["power"]
    assert found["simulation"] is None


def test_a_smaller_cv_narrows_the_thresholds():
    found = json.loads(run("--cv 0.05 --json").stdout)
    assert (found["lower"], found["upper"]) == pytest.approx((0.87010, 1.14929), abs=5e-6)


def test_the_text_has_the_thresholds_and_the_power_curve():
    text = " ".join(run().stdout.split())
    assert "Volume -35.7 % (×0.643) +55.5 % (×1.555)" in text
    assert "Effective diameter -13.7 % (×0.863) +15.8 % (×1.158)" in text
    assert "+80 % 75.0 % ###" in text


def test_the_simulation_gives_the_false_calls_under_each_shape_of_error():
    rows = json.loads(run("--simulate --json").stdout)["simulation"]
    false_calls = {row["distribution"]: row["rejection_rate"] for row in rows if row["ratio"] == 1}
    expected = {"normal": 0.05, "lognormal": 0.04, "uniform": 0.035}
    assert false_calls == pytest.approx(expected, abs=0.003)


def test_a_lesion_lost_in_the_absolute_error_has_no_lower_threshold():
    assert json.loads(run("--sd 30 --volume 60 --json").stdout)["lower"] is None
    assert "never" in run("--sd 30 --volume 60").stdout


@pytest.mark.parametrize(("arguments", "cause"), [("--cv 0.39", "0.39"), ("--sd 30", "--volume")])
def test_a_model_that_gives_no_thresholds_is_wrong_usage(arguments, cause):
    done = run(arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr
