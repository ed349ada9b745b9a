"""Checks and times one loader on one job. Runs in a process of its own."""

import importlib
import itertools
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.checks import WrongOutput
from benchmarks.measure import TIMED_BATCHES, WARM_UP_BATCHES, WARM_UP_SECONDS, consume, cpu_seconds
from benchmarks.vision.peers import Loaded


def run(
    job: str, loader: str, workers: int, photos: str, scratch: str, seconds: float
) -> dict[str, float]:
    """Also gives the pixels' mean and deviation, by which the loaders are compared."""
    torch.set_num_threads(1)
    module = importlib.import_module(f"benchmarks.vision.{job}")
    made = getattr(module, f"with_{loader}")(Path(photos), Path(scratch))
    if loader != "headrace":
        options: dict[str, Any] = {"num_workers": workers, "persistent_workers": True}
        made = torch.utils.data.DataLoader(
            Loaded(*made), module.BATCH, True, collate_fn=module.collate, drop_last=True, **options
        )
    batches = itertools.chain.from_iterable(itertools.repeat(made))
    images = ([part.numpy() for part in batch[: len(module.SHAPES)]] for batch in batches)
    moments = []
    for batch in itertools.islice(images, 4):
        if [(part.shape, part.dtype) for part in batch] != [(s, "float32") for s in module.SHAPES]:
            raise WrongOutput(f"got {[(part.shape, part.dtype) for part in batch]}")
        moments += [(part.mean(), part.std()) for part in batch]
    mean, deviation = torch.tensor(moments).mean(0).tolist()
    consume(images, WARM_UP_SECONDS, WARM_UP_BATCHES)
    cpu, started = cpu_seconds(), time.perf_counter()
    rate = consume(images, seconds, TIMED_BATCHES)
    cores_busy = (cpu_seconds() - cpu) / (time.perf_counter() - started)
    return {"rate": rate, "cpu": cores_busy / rate, "mean": mean, "deviation": deviation}
