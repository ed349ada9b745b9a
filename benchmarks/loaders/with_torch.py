"""PyTorch's DataLoader. Workers send compact batches, which the consumer's process expands."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader

from benchmarks.loaders.by_hand import STEPS, Batches, batches_for
from benchmarks.workloads import Array, Batch, Job


class WholeBatches:
    def __init__(self, source: Batches) -> None:
        self.source = source

    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, step: int) -> tuple[Array, ...]:
        return self.source.load(step)


def batches(job: Job, workers: int, decoder: str = "") -> Iterator[Batch]:
    source = batches_for(job, decoder)
    dataset: Any = WholeBatches(source)
    for tensors in DataLoader(dataset, batch_size=None, num_workers=workers):
        yield source.finish([tensor.numpy() for tensor in tensors])
