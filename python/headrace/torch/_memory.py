"""How a batch reaches the consumer without a copy.

A loader and its workers share one sparse file with no name, which the size of `/dev/shm` does not
limit. Each batch under way has a slab of it. The consumer's tensors are views of that slab, which
is used again once the last of them is freed, since fresh pages cost more than filling them does.
"""

from __future__ import annotations

import collections
import io
import multiprocessing.reduction
import os
import pickle
import weakref
from typing import Any

import numpy as np
import torch

from headrace import _native
from headrace._pickling import received_classes
from headrace._processes import memory_file, pickle_results

_SLAB_BYTES = 1 << 36
_ALIGNMENT = 64
SMALL_BYTES = 16 << 10
"""Smaller arrays are copied, so that labels which the consumer keeps hold on to no slab."""
_COMPRESSED = (torch.sparse_csr, torch.sparse_bsr, torch.sparse_csc, torch.sparse_bsc)
_MOST_LENT = 4096
"""A process may have only so many mappings. A consumer that keeps more batches gets copies."""


class Slabs:
    """The shared file, as one process sees it."""

    def __init__(self, file: int) -> None:
        self.file = file
        self._maps: dict[int, Any] = {}
        weakref.finalize(self, os.close, file).atexit = False

    def view(self, slab: int, length: int) -> np.ndarray:
        """The first bytes of a slab."""
        found: Any = self._maps.get(slab)
        if found is None or len(memoryview(found)) < length:
            room = max(1 << length.bit_length(), 1 << 20)
            found = self._maps[slab] = _native.FileMap(self.file, slab * _SLAB_BYTES, room)
        return np.frombuffer(found, np.uint8, length)

    def populate(self, slab: int, length: int) -> None:
        self._maps[slab].populate(length)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (multiprocessing.reduction.DupFd(self.file),)


def _received(file: Any) -> Slabs:
    return Slabs(file.detach())


