"""What one more visit costs, early and late in a history."""

from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.main_job import time_to_report
from benchmarks.timing import Row, best_of, in_own_process
from tests.nodes import Node
from tests.peers import Orthanc, storescu

VISITS = 20


def history(_, rounds):
    """The twentieth visit may cost 1.5 times the second: a ratio of 0.67."""
    for tracked, how in ((True, "by tracking UID"), (False, "by registration")):
        with TemporaryDirectory() as folder:
            visits = in_own_process(write_history, Path(folder), tracked)
            second, last = best_of(
                rounds, lambda v=visits: _add_last(v[:2]), lambda v=visits: _add_last(v)
            )
        yield Row(f"Visit {VISITS}, linked {how}", last, "visit 2", second, 0.67)


def write_history(folder, tracked):
    from dicomnode.demo.phantom import Grid, Lesion, Pose, Scan, synthetic_uid, write_visit

    places = [(-70, -15, 60), (80, 30, 30), (-62, 0, -60), (-88, 28, 15), (66, -18, 70)]
    lesions = [
        Lesion(f"Lesion {n}", place, (7 + 2 * n,) * 3, synthetic_uid(n) if tracked else None)
        for n, place in enumerate(places)
    ]
    grid = Grid(matrix=256, pixel_mm=1.4, slices=100, step_mm=2.5)
    for n in range(VISITS):
        swing = (n * 7) % 5 - 2
        pose = Pose((swing, -swing, swing), (4 * swing, 3 * swing, -5 * swing), 4 * swing)
        scan = Scan("HISTORY", date(2020, 1, 6) + timedelta(60 * n), grid, pose)
        write_visit(folder / f"{n:02}", scan, [each.scaled(1 + swing / 30) for each in lesions])
    return sorted(folder.iterdir())


def _add_last(visits):
    with (
        TemporaryDirectory() as folder,
        Orthanc(Path(folder, "pacs")) as pacs,
        Node(folder, "--send-to", pacs.address, settle=2) as node,
    ):
        storescu(node.port, visits[:-1])
        node.wait_until_idle(600)
        return time_to_report(node, pacs, visits[-1])
