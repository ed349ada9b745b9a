"""Copies tensors to a CUDA device while the training step runs."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

_PIECE_BYTES = 8 << 20
_THREADS = 4
"""One thread pins about 5 GB a second, which is less than a large machine decodes."""


class Link:
    """A side stream to a device, and the threads that pin memory for it."""

    def __init__(self, device: torch.device) -> None:
        self.stream: Any = torch.cuda.Stream(device)
        self.threads = ThreadPoolExecutor(_THREADS, "headrace-cuda")


class Transfer:
    """The tensors of one batch, on their way."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._copies: list[torch.Tensor] = []
        self._pieces: list[Future[None]] = []

    def add(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor on the device, to be used only after `finish`."""
        stream = self._link.stream
        if tensor.device.type != "cpu":
            return tensor.to(stream.device)
        with torch.cuda.stream(stream):
            if tensor.nbytes < _PIECE_BYTES // 8 or tensor.requires_grad:
                copy = tensor.pin_memory().to(stream.device, non_blocking=True)
            else:
                copy = torch.empty(tensor.shape, dtype=tensor.dtype, device=stream.device)
                sides = (
                    x.reshape(-1).view(torch.uint8).split(_PIECE_BYTES) for x in (tensor, copy)
                )
                for source, target in zip(*sides, strict=True):
                    self._pieces.append(self._link.threads.submit(self._copy, source, target))
        self._copies.append(copy)
        return copy

    def _copy(self, source: torch.Tensor, target: torch.Tensor) -> None:
        # Inference mode may write to tensors made in any mode.
        with torch.cuda.stream(self._link.stream), torch.inference_mode():
            # PyTorch keeps a pinned block from reuse until the copy out of it has finished.
            pinned = torch.empty(len(source), dtype=torch.uint8, pin_memory=True)
            # PyTorch's own copy would start a team of threads on cores that are busy decoding.
            np.copyto(pinned.numpy(), source.numpy())
            target.copy_(pinned, non_blocking=True)

    def finish(self) -> None:
        """Makes the current stream wait for the tensors."""
        for piece in self._pieces:
            piece.result()
        current = torch.cuda.current_stream(self._link.stream.device)
        current.wait_stream(self._link.stream)
        # The memory belongs to the side stream, which must not reuse it while this one reads it.
        for copy in self._copies:
            copy.record_stream(current)
