"""Run the benchmarks beside their peers, and print the ratios as a Markdown table."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.console import console
from benchmarks.history import history
from benchmarks.main_job import main_job, receipt, start_up
from benchmarks.matching import matching
from benchmarks.partial_volume import partial_volume
from benchmarks.pictures import pictures
from benchmarks.radiomics import radiomics
from benchmarks.scale import scale
from benchmarks.soak import two_workers
from benchmarks.tables import tables

BENCHMARKS = {
    each.__name__: each
    for each in (
        main_job,
        receipt,
        start_up,
        scale,
        history,
        console,
        matching,
        partial_volume,
        pictures,
        radiomics,
        tables,
        two_workers,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--case", type=Path, help="a folder written by benchmarks.case, to reuse")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    with TemporaryDirectory() as folder:
        case = arguments.case or Path(folder)
        if not arguments.case:
            print("Writing the case ...", file=sys.stderr)
            # In a process of its own: a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, "-m", "benchmarks.case", case], check=True)
        print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
        print("| Work | dicomnode | Peer | Ratio | Target |\n|---|---|---|---|---|")
        for name in arguments.names or BENCHMARKS:
            for row in BENCHMARKS[name](case, arguments.rounds):
                print(row, flush=True)


if __name__ == "__main__":
    main()
