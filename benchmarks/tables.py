"""`assess` and `calibrate` on tables near the limit of rows, beside a tenth of them.

Run with `python -m benchmarks.tables`. Ten times the rows may take ten times as long.
"""

import csv
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, best_of, in_own_process, run
from tests.nodes import COMMAND

VISITS, LESIONS = 6, 3
ROWS = 99_000


def tables(_, rounds):
    with TemporaryDirectory() as folder:
        for command, suffix, options in (
            ("assess", "csv", ["--out", Path(folder, "out")]),
            ("assess", "csv", ["--json"]),
            ("assess", "xlsx", []),
            ("calibrate", "csv", []),
        ):
            paths = {rows: Path(folder, f"{rows}.{suffix}") for rows in (ROWS, ROWS // 10)}
            for rows, path in paths.items():
                in_own_process(write_table, path, rows, command == "assess")
            commands = [[*COMMAND, command, path, *options] for path in paths.values()]
            large, small = best_of(rounds, *(lambda each=each: run(each) for each in commands))
            work = " ".join([command, *options[:1]])
            yield Row(f"{work}, {ROWS:,} rows of {suffix}", large, "a tenth of it", small, 0.1)


def write_table(path, count, growing):
    chance = random.Random(0)
    rows = [["patient", "day", "lesion", "volume_mm3", "long_axis_mm"]]
    for patient in range(count // (VISITS * LESIONS)):
        growth = chance.uniform(0.6, 1.4) if growing else 1
        for lesion in range(LESIONS):
            start_mm3 = chance.uniform(600, 30_000)
            for visit in range(VISITS):
                mm3 = start_mm3 * growth**visit * chance.gauss(1, 0.1)
                sizes = round(mm3, 1), round(1.4 * mm3 ** (1 / 3), 1)
                rows.append([f"P{patient}", 56 * visit, f"L{lesion}", *sizes])
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        import openpyxl

        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)


if __name__ == "__main__":
    for row in tables(None, 1):
        print(row, flush=True)
