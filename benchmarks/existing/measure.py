"""Checks and times one DataLoader on one job. Runs in a process of its own."""

import itertools
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.checks import WrongOutput
from benchmarks.existing.jobs import JOBS
from benchmarks.measure import TIMED_BATCHES, WARM_UP_BATCHES, consume, cpu_seconds

_WARM_UP_SECONDS = 1.0


def _check(batch: Any, dataset: Any, size: int) -> None:
    """The draws are each loader's own, so the pixels can only be compared as a whole."""
    torch.manual_seed(0)
    expected = next(iter(torch.utils.data.DataLoader(dataset, size, shuffle=True)))
    (images, labels), (plain, plain_labels) = batch, expected
    if (images.shape, images.dtype) != (plain.shape, plain.dtype):
        raise WrongOutput(f"got {images.dtype}{list(images.shape)}")
    if not torch.equal(labels, plain_labels):
        raise WrongOutput("the samples are not in PyTorch's order")
    for statistic in (torch.mean, torch.std):
        gaps = statistic(images.flatten(1), dim=1) - statistic(plain.flatten(1), dim=1)
        # Strong augmentation alone moves a batch's mean, so the bound is in standard errors.
        if gaps.mean().abs() > 5 * gaps.std() / size**0.5 + 0.01:
            raise WrongOutput("the pixels are not like those of a plain loop")


def run(job: str, photos: str, workers: int | None, seconds: float) -> dict[str, float]:
    """PyTorch's loader with so many `workers`, or with None, headrace's with no options."""
    torch.set_num_threads(1)
    dataset, size = JOBS[job].dataset(Path(photos)), JOBS[job].batch
    options: dict[str, Any] = {"shuffle": True, "drop_last": True}
    if workers is None:
        from headrace.torch import DataLoader
    else:
        DataLoader = torch.utils.data.DataLoader  # type: ignore[misc]
        options |= {"num_workers": workers, "persistent_workers": True}
    torch.manual_seed(0)
    started = time.perf_counter()
    batches = itertools.chain.from_iterable(itertools.repeat(DataLoader(dataset, size, **options)))
    first = next(batches)
    first_batch = time.perf_counter() - started
    _check(first, dataset, size)
    arrays = ([tensor.numpy() for tensor in batch] for batch in batches)
    consume(arrays, _WARM_UP_SECONDS, WARM_UP_BATCHES)
    cpu, started = cpu_seconds(), time.perf_counter()
    rate = consume(arrays, seconds, TIMED_BATCHES)
    cores_busy = (cpu_seconds() - cpu) / (time.perf_counter() - started)
    return {"rate": rate, "cpu": cores_busy / rate, "first_batch": first_batch}