class SlabPool(Slabs):
    """The consumer's side, which knows the slabs that are free.

    Attributes:
        keep: How many free slabs keep their memory.
    """

    def __init__(self) -> None:
        super().__init__(memory_file())
        self.keep, self._count, self._pid = 0, 0, os.getpid()
        self._warm: collections.deque[int] = collections.deque()
        self._cold: collections.deque[int] = collections.deque()
        self._lent: dict[int, weakref.ref[Any]] = {}

    def take(self) -> int:
        if free := self._warm or self._cold:
            return free.pop()
        self._count += 1
        os.ftruncate(self.file, self._count * _SLAB_BYTES)
        return self._count - 1

    def give_back(self, slab: int) -> None:
        self._lent.pop(slab, None)
        if len(self._warm) < self.keep:
            self._warm.append(slab)
        else:
            self._discard(slab)
            self._cold.append(slab)

    def lend(self, slab: int, length: int) -> memoryview:
        """A slab's bytes. It is given back when no view of them is left."""
        lease = self.view(slab, length)
        if len(self._lent) >= _MOST_LENT:
            lease = lease.copy()
            self.give_back(slab)
            return lease.data
        pool = weakref.ref(self)

        def on_free(_: Any) -> None:
            if alive := pool():
                alive.give_back(slab)

        self._lent[slab] = weakref.ref(lease, on_free)
        return lease.data

    def _discard(self, slab: int) -> None:
        # A forked child that frees its copy of a batch must leave the parent's alone.
        if self._pid == os.getpid() and (found := self._maps.pop(slab, None)):
            found.discard()

    def __del__(self) -> None:
        # One batch that outlives the loader keeps the whole file.
        for slab in getattr(self, "_warm", ()):
            self._discard(slab)


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Packer:
    """Writes one batch into a slab. Without slabs, as on Windows, it goes in the message."""

    def __init__(self, slabs: Slabs | None, slab: int, populated: dict[int, int]) -> None:
        self._slabs, self._slab, self._populated = slabs, slab, populated
        self._used = 0
        self._offsets: dict[int, int] = {}
        self._alive: list[np.ndarray] = []

    def allocate(self, length: int) -> np.ndarray:
        """Bytes that the consumer will get without a copy."""
        if self._slabs is None or length < SMALL_BYTES:
            return np.empty(length, np.uint8)
        return self._extend(self._slabs, length)

    def _extend(self, slabs: Slabs, length: int) -> np.ndarray:
        start = -(-self._used // _ALIGNMENT) * _ALIGNMENT
        self._used = start + length
        if self._used >= _SLAB_BYTES // 2:
            raise MemoryError(f"a batch of {self._used:,} bytes is too large to hand over")
        room = slabs.view(self._slab, self._used)[start:]
        if self._used > self._populated.get(self._slab, 0) and length >= SMALL_BYTES:
            self._populated[self._slab] = self._used
            slabs.populate(self._slab, self._used)
        self._offsets[_address(room)] = start
        self._alive.append(room)
        return room

    def pack(self, value: Any) -> bytes:
        """A message from which `unpack` makes `value`. It is short, so sending never blocks."""
        spans: list[tuple[int, int]] = []

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            data = np.frombuffer(buffer.raw(), np.uint8)
            if self._slabs is None or len(data) < SMALL_BYTES:
                return True
            if _address(data) not in self._offsets:
                data, source = self._extend(self._slabs, len(data)), data
                np.copyto(data, source)
            spans.append((self._offsets[_address(data)], len(data)))
            return False

        file = io.BytesIO()
        _Pickler(file, 5, buffer_callback=is_in_band).dump(value)
        if self._slabs is None:
            return file.getvalue()
        middle = file.tell()
        pickle.dump(spans, file)
        self._extend(self._slabs, file.tell()).data[:] = file.getbuffer()
        start = self._used - file.tell()
        return np.array([start, start + middle, self._used], np.int64).tobytes()


def unpack(message: bytes, pool: SlabPool | None, slab: int) -> tuple[Any, int]:
    """What a `Packer` was given, and its size. It takes charge of the slab."""
    if pool is None:
        return pickle.loads(message), len(message)
    start, middle, end = np.frombuffer(message, np.int64).tolist()
    data = pool.lend(slab, end)
    buffers = [data[at : at + length] for at, length in pickle.loads(data[middle:])]
    return pickle.loads(data[start:middle], buffers=buffers), end


class _Pickler(pickle.Pickler):
    """Gives tensors' memory as buffers. PyTorch's own pickling copies it, or moves it to shm."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            # A fresh interpreter has copies of the program's classes, which it cannot import.
            is_copy = isinstance(value, type) and value in received_classes
            return (pickle.loads, (pickle_results(value),)) if is_copy else NotImplemented
        kind = type(value)
        if value.requires_grad and not value.is_leaf:
            raise RuntimeError(
                "a batch holds a non-leaf tensor which requires_grad, and gradients cannot flow "
                "back into a worker process. Call detach() on it."
            )
        if value.is_cuda:
            return torch.multiprocessing.reductions.reduce_tensor(value)
        if value.layout is torch.sparse_coo and not value.requires_grad:
            parts = value._indices(), value._values(), (*value.shape,), value.is_coalesced()
            return _sparse, parts
        if value.layout in _COMPRESSED and not value.requires_grad:
            by_rows = value.layout in _COMPRESSED[:2]
            outer = value.crow_indices() if by_rows else value.ccol_indices()
            inner = value.col_indices() if by_rows else value.row_indices()
            layout = _COMPRESSED.index(value.layout)
            return _compressed, (outer, inner, value.values(), (*value.shape,), layout)
        is_dense = value.layout is torch.strided and not (value.is_nested or value.is_quantized)
        is_ordinary = (
            kind.__reduce_ex__ is torch.Tensor.__reduce_ex__
            and kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        )
        if not (is_dense and is_ordinary and value.is_cpu and value.numel()) or value.requires_grad:
            return NotImplemented
        if kind is not torch.Tensor or vars(value):
            return _as_subclass, (value.as_subclass(torch.Tensor), kind, vars(value))
        if value.is_conj() or value.is_neg():
            value = value.resolve_conj().resolve_neg()
        if not value.is_contiguous():
            # This keeps an order such as channels last, and closes any gaps.
            value = value.clone()
        data = value.as_strided((value.numel(),), (1,)).view(torch.uint8).numpy()
        return _tensor, (pickle.PickleBuffer(data), value.dtype, (*value.shape,), value.stride())


def _tensor(data: Any, dtype: torch.dtype, shape: Any, strides: Any) -> torch.Tensor:
    return torch.frombuffer(data, dtype=dtype).as_strided_(shape, strides)


def _as_subclass(tensor: torch.Tensor, kind: type, fields: dict[str, Any]) -> torch.Tensor:
    tensor = tensor.as_subclass(kind)
    vars(tensor).update(fields)
    return tensor


# PyTorch's own unpickling keeps each sparse tensor in a list that only `torch.load` empties.


def _sparse(indices: Any, values: Any, shape: Any, is_coalesced: bool) -> torch.Tensor:
    return torch.sparse_coo_tensor(
        indices, values, shape, is_coalesced=is_coalesced, check_invariants=False
    )


def _compressed(outer: Any, inner: Any, values: Any, shape: Any, layout: int) -> torch.Tensor:
    return torch.sparse_compressed_tensor(
        outer, inner, values, shape, layout=_COMPRESSED[layout], check_invariants=False
    )
