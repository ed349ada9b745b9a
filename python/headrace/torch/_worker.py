"""The life of a worker process."""

from __future__ import annotations

import contextlib
import enum
import gc
import hashlib
import os
import pickle
import random
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import IterDataPipe, graph_settings
from torch.utils.data._utils import worker as theirs

from headrace import _fusion, _generators, _native
from headrace.torch import _fresh
from headrace.torch._collate import keep_out_of_shm
from headrace.torch._course import END, Source, has_state
from headrace.torch._fetching import Fetcher, Recipe, Task
from headrace.torch._inherited import Inherited
from headrace.torch._memory import Packer, Slabs
from headrace.torch._streaming import Stream, catch_up

_YOUNG_OBJECTS = 20_000
"""Samples make many short-lived containers, and Python by default looks for cycles every 700."""


class Outcome(enum.Enum):
    BATCH = enum.auto()
    END = enum.auto()
    ERROR = enum.auto()
    """The value is an `ExceptionWrapper`."""
    KEEPS_STATE = enum.auto()
    """The value says where."""


class Reply(NamedTuple):
    outcome: Outcome
    value: Any = None
    load_seconds: float = 0.0
    collate_seconds: float = 0.0
    cpu_seconds: float = 0.0
    has_slept: bool = False
    fusion: Any = None
    mark: Any = None
    """A stream's place, or the `state_dict` of a map-style dataset that has one."""


class Begin(NamedTuple):
    """Starts a pass in a logical worker."""

    key: int
    round: int
    """How many passes came before it with the same seed, as with `persistent_workers`."""
    shared_seed: int | None
    mark: Any
    last: Any = None
    """Where the worker's latest stream ended, in the run that is being resumed."""
    is_over: bool = False
    """Whether that was in this pass, which leaves it nothing more to do."""


class Assignment(NamedTuple):
    """Starts a pass in a helper that was not forked for it. A fresh one gets the dataset next."""

    key: int
    idle: list[int]


class Helper:
    """A worker that the user's code cannot tell from the consumer's process."""

    name = "a worker process"

    def __init__(self, fetcher: Fetcher | None, line: Connection | None = None) -> None:
        """A forked helper has the consumer's `fetcher`, and a fresh one gets its own on `line`."""
        self.maker: Any = fetcher
        self._line = line
        self._is_first = True

    def start(self, inherited: Inherited | None) -> None:
        if inherited:
            inherited.drop_connections()
            self._set_up_opencv()
            self.maker.forget_changes()

    def _set_up_opencv(self) -> None:
        if cv2 := sys.modules.get("cv2"):
            cv2.setNumThreads(0)
            cv2.setRNGSeed(_native.key_of(self.maker.key, time.time_ns(), 0) >> 33)

    def begin(self, assignment: Assignment) -> None:
        if self._line:
            self.maker, self._is_first = None, True
            self.maker = _fresh.receive(self._line, assignment.key)
            self._set_up_opencv()
        self.maker.key = assignment.key
        self.maker.drop_head()
        self.maker.set_idle(assignment.idle)

    def make(self, task: Task, packer: Packer) -> tuple[Outcome, Any, Any]:
        fetcher = self.maker
        fetcher.collator.allocate = packer.allocate
        if self._is_first and not fetcher.has_begun(task):
            fetcher.try_out(task, once=True)
        self._is_first = False
        batch = None if fetcher.state else fetcher.fetch(task)
        if self._line and torch.cuda.is_initialized():
            raise RuntimeError("it uses a GPU")
        fetcher.look_for_state()
        if fetcher.state:
            return Outcome.KEEPS_STATE, fetcher.state, None
        return Outcome.BATCH, batch, None


