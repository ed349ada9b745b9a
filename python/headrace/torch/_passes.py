"""What all passes over a loader have in common, and what one leaves to the next."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterDataPipe, MapDataPipe, dataloader
from torch.utils.data._utils.pin_memory import pin_memory

from headrace import _fusion, _native
from headrace._objects import Survey, Watch
from headrace.torch._course import Course, Origin, Source
from headrace.torch._crew import MOST_TASKS, Arrival, Crew
from headrace.torch._fetching import Recipe, Stock
from headrace.torch._memory import SlabPool
from headrace.torch._reserve import Reserve
from headrace.torch._states import Place, checksum
from headrace.torch._worker import Logical, Outcome


@dataclass
class Figures:
    """Of one pass. Times are in seconds."""

    opened: float = field(default_factory=time.perf_counter)
    first: float | None = None
    latest: float = 0.0
    received: int = 0
    waited: float = 0.0
    made: int = 0
    load: float = 0.0
    collate: float = 0.0
    cpu: float = 0.0
    """Of the batches that workers made."""
    time_in_workers: float = 0.0
    buffered_bytes: int = 0
    workers: int = 0
    why: str = ""
    """Why the batches are made where they are."""
    fusion: dict[int, Any] = field(default_factory=dict)
    """Each worker's latest report."""


class History:
    """What a loader has learned, and keeps between passes. It does not go into a copy."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.batch_seconds: float | None = None
        self.trial_seconds: list[float] = []
        self.idle: list[int] = []
        self.stock: Stock | None = None
        self.is_opened_in_workers = self.is_just_loaded = False
        self.obstacle: str | None = None
        """Why helpers were found not to suit the dataset."""
        self.opening: Any = None
        """With `persistent_workers`: PyTorch's iterator, the seed, and the passes made with it."""
        self.seed: int | None = None
        self.round = 0
        self.key: Callable[[], int] | None = None
        """Gives each pass's key in place of its seed, for a trainer that resumes by counting."""
        self.last_marks: tuple[Any, ...] = ()
        """From a state that was saved between passes."""
        self.first_position = 0
        """The samples that such a trainer has had the sampler leave out."""
        self.crew: tuple[Crew, Watch] | None = None
        """With `persistent_workers`: the workers, and the dataset as they got it."""
        self.reserve = Reserve()
        self.seconds_here = 0.0
        """The time spent on batches that helpers might have made."""

    def forget_workers(self) -> None:
        self.opening = self.seed = self.crew = None
        self.round = 0

    @functools.cached_property
    def pool(self) -> SlabPool | None:
        return None if sys.platform == "win32" else SlabPool()


