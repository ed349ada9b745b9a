"""PyTorch."""

from __future__ import annotations

import types
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from headrace import _nest
from headrace._errors import PipelineError, StateError
from headrace._frameworks.cuda import Link, Transfer
from headrace._frameworks.loader import Batches, Loader
from headrace._frameworks.ranks import find_place, place_of

if TYPE_CHECKING:
    from headrace._core import Core


def as_tensor(leaf: Any) -> Any:
    """Numbers as a tensor that shares their memory, and arrays of anything else as lists."""
    if not isinstance(leaf, (np.ndarray, np.generic)):
        return leaf
    array = np.asarray(leaf)
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if array.dtype.kind in "biufc":
        return torch.from_numpy(array)
    return _map_items(lambda item: _nest.map_leaves(as_tensor, item), array.tolist())


def _map_items(change: Any, nest: Any) -> Any:
    """`map_leaves` that goes into lists too."""

    def visit(leaf: Any) -> Any:
        return [_map_items(change, x) for x in leaf] if isinstance(leaf, list) else change(leaf)

    return _nest.map_leaves(visit, nest)


def _map_tensors(change: Any, nest: Any) -> Any:
    return _map_items(lambda leaf: change(leaf) if torch.is_tensor(leaf) else leaf, nest)


class TorchLoader(Loader, torch.utils.data.IterableDataset):
    """What `Dataset.to_torch` gives. Lightning and Accelerate save and load its `state_dict`."""

    def __init__(self, dataset: Core, device: Any = None) -> None:
        super().__init__(dataset)
        self.device = torch.device("cpu" if device is None else device)
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise PipelineError(
                f"to_torch: PyTorch finds no CUDA device for {device!r}. Leave out the device."
            )
        self._link: Link | None = None
        # A DataLoader's workers are copies that last one pass, so they leave the next epoch here.
        self._workers_epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        if worker is not None:
            # One worker gives everything, since the engine has threads of its own.
            return self._in_worker() if worker.id == 0 else iter(())
        if (place := find_place()).world_size > 1 and place_of(self.dataset) is None:
            warnings.warn(
                f"to_torch: each of the {place.world_size} ranks reads the whole dataset. Call "
                "distribute() after batch, or distribute(0, 1) if that is what you want.",
                stacklevel=2,
            )
        return Batches(self, ahead=self.device.type == "cuda")

    @property
    def sampler(self) -> Any:
        """Where Lightning, and loops written for `DistributedSampler`, announce the epoch."""
        return types.SimpleNamespace(set_epoch=self._catch_up)

    def _in_worker(self) -> Iterator[Any]:
        if self.device.type != "cpu":
            raise PipelineError(
                f"to_torch: a DataLoader's worker cannot use {self.device}. Iterate over what "
                "to_torch returns, with no DataLoader around it."
            )
        self.set_epoch(max(self.epoch, int(self._workers_epoch)))
        self._workers_epoch.fill_(self.epoch + 1)
        return Batches(self)

    def _send(self, element: Any) -> Any:
        batch = _nest.map_leaves(as_tensor, element)
        if self.device.type == "cpu":
            return batch
        if self.device.type != "cuda":
            return _map_tensors(lambda tensor: tensor.to(self.device), batch)
        self._link = self._link or Link(self.device)
        transfer = Transfer(self._link)
        return _map_tensors(transfer.add, batch), transfer

    def _receive(self, sent: Any) -> Any:
        if self.device.type != "cuda":
            return sent
        batch, transfer = sent
        transfer.finish()
        return batch

    def state_dict(self) -> dict[str, Any]:
        if int(self._workers_epoch):
            raise StateError(
                "to_torch: a DataLoader's workers hide how far the pass has come. Iterate over "
                "what to_torch returns, with no DataLoader around it."
            )
        return super().state_dict()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_link": None}