class Logical:
    """One of `num_workers` workers, set up as PyTorch does."""

    def __init__(
        self, recipe: Recipe, id: int, count: int, seed: int, init_fn: Callable[[int], Any] | None
    ) -> None:
        self.name = f"DataLoader worker process {id}"
        self._recipe, self._id, self._count, self._seed = recipe, id, count, seed
        self._init_fn = init_fn
        self._begin: Begin | None = None
        self._first_states: list[bytes] | None = None
        self.maker: Any = None

    def start(self, inherited: Inherited | None) -> None:
        seed = self._seed + self._id
        random.seed(seed)
        torch.manual_seed(seed)
        np.random.seed(theirs._generate_state(self._seed, self._id))
        theirs._worker_info = theirs.WorkerInfo(
            id=self._id, num_workers=self._count, seed=seed, dataset=self._recipe.dataset
        )

    def begin(self, begin: Begin) -> None:
        self._begin, self.maker = begin, None
        dataset = self._recipe.dataset
        if isinstance(dataset, IterDataPipe):
            graph_settings.apply_random_seed(
                dataset, torch.Generator().manual_seed(begin.shared_seed)
            )
        if self._first_states is None:
            if self._init_fn:
                self._init_fn(self._id)
            self._first_states = [
                g.get() for g in _generators.wrap(_generators.global_generators())
            ]
        _fusion.install()
        if not isinstance(dataset, torch.utils.data.IterableDataset):
            if begin.mark is not None:
                dataset.load_state_dict(begin.mark)
            self.maker = Fetcher(self._recipe, begin.key)
            return
        if begin.last:
            catch_up(dataset, begin.last)
        if begin.is_over:
            return
        source, key = Source(dataset, is_read_ahead=False), _native.key_of(begin.key, self._id, 0)
        # So a later pass needs no earlier one, and workers that were seeded alike still agree.
        for number, state in enumerate(self._first_states if begin.round else ()):
            digest = int.from_bytes(hashlib.blake2b(state, digest_size=8).digest())
            seeder = _generators.seeder([(number, source.generators[number])])
            seeder.seed(_native.key_of(digest, begin.round, 0))
        self.maker = Stream(self._recipe, source, lambda: key, begin.mark, is_alone=True)

    def make(self, task: Task, packer: Packer) -> tuple[Outcome, Any, Any]:
        self.maker.collator.allocate = packer.allocate
        if isinstance(self.maker, Fetcher):
            batch, dataset = self.maker.fetch(task), self._recipe.dataset
            return Outcome.BATCH, batch, dataset.state_dict() if has_state(dataset) else None
        if (batch := self.maker.next()) is END:
            return Outcome.END, None, self.maker.mark() if self.maker.saves_itself else None
        is_news = self.maker.saves_itself or self._begin is not None
        self._begin = None
        return Outcome.BATCH, batch, self.maker.mark() if is_news else None


def sleeps() -> int:
    """How often this process has given up the CPU to wait, where the system tells."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _on_terminate(*_: Any) -> None:
    # Unwinding releases any lock that the dataset shares with other processes.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit(128 + signal.SIGTERM)


def _settle(parent: int, inherited: Inherited | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _on_terminate)
    gc.freeze()
    gc.set_threshold(gc.get_threshold()[0] and max(gc.get_threshold()[0], _YOUNG_OBJECTS))
    if inherited:
        # Later workers inherit the parent's end of the line, so it does not close with the parent.
        _native.Server.follow(parent)
        inherited.separate_files()
    _native.keep_freed_memory()
    torch.set_num_threads(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(0)
    keep_out_of_shm()


def serve(
    line: Connection, slabs: Slabs | None, role: Any, parent: int, inherited: Inherited | None
) -> None:
    """Answers each task on `line`, until it is sent nothing. `inherited` is for a forked worker."""
    _settle(parent, inherited)
    _fusion.install()
    role.start(inherited)
    populated: dict[int, int] = {}
    failure = None
    with contextlib.suppress(EOFError, ConnectionError):
        while request := line.recv_bytes():
            message = pickle.loads(request)
            if isinstance(message, (Begin, Assignment)):
                failure = _attempt(role, role.begin, message)
                continue
            task, slab = message
            reply = failure or _attempt(role, _answer, role, task, Packer(slabs, slab, populated))
            if isinstance(reply, ExceptionWrapper):
                reply = _pack_error(reply, Packer(slabs, slab, populated))
            line.send_bytes(reply)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def serve_afresh(parent: int, line: int, slabs: int) -> None:
    """The life of a helper that is a fresh interpreter."""
    _native.Server.follow(parent)
    connection = Connection(line)
    serve(connection, Slabs(slabs), Helper(None, connection), parent, None)
    # Taking PyTorch down in good order would keep the consumer waiting for half a second.
    os._exit(0)


def _attempt(role: Any, work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except Exception:
        return ExceptionWrapper(where=f"in {role.name}")


def _answer(role: Any, pickled: bytes, packer: Packer) -> bytes:
    _fusion.install()
    if (task := pickle.loads(pickled)) is None:
        return packer.pack(Reply(Outcome.END))
    cpu, slept = time.process_time(), sleeps()
    outcome, value, mark = role.make(task, packer)
    times = role.maker.load_seconds, role.maker.collate_seconds, time.process_time() - cpu
    return packer.pack(Reply(outcome, value, *times, sleeps() > slept, _fusion.report(), mark))


def _pack_error(error: Any, packer: Packer) -> bytes:
    try:
        pickle.dumps(error.exc_type)
    except Exception:
        kinds = error.exc_type.__mro__
        error.exc_type = next(kind for kind in kinds if kind.__module__ == "builtins")
    return packer.pack(Reply(Outcome.ERROR, error))
