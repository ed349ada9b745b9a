"""The loader and its iterator."""

from __future__ import annotations

import copy
import functools
import os
import time
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

import torch

from headrace import _native
from headrace._frameworks import callers
from headrace.torch import _reports, _states
from headrace.torch._passes import Pass
from headrace.torch._resuming import Epochs

if TYPE_CHECKING:
    from headrace._diagnosis.report import Report

_T_co = TypeVar("_T_co", covariant=True)


class Batches:
    """What `iter(loader)` gives. Its workers end when it does, or when it is freed."""

    def __init__(self, loader: Any, current: Pass) -> None:
        self._follow(loader, current)

    def _follow(self, loader: Any, current: Pass) -> None:
        self._pass, self._index_sampler = current, loader._index_sampler
        self._claimed: int | None = loader._IterableDataset_len_called
        self._close = weakref.finalize(self, current.close)
        self._loader, self._may_be_read_ahead = weakref.ref(loader), True

    def _note_place(self) -> bool:
        """Keeps the place before each batch if Lightning reads ahead, and says whether it does."""
        current, loader = self._pass, self._loader()
        if loader is None or not (current.earlier or callers.lightning_reads_ahead()):
            return False
        current.earlier = loader._epochs.place(loader)
        return True

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __next__(self) -> Any:
        current = self._pass
        current.was_asked = True
        if self._may_be_read_ahead:
            self._may_be_read_ahead = self._note_place()
        figures, start = current.figures, time.perf_counter()
        if torch.autograd._profiler_enabled():
            with torch.autograd.profiler.record_function("enumerate(DataLoader)#__next__"):
                batch = current.next()
        else:
            batch = current.next()
        figures.latest = now = time.perf_counter()
        figures.received += 1
        if figures.first is None:
            figures.first = now
        else:
            figures.waited += now - start
        if self._claimed is not None and figures.received > self._claimed:
            warnings.warn(
                f"Length of IterableDataset {current.recipe.dataset} was reported to be "
                f"{self._claimed}(when accessing len(dataloader)), but {figures.received} samples "
                "have been fetched. For multiprocessing data-loading, this can mean that each "
                "worker gives all of it; see get_worker_info.",
                stacklevel=2,
            )
        return batch

    def stats(self) -> dict[str, Any]:
        return _reports.stats(self._pass.figures)

    # Programs use these two of PyTorch's private names to clean up.

    @property
    def _workers(self) -> list[Any]:
        crew = self._pass.crew
        return [worker.process for worker in crew.workers] if crew else self._pass.logical_processes

    def _shutdown_workers(self) -> None:
        self._pass.fail(RuntimeError("the DataLoader's workers were shut down"))

    def __reduce__(self) -> Any:
        raise NotImplementedError("a pass cannot be pickled. Save the loader's state_dict.")


