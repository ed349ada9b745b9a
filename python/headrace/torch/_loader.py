"""The loader and its iterator."""

from __future__ import annotations

import os
import time
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

import torch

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

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __next__(self) -> Any:
        current = self._pass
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
                "have been fetched. Each worker may be giving all of it; see get_worker_info.",
                stacklevel=2,
            )
        return batch

    def stats(self) -> dict[str, Any]:
        return _reports.stats(self._pass.figures)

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

    def __iter__(self) -> Batches:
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
        """Where the latest pass has come to or, after its last batch, the start of the next.

        It is plain JSON, unless a sampler or an iterable dataset adds a `state_dict` of its own.
        """
        return _states.as_dict(self._epochs.place(self))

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
