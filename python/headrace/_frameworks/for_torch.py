"""PyTorch."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from torch.utils import data

from headrace import _iterator, _native, _nest
from headrace._errors import PipelineError, StateError, WrongTypeError
from headrace._frameworks import callers, dividing, packed_rows
from headrace._frameworks.cuda import Link, Transfer
from headrace._frameworks.loader import Batches, Loader
from headrace._frameworks.ranks import Place, find_place, name_of, steps_of

if TYPE_CHECKING:
    from headrace._core import Core

_NO_ROWS = object()


def as_tensor(leaf: Any) -> Any:
    """Numbers as a tensor that shares their memory, and arrays of anything else as lists."""
    if not isinstance(leaf, (np.ndarray, np.generic)):
        return leaf
    array = np.asarray(leaf)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if array.dtype.kind in "biufc":
        return torch.from_numpy(array)
    return _nest.map_leaves(as_tensor, array.tolist())


def _map_tensors(change: Any, nest: Any) -> Any:
    return _nest.map_leaves(lambda leaf: change(leaf) if torch.is_tensor(leaf) else leaf, nest)


class _Examples:
    """A loader's `dataset`: its examples before they are batched."""

    def __init__(self, pipeline: Core) -> None:
        self._pipeline = pipeline

    def _found(self) -> Core:
        if (examples := dividing.examples_of(self._pipeline)) is None:
            raise WrongTypeError("to_torch: steps after batch hide how many examples there are")
        return examples

    def __len__(self) -> int:
        return len(self._found())

    def __getitem__(self, index: int) -> Any:
        return self._found()[index]

    def __getitems__(self, indices: list[int]) -> NoReturn:
        raise PipelineError(
            "to_torch: a DataLoader made from this one's dataset would leave out the pipeline's "
            "later steps. Iterate over what to_torch returns."
        )


class _Announcer:
    """Stands in for a sampler, to hear of epochs from Lightning and from loops that call it."""

    def __init__(self, loader: TorchLoader) -> None:
        self.set_epoch = loader._catch_up

    def __len__(self) -> int:
        """Lightning wraps it to pass on the rank, and wants an item for each."""
        return 1 << 30


