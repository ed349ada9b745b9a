"""Times a pure-Python function in two workers: `python -m benchmarks.micro.processes LOADER`."""

from __future__ import annotations

import argparse
import time
from typing import Any

import numpy as np
import psutil

WORKERS, BATCH, ELEMENTS = 2, 32, 2048


class Work:
    """Each element holds the GIL for `steps` turns of a loop, and is an array of `size` floats."""

    def __init__(self, steps: int, size: int) -> None:
        self.steps, self.size = steps, size

    def __len__(self) -> int:
        return ELEMENTS

    def __getitem__(self, index: int) -> Any:
        total = index
        for step in range(self.steps):
            total = (total * 31 + step) % 1009
        return np.full(self.size, total, np.float32)


def cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=["headrace", "headrace-asked", "torch"])
    parser.add_argument("--steps", type=int, default=20_000, help="about 1 ms by default")
    parser.add_argument("--size", type=int, default=16, help="floats in an element")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    work = Work(arguments.steps, arguments.size)
    if arguments.loader != "torch":
        import headrace as hr

        processes = WORKERS if arguments.loader == "headrace-asked" else None
        loader: Any = hr.Dataset.from_source(work, processes=processes).batch(BATCH)
    else:
        from torch.utils.data import DataLoader

        loader = DataLoader(work, BATCH, num_workers=WORKERS, persistent_workers=True)
    start = time.process_time()
    for index in range(100):
        work[index]
    call = (time.process_time() - start) / 100
    rates = []
    for _ in range(arguments.epochs):
        start, cpu = time.perf_counter(), cpu_seconds()
        count = sum(len(batch) for batch in loader)
        rates.append(count / (time.perf_counter() - start))
    cpu = (cpu_seconds() - cpu) / count
    print(
        f"{arguments.loader}: {call * 1e3:.2f} ms a call; first epoch {rates[0]:,.0f} elements/s, "
        f"best later epoch {max(rates[1:]):,.0f}; {cpu * 1e3:.2f} ms of CPU an element in the last"
    )


if __name__ == "__main__":
    main()
