"""Start and stop a node: listener, indexer, dispatcher, queues and workers on one data folder."""

import fcntl
import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Concatenate, ParamSpec, Self, TypeVar

from dicomnode.archive.archive import Archive
from dicomnode.archive.database import DatabaseError
from dicomnode.archive.jobs import Job, JobKind
from dicomnode.network.listener import Listener
from dicomnode.node.delivery import deliver
from dicomnode.node.logs import describe
from dicomnode.node.settings import Settings
from dicomnode.node.tasks import Tasks
from dicomnode.node.workers import WorkerLostError, Workers
from dicomnode.node.workflows import Workflows

_log = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")
_INDEX_AT_ONCE = 100
_IDLE_S = 5.0
_FORGET_EVERY_S = 60.0


class StartError(Exception):
    """The node cannot start. The message says why."""


class Node:
    """A running node, as a context manager. One process can run one at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._running = ExitStack()
        self._stopping = threading.Event()
        self._arrived = threading.Event()
        self._job_asked_for = threading.Event()
        self._forgot_at = time.monotonic()
        self._out_of_step = False

    def __enter__(self) -> Self:
        with ExitStack() as starting:
            try:
                self._start(starting)
            except DatabaseError as error:
                raise StartError(str(error)) from error
            self._running = starting.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @property
    def port(self) -> int:
        """The port that the node listens on."""
        return self._listener.port

    def wake(self) -> None:
        """Say that the archive has been asked for a job."""
        self._job_asked_for.set()

    def ask(
        self,
        question: Callable[Concatenate[Tasks, _Arguments], _Answer],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Answer:
        """Call a module's function in a worker that no job holds up."""
        return self._desk.run(question, *arguments, **options)

    def _start(self, stack: ExitStack) -> None:
        settings = self.settings
        self.archive = archive = self._open_archive(stack)
        self._workers, self._indexer, self._desk = (
            stack.enter_context(closing(Workers(settings, count, self.wake)))
            for count in (settings.workers, 1, 1)
        )
        # Pictures give way to everything else, so that they never hold up a report.
        painters = max(settings.workers // 2, 1)
        self._painters = stack.enter_context(
            closing(Workers(settings, painters, self.wake, niceness=10))
        )
        archive.files.sweep()
        archive.database.migrate()
        archive.jobs.recover()
        archive.outbox.readdress(settings.destinations)
        concurrency = {
            JobKind.ASSESS: settings.workers,
            JobKind.DRAW: painters,
            JobKind.DELIVER: len(settings.send_to) + 1,
        }
        self._workflows = Workflows(archive.root, concurrency, self._perform)
        stack.callback(self._workflows.close)
        self._repeat(stack, self._index_arrivals, self._arrived)
        self._repeat(stack, self._dispatch, self._job_asked_for)
        self._listener = Listener(
            archive.files,
            host=settings.host,
            port=settings.port,
            ae_title=settings.ae_title,
            allowed_callers=settings.allowed_callers,
        )
        try:
            self._listener.start()
        except OSError as error:
            where = f"{settings.host}:{settings.port}"
            raise StartError(f"Cannot listen on {where}: {describe(error)}.") from error
        stack.callback(self._listener.stop)

    def _open_archive(self, stack: ExitStack) -> Archive:
        folder = self.settings.data
        try:
            archive = Archive(folder, self._arrived.set)
            stack.callback(archive.database.close)
            lock = stack.enter_context((archive.root / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(f"Another node is using the data folder {folder}.") from None
        except OSError as error:
            raise StartError(
                f"Cannot use {folder} as the data folder: {describe(error)}."
            ) from error
        return archive

    def _repeat(self, stack: ExitStack, work: Callable[[], float], wake: threading.Event) -> None:
        """Run `work` on a thread of its own when woken, and after the seconds that it returns."""

        def loop() -> None:
            while not self._stopping.is_set():
                wake.clear()
                try:
                    pause_s = work()
                except Exception as error:
                    if not self._stopping.wait(1):
                        _log.error("Work is held up, and will be tried again: %s", describe(error))
                    pause_s = _IDLE_S
                if not self._stopping.is_set():
                    wake.wait(pause_s)

        def stop() -> None:
            self._stopping.set()
            wake.set()
            thread.join(_IDLE_S)

        thread = threading.Thread(target=loop, name=work.__name__, daemon=True)
        thread.start()
        stack.callback(stop)

    def _index_arrivals(self) -> float:
        digests = self.archive.files.arrivals(_INDEX_AT_ONCE)
        if not digests:
            return _IDLE_S
        try:
            self._indexer.run(Tasks.index, digests)
        except WorkerLostError:
            for digest in digests:
                try:
                    self._indexer.run(Tasks.index, [digest])
                except WorkerLostError as error:
                    self._indexer.run(Tasks.index, [digest], f"The worker that read it {error}.")
        self._job_asked_for.set()
        return 0.0

    def _dispatch(self) -> float:
        jobs = self.archive.jobs
        if self._out_of_step:
            jobs.recover()
        self._out_of_step = False
        due_at = jobs.next_due()
        if due_at is not None and due_at <= time.time():
            try:
                for job in jobs.claim():
                    self._workflows.enqueue(job)
            except Exception:
                self._out_of_step = True
                raise
            return 0.0
        if time.monotonic() - self._forgot_at > _FORGET_EVERY_S:
            self._forgot_at = time.monotonic()
            self._workflows.forget_finished()
        return _IDLE_S if due_at is None else min(due_at - time.time(), _IDLE_S)

    def _perform(self, job: Job) -> None:
        jobs = self.archive.jobs
        work = {
            JobKind.ASSESS: self._assess,
            JobKind.DRAW: self._draw,
            JobKind.DELIVER: self._deliver,
        }
        try:
            jobs.begin(job)
            try:
                again_at = work[job.kind](job)
            except Exception as error:
                if not self._stopping.is_set() and jobs.fail(job, cause := describe(error)):
                    _log.warning(
                        "Cannot %s for %s now, and will retry: %s", job.kind, job.subject, cause
                    )
            else:
                jobs.finish(job, again_at)
        except DatabaseError:
            self._out_of_step = True  # the table could not be told, as on a full disk
        self._job_asked_for.set()

    def _assess(self, job: Job) -> float | None:
        patient = int(job.subject)
        for outline in self.archive.measurements.unmeasured(patient):
            try:
                self._workers.run(Tasks.measure, outline)
            except WorkerLostError as error:
                self._workers.run(Tasks.measure, outline, f"The worker that measured it {error}.")
        return self._workers.run(Tasks.report, patient)

    def _draw(self, job: Job) -> float | None:
        return self._painters.run(Tasks.draw, int(job.subject)) if self.settings.pictures else None

    def _deliver(self, job: Job) -> float | None:
        if peer := self.settings.destinations.get(job.subject):
            deliver(self.archive.outbox, peer, self.settings.ae_title)
        return None