class TorchLoader(Loader, data.DataLoader[Any], data.IterableDataset[Any]):
    """What `Dataset.to_torch` gives.

    Trainers divide, save and resume it as they would any `DataLoader`, and one can also wrap it.
    Lightning passes the last three arguments when it makes a copy for a rank.
    """

    batch_size = batch_sampler = collate_fn = generator = worker_init_fn = None
    multiprocessing_context = prefetch_factor = None
    drop_last = pin_memory = persistent_workers = False
    timeout = 0

    def __init__(
        self,
        dataset: Core,
        device: Any = None,
        sampler: Any = None,
        shuffle: None = None,
        batch_sampler: None = None,
    ) -> None:
        Loader.__init__(self, dataset)
        # Lightning takes the arguments for its copy from here.
        self.__dict__["dataset"] = dataset
        self.device = torch.device("cpu" if device is None else device)
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise PipelineError(
                f"to_torch: PyTorch finds no CUDA device for {device!r}. Leave out the device."
            )
        self._link: Link | None = None
        self._place: Place | None = None
        """Set if the loader has divided the pipeline, whose elements are then `(rows, mask)`."""
        self._keeps_filler = self._may_skip_steps = self._has_met_schedulers = False
        self._latest_mask: Any = None
        # Copies that last one pass, such as a DataLoader's workers, leave the next epoch here.
        self._copies_epoch = torch.zeros(1, dtype=torch.int64).share_memory_()
        if hasattr(sampler, "num_replicas"):
            self._divide(Place(sampler.rank, sampler.num_replicas))
            self._may_skip_steps = type(sampler).__name__.startswith("Unrepeated")

    def _divide(self, place: Place) -> None:
        if (divided := dividing.divide(self.pipeline, place)) is not None:
            self.pipeline, self._place = divided, place

    @property
    def dataset(self) -> Any:
        return _Examples(self.pipeline)

    @property
    def sampler(self) -> Any:
        return _Announcer(self)

    @property
    def num_workers(self) -> int:
        """The engine's threads."""
        return self.pipeline._plan.options().get("threads") or _native.machine()[0]

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks this just before it prepares a loader."""
        from headrace._frameworks import in_accelerate

        in_accelerate.install()
        return False

    def _prepare_for_accelerate(
        self, prepare: Callable[[Any], Any], device: Any, even_batches: bool
    ) -> Any:
        from headrace._frameworks import in_accelerate

        loader = copy.copy(self)
        loader._divide(in_accelerate.place_for(prepare))
        if loader._place is None:
            return in_accelerate.feed(self, device)
        loader._keeps_filler, loader._current = even_batches, None
        return in_accelerate.feed(loader, device)

    def __len__(self) -> int:
        if callers.accelerate_deals():
            return len(dividing.undivide(self.pipeline, find_place().world_size))
        return len(self.pipeline)

    def __iter__(self) -> Iterator[Any]:
        callers.load_what_lightning_skips()
        if any(name_of(step) == "pack" for step in steps_of(self.pipeline)):
            packed_rows.refuse_for(callers.library_trainer(), self.pipeline)
        worker = data.get_worker_info()
        if worker is not None and worker.id > 0:
            # One worker gives everything, since the engine has threads of its own.
            return iter(())
        if callers.accelerate_deals():
            # Accelerate deals out what it reads, and resumes by reading again in a new process.
            whole = copy.copy(self)
            whole.pipeline = dividing.undivide(self.pipeline, find_place().world_size)
            return self._by_copy(whole)
        if worker is not None:
            return self._by_copy(self)
        self._meet_schedulers()
        batches = Batches(self, ahead=self.device.type == "cuda")
        return (x for x in batches if x is not _NO_ROWS) if self._may_skip_steps else batches

    def _by_copy(self, other: TorchLoader) -> Iterator[Any]:
        if self.device.type != "cpu" and data.get_worker_info():
            raise PipelineError(
                f"to_torch: a DataLoader's worker cannot use {self.device}. Iterate over what "
                "to_torch returns, with no DataLoader around it."
            )
        epoch = max(self.epoch, int(self._copies_epoch[0]))
        other.set_epoch(epoch)
        self._copies_epoch[0] = epoch + 1
        return Batches(other)

    def _meet_schedulers(self) -> None:
        if self._has_met_schedulers or "accelerate.scheduler" not in sys.modules:
            return
        self._has_met_schedulers = True
        if any(name_of(step) == "distribute" for step in steps_of(self.pipeline)):
            from headrace._frameworks import in_accelerate

            in_accelerate.step_schedulers_once()

    def _skip(self, count: int) -> None:
        """Makes the next pass leave out its first batches, unless a loaded state does."""
        if count and not (self._resumed and self._resumed["position"]):
            self._current = None
            self.load_state_dict({**self.state_dict(), "position": count})

    def _send(self, element: Any) -> Any:
        mask = None
        if self._place is not None:
            element, mask = element
            if not (mask.all() or self._keeps_filler):
                # In training every rank must take the step, so one with no rows repeats another's.
                real = int(mask.sum())
                if self._may_skip_steps and not real:
                    return _NO_ROWS, None, mask
                element = self._first_rows(element, max(real, 1), len(mask))
        batch = self._convert(element)
        if self.device.type == "cpu":
            return batch, None, mask
        if self.device.type != "cuda":
            return _map_tensors(lambda tensor: tensor.to(self.device), batch), None, mask
        self._link = self._link or Link(self.device)
        transfer = Transfer(self._link)
        return _map_tensors(transfer.add, batch), transfer, mask

    def _first_rows(self, batch: Any, count: int, rows: int) -> Any:
        return dividing.first_rows(batch, count, rows)

    def _convert(self, element: Any) -> Any:
        return _nest.map_leaves(as_tensor, element)

    def _receive(self, sent: Any) -> Any:
        batch, transfer, self._latest_mask = sent
        if transfer is not None:
            transfer.finish()
        return batch

    def _used(self) -> int | None:
        save = callers.lightning_save()
        return self._current.received - save.held if save and save.held and self._current else None

    def state_dict(self) -> dict[str, Any]:
        if self._copies_epoch[0]:
            raise StateError(
                "to_torch: the DataLoader around it hides how far the pass has come. Iterate over "
                "what to_torch returns, with no DataLoader around it."
            )
        if (save := callers.lightning_save()) and save.is_epoch_over and self._resumed is None:
            return _iterator.Iterator(self.pipeline).state_dict()
        return super().state_dict()

    def _snapshot(self) -> Callable[[], dict[str, Any]]:
        return self.state_dict().copy

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_link": None}
