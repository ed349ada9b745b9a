"""Times short epochs in both DataLoaders, where what it costs to start workers shows."""

from __future__ import annotations

import argparse
import multiprocessing
import time
from statistics import median
from typing import Any

from torch.utils import data

from benchmarks.micro.processes import BATCH, WORKERS, Work
from benchmarks.table import markdown_table


def _epochs(loader: Any, count: int) -> list[float]:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        for _ in loader:
            pass
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    from headrace.torch import DataLoader

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start-method", choices=multiprocessing.get_all_start_methods())
    parser.add_argument("--samples", type=int, default=256, help="of about 1 ms each")
    parser.add_argument("--epochs", type=int, default=9)
    arguments = parser.parse_args()
    multiprocessing.set_start_method(arguments.start_method)
    dataset = data.Subset(Work(20_000, 16), range(arguments.samples))
    rows = []
    for is_persistent in (False, True):
        for name, kind in (("PyTorch", data.DataLoader), ("headrace", DataLoader)):
            options: dict[str, Any] = {"num_workers": WORKERS, "persistent_workers": is_persistent}
            seconds = _epochs(kind(dataset, BATCH, **options), arguments.epochs)
            times = seconds[0], median(seconds[len(seconds) // 2 :]), sum(seconds)
            rows.append([name, str(is_persistent), *(f"{x * 1e3:,.0f}" for x in times)])
    header = "Loader", "`persistent_workers`", "First epoch, ms", "Late epochs, ms", "All, ms"
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
