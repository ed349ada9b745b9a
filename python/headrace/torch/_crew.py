"""The consumer's side of a set of worker processes."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import time
import warnings
import weakref
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from torch._utils import ExceptionWrapper

from headrace._objects import Watch
from headrace.torch._fetching import Task
from headrace.torch._fresh import FreshProcess
from headrace.torch._inherited import Inherited
from headrace.torch._memory import SlabPool, unpack
from headrace.torch._worker import Outcome, Reply, serve

MOST_TASKS = 1 if sys.platform == "win32" else 32
"""For one worker. Its replies to so many fit in the line, so neither side blocks the other."""
_PATIENCE = 5.0
_UNWANTED = -1


def start_method(context: Any) -> str:
    """How PyTorch would start workers. Asking does not fix the program's choice."""
    if context is not None:
        return context.get_start_method()
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]


class Worker:
    def __init__(self, process: Any, line: Any) -> None:
        self.process, self.line, self.pid = process, line, process.pid
        self.tasks: collections.deque[tuple[int, int]] = collections.deque()
        """The number and the slab of each task that it has not answered."""
        self.is_dismissed = self.has_answered = False

    def send(self, message: bytes) -> None:
        # If it is dead, waiting for its reply finds that out.
        with contextlib.suppress(ConnectionError):
            self.line.send_bytes(message)

    def dismiss(self) -> None:
        """Lets it end once it has answered all."""
        if not self.is_dismissed:
            self.is_dismissed = True
            self.send(b"")

    def death(self) -> RuntimeError:
        self.process.join(_PATIENCE)
        code = self.process.exitcode
        how = f"with code {code}"
        if code is not None and code < 0:
            how = f"killed by signal: {signal.strsignal(-code)}"
            how += ". The machine may be out of memory" if -code == 9 else ""
        return RuntimeError(f"DataLoader worker (pid {self.pid}) exited unexpectedly, {how}.")


class Arrival(NamedTuple):
    number: int
    worker: Worker
    reply: Reply
    size: int
    unpack_seconds: float


class Crew:
    """Worker processes, which end when this is closed or freed.

    Attributes:
        is_kept: Whether they are helpers that wait for the next pass.
        original: If those were forked, a watch on the dataset as they got it, and its fingerprint.
    """

    def __init__(self, context: Any, pool: SlabPool | None) -> None:
        self._context: Any = context or multiprocessing.get_context(start_method(None))
        self.pool = pool
        self.workers: list[Worker] = []
        self.is_kept = False
        self.original: tuple[Watch, str] | None = None
        self.close = weakref.finalize(self, _stop, os.getpid(), self.workers, pool)

    def add(self, role: Any) -> Worker:
        ours, theirs = self._context.Pipe()
        inherited = Inherited() if self._context.get_start_method() == "fork" else None
        arguments = theirs, self.pool, role, os.getpid(), inherited
        process = self._context.Process(target=serve, args=arguments, daemon=True)
        with theirs, warnings.catch_warnings():
            # Python warns of a fork whenever there are threads, as there are in any program here.
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            process.start()
        self.workers.append(Worker(process, ours))
        return self.workers[-1]

    def add_fresh(self) -> None:
        assert self.pool
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            self.workers.append(Worker(FreshProcess(theirs.fileno(), self.pool.file), ours))

    def give(self, worker: Worker, task: Task | None) -> None:
        """Without a task, the worker only shows that it is ready."""
        # Pickled apart, so that a worker which cannot load the task can still answer.
        pickled = pickle.dumps(task)
        slab = self.pool.take() if self.pool else 0
        worker.tasks.append((task.number if task else _UNWANTED, slab))
        worker.send(pickle.dumps((pickled, slab)))

    def abandon_tasks(self) -> None:
        """Has `collect` drop the replies that are still owed."""
        for worker in self.workers:
            worker.tasks = collections.deque((_UNWANTED, slab) for _, slab in worker.tasks)

    @property
    def is_ready(self) -> bool:
        return all(worker.has_answered for worker in self.workers)

    def collect(self, timeout: float) -> list[Arrival]:
        """The replies that have come, after waiting up to `timeout` for one.

        Raises:
            RuntimeError: If a worker that owes a reply is dead.
        """
        busy = {worker.line: worker for worker in self.workers if worker.tasks}
        ready = wait(list(busy), timeout) if busy else []
        if timeout and not ready:
            # A process that a worker started may keep its line open.
            for worker in busy.values():
                if not worker.process.is_alive() and not worker.line.poll():
                    raise worker.death()
        arrivals = [self._receive(busy[line]) for line in ready]
        return [arrival for arrival in arrivals if arrival.number != _UNWANTED]

    def _receive(self, worker: Worker) -> Arrival:
        try:
            message = worker.line.recv_bytes()
        except (EOFError, ConnectionError):
            raise worker.death() from None
        (number, slab), start = worker.tasks.popleft(), time.thread_time()
        worker.has_answered = True
        try:
            reply, size = unpack(message, self.pool, slab)
        except Exception:
            reply, size = Reply(Outcome.ERROR, ExceptionWrapper(where="in receiving a batch")), 0
        return Arrival(number, worker, reply, size, time.thread_time() - start)


def _stop(owner: int, workers: list[Worker], pool: SlabPool | None) -> None:
    if os.getpid() != owner:
        return
    for worker in workers:
        if worker.tasks:
            worker.process.terminate()
        else:
            worker.dismiss()
    start = time.monotonic()
    for worker in workers:
        patience = _PATIENCE / 10 if worker.tasks else _PATIENCE
        worker.process.join(max(start + patience - time.monotonic(), 0))
        if worker.process.is_alive():
            worker.process.kill()
            worker.process.join()
        worker.line.close()
        while pool and worker.tasks:
            pool.give_back(worker.tasks.pop()[1])
    workers.clear()
