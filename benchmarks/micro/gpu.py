"""Feeds `photos` to a CUDA device: `python -m benchmarks.micro.gpu LOADER --photos DIR`.

LOADER is `headrace`, `torch` or `none`, which repeats one batch that is on the device already.
Each is timed with nothing to do on the device, and then training ResNets in bfloat16.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision

from benchmarks import inputs
from benchmarks import workloads as w


def from_headrace(job: w.Job) -> Iterator[Any]:
    from benchmarks.loaders.with_headrace import photos

    return iter(photos(job).repeat().to_torch("cuda"))


def from_torch(job: w.Job) -> Iterator[Any]:
    """An expert's form: workers give whole batches of bytes, which the device normalises."""
    from benchmarks.loaders.by_hand import batches_for
    from benchmarks.loaders.with_torch import WholeBatches

    dataset: Any = WholeBatches(batches_for(job, "torchvision"))
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=w.CORES, pin_memory=True)
    mean, std = (255 * torch.tensor(values, device="cuda") for values in (w.MEAN, w.STD))
    for images, labels in loader:
        yield (images.cuda(non_blocking=True) - mean) / std, labels.cuda(non_blocking=True)


def from_nowhere(job: w.Job) -> Iterator[Any]:
    images = torch.randn(job.batch, w.CROP, w.CROP, 3, device="cuda")
    return itertools.repeat((images, torch.arange(job.batch, device="cuda")))


def training_step(name: str) -> Callable[[Any, Any], None]:
    model = torchvision.models.get_model(name).to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, fused=True)

    def step(images: Any, labels: Any) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images.permute(0, 3, 1, 2)), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()

    return step


def rate(batches: Iterator[Any], step: Callable[[Any, Any], object], seconds: float) -> float:
    torch.cuda.synchronize()
    started, count = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        images, labels = next(batches)
        step(images, labels)
        count += len(labels)
    torch.cuda.synchronize()
    return count / (time.perf_counter() - started)


def main() -> None:
    loaders = {"headrace": from_headrace, "torch": from_torch, "none": from_nowhere}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=list(loaders))
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--batch", type=int, default=256)
    args = parser.parse_args()
    workload = w.Workload("photos", args.batch, 0, "")
    batches = loaders[args.loader](w.Job(workload, inputs.prepare("photos", args.photos).folder))
    for model in ("no model", "resnet18", "resnet50"):
        step = (lambda images, _: images.sum()) if model == "no model" else training_step(model)
        # The first step is slow, and what was read ahead meanwhile has to be used up.
        step(*next(batches))
        rate(batches, step, 2)
        rates = sorted(rate(batches, step, 2) for _ in range(3))
        print(f"{args.loader:9}{model:9}", *(f"{each:8,.0f}" for each in rates), flush=True)


if __name__ == "__main__":
    main()
