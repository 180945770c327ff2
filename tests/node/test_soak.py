import os

import pytest

from tests.soak import soak


@pytest.mark.parametrize("shared", [False, True], ids=["SQLite", "PostgreSQL"])
def test_kills_outages_and_a_full_disk_leave_one_right_result_a_visit(tmp_path, request, shared):
    database = request.getfixturevalue("postgres").new_database() if shared else None
    outcome = soak(tmp_path, patients=10, senders=4, kills=4, database=database)
    assert (outcome.lost, outcome.wrong) == ([], [])
    assert outcome.visits >= 20
    assert outcome.refusals or os.geteuid() != 0, "root can mount a small disk"