class Pass:
    """One epoch. It holds nothing that holds its loader, so that both are freed at once.

    Args:
        place: Where to resume. Its origin alone counts if it has not begun.
        is_live: Whether the global generators are as they were when the place was saved.
    """

    course: Course

    def __init__(
        self, loader: Any, history: History, epoch: int, place: Place | None, is_live: bool
    ) -> None:
        self.history, self.epoch, self.is_live = history, epoch, is_live
        self.figures = Figures()
        self.earlier: Place | None = None
        """The place before the latest batch, if the consumer holds that back."""
        self.recipe = Recipe(
            loader.dataset,
            loader.collate_fn,
            loader._auto_collation,
            loader.batch_size,
            loader.drop_last,
        )
        self.num_workers, self.in_order = loader.num_workers, getattr(loader, "in_order", True)
        self.depth = min(loader.prefetch_factor or 2, MOST_TASKS)
        self.is_persistent = loader.persistent_workers and loader.num_workers > 0
        self._context, self._init_fn = loader.multiprocessing_context, loader.worker_init_fn
        self.timeout = loader.timeout
        self.crew: Crew | None = None
        self.logical_processes: list[Any] = []
        self.is_logical = self.was_asked = False
        self._pinner: ThreadPoolExecutor | None = None
        known = place if place and place.seed is not None else history
        self._saved_seed, self.round = known.seed, known.round
        if self.timeout and not self.num_workers:
            raise AssertionError("_SingleProcessDataLoaderIter requires timeout == 0")

    def start_sampler(self, loader: Any, place: Place | None) -> Course:
        source = Source(loader._index_sampler, loader.generator, is_read_ahead=True)
        origin = place.origin if place else None
        return Course(source, self.opener(loader, source), origin, is_live=self.is_live)

    def opener(self, loader: Any, source: Source) -> Callable[[], Iterator[Any]]:
        """What takes the seeds and starts the sampler, drawing just as PyTorch's iterators do."""
        history = self.history
        if self.round and history.opening is None:
            # A resumed loader with persistent workers makes up for the first pass's opening.
            def make_up() -> Any:
                history.opening = dataloader._BaseDataLoaderIter(loader)

            Course(source, make_up, before := source.origin())
            source.restore(before)
            source.set_states(before.at_iter)

        def begin() -> Iterator[Any]:
            opening = history.opening if self.round else dataloader._BaseDataLoaderIter(loader)
            if self.num_workers:
                opening._reset(loader, not self.round)
            if self._saved_seed is not None:
                opening._base_seed = self._saved_seed
            if self.is_persistent:
                history.opening, history.round = opening, self.round + 1
                history.seed = opening._base_seed
            self.opening, self.seed = opening, opening._base_seed
            self.key = history.key() if history.key else _native.key_of(self.seed, self.round, 0)
            if not self.num_workers and isinstance(loader.dataset, (IterDataPipe, MapDataPipe)):
                shares = opening._world_size, opening._rank
                torch.utils.data.graph_settings.apply_sharding(loader.dataset, *shares)
            indices, opening._sampler_iter = opening._sampler_iter, None
            return indices

        return begin

    def next(self) -> Any:
        raise NotImplementedError

    def place(self, shape: dict[str, Any]) -> Place | None:
        """How far it has come. `None` if it has ended."""
        raise NotImplementedError

    def wind_up(self) -> None:
        """Ends the pass if it has given all, for a consumer that stops without asking for more."""

    def last_marks(self) -> tuple[Any, ...]:
        """Once it has ended: what streams that save themselves carry into the next pass."""
        return ()

    def _place(self, shape: dict[str, Any], origin: Origin, **progress: Any) -> Place:
        source = self.course.source
        then = checksum(source.states()[: source.shared])
        return Place(self.epoch, shape, origin, then, True, self.seed, self.round, **progress)

    def new_crew(self, slabs: int = 0) -> Crew:
        if pool := self.history.pool:
            pool.keep = max(pool.keep, slabs)
        _fusion.prepare()
        # The first array sets up NumPy's C interface, which a worker's end must not interrupt.
        _native.as_received(np.zeros(1))
        return Crew(self._context, pool)

    def start_logical(self, why: str) -> Crew:
        """Gets `num_workers` workers, which persist if asked to and the dataset has not changed."""
        self.is_logical, self.figures.why = True, why
        self.figures.workers = count = self.num_workers
        kept, self.history.crew = self.history.crew, None
        if kept and len(kept[0].workers) == count and not kept[1].change():
            crew, watch = kept
            while any(worker.tasks for worker in crew.workers):
                crew.collect(1)
        else:
            if kept:
                kept[0].close()
            crew, init_fn = self.new_crew(self.depth * count + 2), self._init_fn
            if isinstance(self.recipe.dataset, (IterDataPipe, MapDataPipe)):
                shares = self.opening._world_size, self.opening._rank
                init_fn = functools.partial(dataloader._sharding_worker_init_fn, init_fn, *shares)
            for number in range(count):
                crew.add(Logical(self.recipe, number, count, self.seed, init_fn))
            roots = self.recipe[:2] if self.is_persistent else ()
            watch = Survey(*roots).watch(own_only=False)
        self.history.crew = (crew, watch) if self.is_persistent else None
        self.crew, self.logical_processes = crew, [worker.process for worker in crew.workers]
        return crew

    def collect(self, timeout: float) -> list[Arrival]:
        """The crew's replies, counted, and on their way into pinned memory."""
        assert self.crew
        try:
            arrivals = self.crew.collect(timeout)
        except RuntimeError as error:
            self.fail(error)
            raise
        figures = self.figures
        for at, (_, worker, reply, size, _) in enumerate(arrivals):
            figures.buffered_bytes += size
            if reply.outcome is Outcome.BATCH:
                self.count(reply)
                figures.cpu += reply.cpu_seconds
                figures.time_in_workers += reply.load_seconds + reply.collate_seconds
                figures.fusion[worker.pid] = reply.fusion
                if self.opening._pin_memory:
                    pinned = reply._replace(value=self._pin_later(reply.value))
                    arrivals[at] = arrivals[at]._replace(reply=pinned)
        return arrivals

    def count(self, made: Any) -> None:
        figures = self.figures
        figures.made += 1
        figures.load += made.load_seconds
        figures.collate += made.collate_seconds

    def open(self, arrival: Arrival) -> Any:
        """The batch in a reply.

        Raises:
            Exception: What the worker raised in its place.
        """
        self.figures.buffered_bytes -= arrival.size
        if arrival.reply.outcome is Outcome.ERROR:
            arrival.reply.value.reraise()
        return arrival.reply.value.result() if self.opening._pin_memory else arrival.reply.value

    def pin(self, batch: Any) -> Any:
        opening = self.opening
        return pin_memory(batch, opening._pin_memory_device) if opening._pin_memory else batch

    def _pin_later(self, batch: Any) -> Future[Any]:
        if self._pinner is None:
            self._pinner = ThreadPoolExecutor(2, "headrace-pin", _prepare_to_pin, _device())
        return self._pinner.submit(pin_memory, batch, self.opening._pin_memory_device)

    def check_timeout(self, since: float) -> float:
        """How long to wait next, for a batch that was first waited for at `since`."""
        if not self.timeout:
            return 1.0
        if (left := since + self.timeout - time.perf_counter()) <= 0:
            raise RuntimeError(f"DataLoader timed out after {self.timeout} seconds")
        return min(left, 1.0)

    def fail(self, error: BaseException) -> None:
        """Ends the pass, so that each later `next` raises the error again."""
        if kept := self.history.crew:
            kept[0].close()
        self.history.crew = None
        self.release_crew()
        self.history.reserve.clear()
        self.next = functools.partial(_raise, type(error), error.args)  # type: ignore[method-assign]

    def release_crew(self) -> None:
        crew, self.crew = self.crew, None
        if crew and crew.is_kept:
            self.history.reserve.keep(crew)
        elif crew and not (self.history.crew and self.history.crew[0] is crew):
            crew.close()
        if self._pinner:
            self._pinner.shutdown(wait=False)
            self._pinner = None

    def close(self) -> None:
        """Lets go of workers and of what was read ahead. The place is kept."""
        self.release_crew()
        self.figures.buffered_bytes = 0


def _device() -> tuple[Callable[[int], None], int]:
    """What sets a thread's accelerator, and this thread's."""
    if hasattr(torch, "accelerator"):
        return torch.accelerator.set_device_index, torch.accelerator.current_device_index()
    # Before PyTorch 2.6.
    return torch.cuda.set_device, torch.cuda.current_device()


def _prepare_to_pin(set_device: Callable[[int], None], device: int) -> None:
    # PyTorch's copy would start a team of threads on cores that the workers are using.
    torch.set_num_threads(1)
    set_device(device)


def _raise(kind: type[BaseException], arguments: tuple[Any, ...]) -> Any:
    raise kind(*arguments)
