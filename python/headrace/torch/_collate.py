"""`default_collate`, with arrays stacked straight into the memory that they will be read from."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset, TensorDataset, default_collate
from torch.utils.data._utils import collate as theirs
from torch.utils.data._utils import worker

from headrace import _fusion
from headrace.torch._memory import SMALL_BYTES

Allocate = Callable[[int], np.ndarray]
_shape_and_dtype = operator.attrgetter("shape", "dtype")
_NUMBERS = frozenset(map(np.dtype, "?bBhiqlefdFD"))
_SCALARS = {int: np.int64, float: np.float64} | {
    kind: kind for kind in (np.int32, np.int64, np.float32, np.float64)
}


def _stack_privately(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    """PyTorch's stacking, which would use `/dev/shm` if it knew that it is in a worker."""
    info, worker._worker_info = worker._worker_info, None
    try:
        return theirs.collate_tensor_fn(batch, collate_fn_map=collate_fn_map)
    finally:
        worker._worker_info = info


def keep_out_of_shm() -> None:
    """For a worker, where the user's `collate_fn` may call `default_collate`."""
    if theirs.default_collate_fn_map[torch.Tensor] is theirs.collate_tensor_fn:
        theirs.default_collate_fn_map[torch.Tensor] = _stack_privately


def _stacks_as_usual() -> bool:
    rules = theirs.default_collate_fn_map
    return (
        rules.get(torch.Tensor) in (theirs.collate_tensor_fn, _stack_privately)
        and rules.get(np.ndarray) is theirs.collate_numpy_array_fn
    )


def _is_plain(tensor: Any) -> bool:
    return (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.requires_grad or tensor.is_nested or tensor.is_quantized)
    )


class Collator:
    """Makes a batch of samples, as `collate_fn` would."""

    def __init__(self, collate_fn: Callable[[Any], Any]) -> None:
        self._collate_fn = collate_fn
        self.is_default = collate_fn is default_collate and _stacks_as_usual()
        rules = theirs.default_collate_fn_map.items()
        is_stock = all(
            getattr(rule, "__module__", None) in (theirs.__name__, __name__) for _, rule in rules
        )
        self._quick = {tuple, dict, *_SCALARS} if is_stock else set()
        self.allocate: Allocate | None = None
        """Set in a worker, where samples may also hold the stand-ins of `_fusion`."""

    def __call__(self, samples: Any) -> Any:
        if not self.is_default:
            return self._collate_fn(_fusion.realize(samples) if self.allocate else samples)
        return self._collate(samples)

    def _collate(self, batch: Sequence[Any]) -> Any:
        """Takes the commonest kinds of sample itself, since PyTorch finds each rule by a search."""
        kind = type(batch[0])
        if kind is torch.Tensor:
            return self._tensors(batch)
        if kind is np.ndarray:
            return self._arrays(batch)
        if kind in self._quick and len(set(map(type, batch))) == 1:
            if kind is dict:
                return {key: self._collate([row[key] for row in batch]) for key in batch[0]}
            if kind is not tuple:
                numbers = np.array(batch)
                if numbers.dtype == _SCALARS[kind] and not torch._C._len_torch_function_stack():
                    return torch.from_numpy(numbers)
            elif len(set(map(len, batch))) == 1:
                return list(map(self._collate, zip(*batch, strict=False)))
        return theirs.collate(batch, collate_fn_map=self._rules())

    def _rules(self) -> dict[Any, Any]:
        ours = {torch.Tensor: self._tensors, np.ndarray: self._arrays}
        return theirs.default_collate_fn_map | ours

    def _tensors(self, batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
        first, usual = batch[0], theirs.default_collate_fn_map[torch.Tensor]
        if self.allocate is None and _is_plain(first):
            # A worker's batch is contiguous, and where one was made must not show.
            return torch.stack(batch).contiguous()
        if self.allocate is None:
            return usual(batch, collate_fn_map=collate_fn_map)
        batch, is_deferred = list(map(_fusion.unwrap, batch)), _fusion.is_deferred
        first = batch[0]
        if (
            (is_deferred(first) or _is_plain(first))
            and (length := len(batch) * math.prod(first.shape) * first.dtype.itemsize)
            >= SMALL_BYTES
            and all(is_deferred(x) or _is_plain(x) for x in batch)
            and len(set(map(_shape_and_dtype, batch))) == 1
        ):
            memory = self.allocate(length)
            out = torch.from_numpy(memory).view(first.dtype).view(len(batch), *first.shape)
            if not any(map(is_deferred, batch)):
                return torch.stack(batch, out=out)
            for row, (leaf, room) in enumerate(zip(batch, memory.reshape(len(batch), -1))):  # noqa: B905
                if is_deferred(leaf):
                    _fusion.write(leaf, room)
                else:
                    out[row] = leaf
            return out
        stacked = usual(_fusion.realize(batch), collate_fn_map=collate_fn_map)
        return stacked.contiguous() if _is_plain(stacked) else stacked

    def _arrays(self, batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
        if self.allocate and type(batch[0]) is not np.ndarray:
            batch = _fusion.realize(list(batch))
        first = batch[0]
        if (
            first.dtype not in _NUMBERS
            or not set(map(type, batch)) <= {np.ndarray, np.memmap}
            or len(set(map(_shape_and_dtype, batch))) > 1
        ):
            return theirs.collate_numpy_array_fn(batch, collate_fn_map=self._rules())
        shape = (len(batch), *first.shape)
        if self.allocate and first.size:
            out = self.allocate(len(batch) * first.nbytes).view(first.dtype).reshape(shape)
        else:
            out = np.empty(shape, first.dtype)
        out[...] = batch
        return torch.from_numpy(out)


def unwrap_subsets(dataset: Any) -> tuple[Any, list[Sequence[Any]]]:
    """The dataset within any `Subset`s, and their indices from the outside in."""
    selections = []
    while type(dataset) is Subset:
        selections.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, selections


def is_table(dataset: Any) -> bool:
    """Whether the dataset is only tensors, whose rows `gather` takes all at once."""
    tensors = dataset.tensors if type(dataset) is TensorDataset else [dataset]
    return all(_is_plain(tensor) and tensor.ndim for tensor in tensors)


def gather(dataset: Any, indices: Any) -> Any | None:
    """The batch of a table. `None` if the indices are not simply numbers of its rows."""
    if set(map(type, indices)) - {int, np.int64}:
        return None
    rows = torch.from_numpy(np.array(indices, np.int64))
    try:
        if type(dataset) is TensorDataset:
            return [tensor.index_select(0, rows).contiguous() for tensor in dataset.tensors]
        return dataset.index_select(0, rows).contiguous()
    except (IndexError, RuntimeError):
        return None
