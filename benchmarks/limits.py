"""Time the command line just past each stated limit, and at it, under a 1 GiB memory cap.

Times are processor time beyond that for a small object. The run fails if an object past a limit
is not refused by the limit's name, or if one at the limit is not read.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.damage import CAP_BYTES


def _run(command: str, *paths: Path) -> tuple[float, int, str]:
    """Return the processor time, the peak memory in MiB, and the reasons for any refusal."""
    with subprocess.Popen(
        [sys.executable, "-m", "dicomnode", command, "--json", *paths],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES)),
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    reasons = [each["reason"] for each in json.loads(printed)["failed"]] if printed else []
    return seconds, usage.ru_maxrss >> 10, " ".join(reasons) or (f"status {status}" * bool(status))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a part of the limits' names")
    arguments = parser.parse_args()
    from tests.limits import LIMITS, write_images

    wrong = 0
    with tempfile.TemporaryDirectory() as name:
        visit, folder = write_images(Path(name, "images")), Path(name, "outlines")
        start_s, start_mib, _ = min(_run("assess", *visit.files) for _ in range(3))
        print(f"A small object takes {start_s:.2f} s and {start_mib} MiB.")
        print(f"{'Limit':40}{'past: s':>9}{'MiB':>6}{'at it: s':>10}{'MiB':>6}")
        for limit in (each for each in LIMITS if arguments.only in each.name):
            row, remarks = f"{limit.name:39}", ""
            for past in (True, False):
                folder.mkdir()
                # In a process of its own, since a child's peak memory starts at its parent's.
                writer = multiprocessing.get_context("fork").Process(
                    target=limit.write, args=(visit, folder / "seg.dcm", past)
                )
                writer.start()
                writer.join()
                seconds, mib, reasons = _run(limit.command, *visit.images, folder)
                shutil.rmtree(folder)
                row += f"{max(seconds - start_s, 0):10.2f}{mib:6}"
                if limit.words not in reasons if past else reasons:
                    wrong += 1
                    remarks += f"  WRONG: {reasons or 'it was read.'}"
            print(row + remarks, flush=True)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
