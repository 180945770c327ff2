"""Warm processes that decode and compute, each call under a deadline and a memory cap."""

import logging
import multiprocessing
import os
import queue
import resource
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Concatenate, ParamSpec, TypeVar

from dicomnode.node.logs import log_to_stderr
from dicomnode.node.settings import Settings
from dicomnode.node.tasks import Tasks

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")
_tasks: Tasks  # of this process, if it is a worker


class WorkerLostError(Exception):
    """A call crashed its worker, or took too long. The message completes "The worker ..."."""


class _Worker:
    def __init__(self, settings: Settings) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        level = logging.getLogger("dicomnode").level
        self.executor = ProcessPoolExecutor(1, context, _prepare, (settings, level))
        self.started = self.executor.submit(os.getpid)

    def kill(self) -> None:
        for process in list((self.executor._processes or {}).values()):
            process.kill()
        self.executor.shutdown(cancel_futures=True)


class Workers:
    """A pool in which a lost worker is replaced, and takes no other call with it."""

    def __init__(self, settings: Settings, count: int) -> None:
        self._settings = settings
        self._all = [_Worker(settings) for _ in range(count)]
        self._idle = queue.LifoQueue[int]()
        self._closed = False
        for place in range(count):
            self._idle.put(place)

    def wait_until_warm(self) -> None:
        """Return when every worker has loaded its libraries."""
        for worker in self._all:
            worker.started.result()

    def run(
        self,
        task: Callable[Concatenate[Tasks, _Arguments], _Answer],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Answer:
        """Call a method of `Tasks` in a worker. If that is lost, a fresh one gets a second try."""
        place = self._idle.get()
        try:
            for _ in range(2):
                worker = self._all[place]
                try:
                    call = worker.executor.submit(_call, task, arguments, options)
                    return call.result(self._settings.worker_seconds)
                except BrokenProcessPool:
                    fate = "crashed"
                except TimeoutError:
                    fate = f"took more than the limit of {self._settings.worker_seconds:g} s"
                if self._closed:
                    raise InterruptedError("The node is stopping.")
                worker.kill()
                self._all[place] = _Worker(self._settings)
            raise WorkerLostError(fate)
        finally:
            self._idle.put(place)

    def close(self) -> None:
        """End the workers at once. What they were doing is done again at the next start."""
        self._closed = True
        for worker in self._all:
            worker.kill()


def _prepare(settings: Settings, log_level: int) -> None:
    global _tasks
    # Ctrl-C and service managers signal the whole group, but the node decides when workers end.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.platform == "linux":
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        cap = settings.worker_memory_mb << 20
        resource.setrlimit(resource.RLIMIT_DATA, (cap if most < 0 else min(cap, most), most))
    log_to_stderr(log_level)
    _tasks = Tasks(settings)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(task: Callable[..., _Answer], arguments: Any, options: Any) -> _Answer:
    return task(_tasks, *arguments, **options)