class DataLoader(torch.utils.data.DataLoader[_T_co]):
    """`torch.utils.data.DataLoader`, with the same arguments and batches.

    A map-style dataset is spread over all cores if that pays, whatever `num_workers` is. Each
    sample's random draws follow from the pass's seed and the sample's place in it, so a seeded run
    repeats on any number of cores.
    """

    _iterator: Batches | None

    @property
    def _epochs(self) -> Epochs:
        # Kept out of `__init__`, whose arguments Lightning and Accelerate read to make copies.
        epochs = vars(self).get("_headrace_epochs")
        if epochs is None or epochs.history.pid != os.getpid():
            epochs = self.__dict__["_headrace_epochs"] = Epochs()
        return epochs

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_headrace_epochs": None, "_iterator": None}

    def _get_iterator(self) -> Batches:
        return Batches(self, self._epochs.begin(self))

    def __iter__(self) -> Batches:
        callers.load_what_lightning_skips()
        current = self._epochs.begin(self)
        if not current.is_persistent:
            return Batches(self, current)
        # With persistent workers there is one iterator, as in PyTorch.
        if self._iterator is None:
            self._iterator = Batches(self, current)
        else:
            self._iterator._close.detach()
            self._iterator._follow(self, current)
        return self._iterator

    def check_worker_number_rationality(self) -> None:
        """Warns of too many workers only where `num_workers` are sure to be started."""
        if self.worker_init_fn or isinstance(self.dataset, torch.utils.data.IterableDataset):
            super().check_worker_number_rationality()

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass has come to or, once it has ended, the start of the next.

        It is plain JSON, unless a sampler or an iterable dataset adds a `state_dict` of its own.
        """
        epochs, save = self._epochs, callers.lightning_save()
        if save is None:
            return _states.as_dict(epochs.place(self))
        if save.held and epochs.latest and epochs.latest.earlier:
            state = _states.as_dict(epochs.as_of_now(self, epochs.latest.earlier))
        else:
            state = _states.as_dict(epochs.place(self, is_over=save.is_epoch_over))
        # Lightning keeps only the first rank's checkpoint, and all ranks are making one now.
        return _states.of_all_ranks(state)

    def _snapshot(self) -> Callable[[], dict[str, Any]]:
        if latest := self._epochs.latest:
            # Accelerate may read on the first rank alone, but the pass is every rank's.
            latest.was_asked = True
        place = self._epochs.place(self)
        return lambda: _states.as_dict(self._epochs.as_of_now(self, place))

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks this just before it prepares a loader."""
        from headrace._frameworks import in_accelerate

        in_accelerate.install()
        return False

    def _prepare_for_accelerate(self, prepare: Callable[[Any], Any], *_: Any) -> Any:
        from headrace._frameworks.in_accelerate import Mark

        marked = copy.copy(self)
        marked.timeout = Mark.of(self.timeout, functools.partial(remake, None, None))
        return prepare(marked)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a state, with the same batches and draws.

        Raises:
            StateError: If the loader differs from the one that was saved.
        """
        self._epochs.load(self, _states.from_dict(state_dict))

    def explain(self) -> str:
        """Where the batches are made and why, and what image work was fused.

        Before the first pass it makes a few batches to find out, and uses no epoch.
        """
        return _reports.explain(self, self._epochs)

    def stats(self) -> dict[str, Any]:
        """Live figures of the latest pass, under the names of `Iterator.stats`, and `workers`."""
        latest = self._epochs.latest
        return _reports.stats(latest.figures if latest else None)

    def profile(
        self, seconds: float = 2.0, step: Callable[[Any], object] | float | None = None
    ) -> Report:
        """Runs the loader briefly, and says what bounds it. It uses no epoch.

        Args:
            seconds: How long to measure.
            step: The consumer: a function of one batch, such as the training step, or the seconds
                that it takes. Without one, the loader runs flat out.
        """
        consume = step if step is None or callable(step) else lambda _: time.sleep(step)
        return _reports.profile(self, seconds, consume)


def remake(
    earlier: weakref.ref[DataLoader[Any]] | None, seed: int | None, wrapper: Any, plain: Any
) -> DataLoader[Any]:
    """The loader for one of Accelerate's wrappers, in place of the `plain` one that it built.

    Args:
        earlier: The loader that `plain` is a copy of, if it was made to skip batches.
        seed: If given, the draws follow from it and the wrapper's epoch.
    """
    from headrace._frameworks.in_accelerate import Mark

    original = earlier() if earlier else None
    if original is not None and original._epochs.is_resuming:
        return original
    loader: DataLoader[Any] = DataLoader.__new__(DataLoader)
    loader.__dict__.update(vars(plain))
    loader.timeout = Mark.of(plain.timeout, functools.partial(remake, weakref.ref(loader), seed))
    if skipped := getattr(plain.batch_sampler, "skip_batches", 0):
        size = getattr(plain.batch_sampler.batch_sampler, "batch_size", None) or 0
        loader._epochs.history.first_position = skipped * size
    if seed is not None:
        loader._epochs.history.key = lambda: _native.key_of(seed, wrapper.iteration, 0)
    return loader
