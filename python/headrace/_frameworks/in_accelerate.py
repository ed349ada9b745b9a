"""Keeping headrace's loaders at work under Accelerate.

Its `prepare` and `skip_first_batches` throw a loader away, and build a plain one from its
attributes. There is no hook, so two of its functions are wrapped once it is given one of ours.
They act as before for any other loader.
"""

from __future__ import annotations

import collections
import functools
import gc
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import accelerate
import torch
from accelerate import data_loader
from accelerate.scheduler import AcceleratedScheduler
from accelerate.state import GradientState
from accelerate.utils import gather_object

from headrace._errors import PipelineError
from headrace._frameworks.ranks import Place


class Mark(float):
    """A `timeout`, which every copy of a loader is given, with how to make the copy one of ours."""

    remake: Callable[[Any, Any], Any]
    """From Accelerate's wrapper and the plain loader in it."""

    @classmethod
    def of(cls, timeout: float, remake: Callable[[Any, Any], Any]) -> Mark:
        mark = cls(timeout)
        mark.remake = remake
        return mark

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


@functools.cache
def install() -> None:
    initialize, prepare = data_loader.DataLoaderAdapter.__init__, data_loader.prepare_data_loader

    @functools.wraps(initialize)
    def initialize_ours(self: Any, *arguments: Any, **options: Any) -> None:
        initialize(self, *arguments, **options)
        if isinstance(mark := options.get("timeout"), Mark):
            adopt(self, mark.remake)

    @functools.wraps(prepare)
    def prepare_ours(loader: Any, device: Any = None, *arguments: Any, **options: Any) -> Any:
        def as_usual(other: Any) -> Any:
            return prepare(other, device, *arguments, **options)

        if not hasattr(type(loader), "_prepare_for_accelerate"):
            return as_usual(loader)
        target = device if options.get("put_on_device") else None
        return loader._prepare_for_accelerate(as_usual, target, options.get("even_batches", True))

    data_loader.DataLoaderAdapter.__init__ = initialize_ours
    accelerate.accelerator.prepare_data_loader = prepare_ours


def adopt(wrapper: Any, remake: Callable[[Any, Any], Any]) -> None:
    """Puts a loader of ours in one of Accelerate's wrappers."""
    wrapper.base_dataloader = remake(weakref.proxy(wrapper), wrapper.base_dataloader)
    states = _States(wrapper)
    wrapper._update_state_dict = states.note
    wrapper.state_dict, wrapper.load_state_dict = states.save, states.load


class _States:
    """Leaves out of a state what the wrapper has read ahead: a batch, or one for each rank."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper: Any = weakref.proxy(wrapper)
        self._snapshots: collections.deque[Callable[[], Any]] = collections.deque()

    def note(self) -> None:
        wrapper, snapshots = self._wrapper, self._snapshots
        deals = "slice_fn" in vars(wrapper) and not wrapper.split_batches
        snapshots.append(wrapper.base_dataloader._snapshot())
        while len(snapshots) > (wrapper.state.num_processes if deals else 1):
            snapshots.popleft()
        if wrapper.end_of_dataloader:
            snapshots.clear()

    def save(self) -> Any:
        snapshots = self._snapshots
        return snapshots[0]() if snapshots else self._wrapper.base_dataloader.state_dict()

    def load(self, state: Any) -> None:
        self._snapshots.clear()
        self._wrapper.base_dataloader.load_state_dict(state)
        self._wrapper.iteration = state["epoch"]


def place_for(prepare: Callable[[Any], Any]) -> Place:
    """The share that Accelerate gives this process, which allows for tensor parallelism."""
    size = accelerate.PartialState().num_processes
    probe = prepare(torch.utils.data.DataLoader(range(size), size))
    probe = getattr(probe, "dataloader", probe)
    if isinstance(probe, data_loader.DataLoaderDispatcher):
        return Place(probe.state.process_index, probe.state.num_processes)
    shard = probe.batch_sampler
    return Place(getattr(shard, "process_index", 0), getattr(shard, "num_processes", 1))


class Feed(torch.utils.data.DataLoader[Any]):
    """A `TorchLoader` in Accelerate's wrapper, which tells it of epochs and is told of filler."""

    def __init__(self, loader: Any, wrapper: Any, skip: int) -> None:
        remake = lambda wrapper, plain: Feed(loader, wrapper, skip + _skipped(plain))  # noqa: E731
        self._loader, self._wrapper, self._skip = loader, wrapper, skip
        self.timeout = Mark.of(0, remake)
        wrapper.set_epoch = self._set_epoch

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_loader"), name)

    multiprocessing_context = None

    def _set_epoch(self, epoch: int) -> None:
        loader, wrapper = self._loader, self._wrapper
        # The wrapper repeats its own count before each pass, which an early stop leaves behind.
        if epoch == wrapper.iteration or loader._resumed is not None:
            loader._catch_up(epoch)
        else:
            loader.set_epoch(epoch)
        wrapper.iteration = epoch

    def __len__(self) -> int:
        return len(self._loader) - self._skip

    def __iter__(self) -> Iterator[Any]:
        loader, real, has_filler = self._loader, 0, False
        loader._skip(self._skip)
        for batch in loader:
            if has_filler:
                raise PipelineError(
                    "to_torch: a batch before the last does not divide among the ranks, so "
                    "Accelerate would count filler rows. Choose a batch size that divides, or pass "
                    "DataLoaderConfiguration(even_batches=False) to the Accelerator."
                )
            if (mask := loader._latest_mask) is not None:
                real = int(mask.sum())
                has_filler = loader._keeps_filler and real < len(mask)
            yield batch
        self._wrapper.remainder = 0
        if loader._keeps_filler:
            # `gather_for_metrics` keeps this many rows of the last batch. Filler follows them.
            self._wrapper.remainder = sum(
                dict(gather_object([(loader._place.rank, real)])).values()
            )


def _skipped(plain: Any) -> int:
    return getattr(plain.batch_sampler, "skip_batches", 0)


def feed(loader: Any, device: Any) -> Any:
    """Accelerate's wrapper around a `TorchLoader` that gives only this rank's rows."""
    install()
    mark = Mark.of(0, lambda wrapper, _: Feed(loader, wrapper, 0))
    return data_loader.DataLoaderShard((), device, _drop_last=True, timeout=mark)


class _UnlessAnotherLoaderRuns:
    def __bool__(self) -> bool:
        active = GradientState().active_dataloader
        return active is None or isinstance(active.base_dataloader, Feed)


def step_schedulers_once() -> None:
    """A divided pipeline keeps its length, so its schedule must not step once for each rank."""
    for found in gc.get_referrers(AcceleratedScheduler):
        if type(found) is AcceleratedScheduler and found.split_batches is False:
            found.split_batches = _UnlessAnotherLoaderRuns()
