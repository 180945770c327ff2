"""Time things side by side: interleaved, and taking the best of several rounds."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

BASELINE = [sys.executable, Path(__file__).with_name("baseline.py")]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None

    def __str__(self):
        memory = f", {self.megabytes:.0f} MB" if self.megabytes else ""
        return f"{self.seconds:.3g} s{memory}"


@dataclass(frozen=True)
class Row:
    """`target` is the least ratio of the peer's time to ours that is wanted."""

    work: str
    ours: Cost
    peer_name: str
    peer: Cost
    target: float | None = None

    def __str__(self):
        ratio = self.peer.seconds / self.ours.seconds
        missed = " (missed)" if self.target and ratio < self.target else ""
        target = f"{self.target:g}x{missed}" if self.target else ""
        cells = self.work, self.ours, f"{self.peer_name}: {self.peer}", f"{ratio:.3g}x", target
        return f"| {' | '.join(map(str, cells))} |"


def run(command, **options):
    """Return the wall time and peak memory of a command, which must succeed."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(seconds, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)))


def prepared(case, write, *variants):
    """Return a folder for each tuple of arguments, which `write(folder, *arguments)` filled once.

    Other processes write them: the peak memory of a timed child starts from its parent's.
    """
    names = ([write.__name__, *(str(a) for a in each if a != case)] for each in variants)
    folders = [case / "inputs" / "-".join(name) for name in names]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        list(pool.map(partial(_write_once, write), folders, variants))
    return folders


def _write_once(write, folder, arguments):
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        write(draft, *arguments)
        draft.rename(folder)


def growth(work, rounds, large, small):
    """Time a command beside a tenth of its job. It may take ten times as long."""
    costs = best_of(rounds, partial(run, large), partial(run, small))
    return Row(work, costs[0], "a tenth of it", costs[1], 0.1)


def best_of(rounds, *contenders):
    """Call each contender in turn, so many times, and return the least cost of each."""
    costs = [[contender() for contender in contenders] for _ in range(rounds)]
    return [min(each, key=lambda cost: cost.seconds) for each in zip(*costs, strict=True)]
