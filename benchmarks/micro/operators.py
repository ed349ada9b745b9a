"""Times each operator beside tf.data's, on scalars and on elements of 1 MB.

    python -m benchmarks.micro.operators [--loader NAME] [--size SIZE] [OPERATOR ...]

Each loader and size runs in a process of its own. Scalars end in a batch of 1,000, so that the
figure is the operator's and not the Python loop's. Large elements go to the loop one by one, and
their last byte is read. tf.data gets parallel calls where it has them, and a prefetch. The figure
is the best rate of several passes, in elements of the input a second.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

LOADERS = ("headrace", "tf.data")
SIZES = {"scalar": 30_000, "1MB": 96}
PASSES = 3
Step = Callable[[Any], Any]


def steps(loader: str, is_large: bool) -> tuple[Any, dict[str, Step]]:
    """The loader's `Dataset`, and a step for each operator. Elements are (number, payload)."""
    if loader == "headrace":
        from headrace import Dataset

        parallel: dict[str, Any] = {}

        def sliding(ds: Any) -> Any:
            return ds.sliding_window(4, 2)
    else:
        import tensorflow as tf

        Dataset = tf.data.Dataset  # type: ignore[misc]
        parallel = {"num_parallel_calls": tf.data.AUTOTUNE}

        def sliding(ds: Any) -> Any:
            return ds.window(4, 2, drop_remainder=True).flat_map(batch_windows)

    def batch_windows(*windows: Any) -> Any:
        return Dataset.zip(windows).batch(4)

    def length(number: Any, _: Any) -> Any:
        return number % 3 if loader == "headrace" else tf.cast(number % 3, tf.int32)

    def copies(*element: Any) -> Any:
        return Dataset.from_tensors(element).repeat(4)

    def is_not_third(number: Any, _: Any) -> Any:
        return number % 3 != 0

    # Batching is cheapest in tf.data when parallel only if there is much to copy.
    copying = parallel if is_large else {}
    return Dataset, {
        "from_tensor_slices": lambda ds: ds,
        "batch": lambda ds: ds.batch(4, **copying),
        "bucket_by_sequence_length": lambda ds: ds.bucket_by_sequence_length(length, [1], [4, 4]),
        "cache": lambda ds: ds.cache(),
        "choose_from_datasets": lambda ds: Dataset.choose_from_datasets(
            [ds, ds], Dataset.range(2).repeat()
        ),
        "concatenate": lambda ds: ds.concatenate(ds),
        "enumerate": lambda ds: ds.enumerate(),
        "filter": lambda ds: ds.filter(is_not_third),
        "flat_map": lambda ds: ds.flat_map(copies),
        "group_by_window": lambda ds: ds.group_by_window(
            lambda number, _: number % 3, lambda _, window: window.batch(4), 4
        ),
        "ignore_errors": lambda ds: ds.ignore_errors(),
        "interleave": lambda ds: ds.interleave(copies, 4, **copying),
        "map": lambda ds: ds.map(lambda number, x: (number, x + 1), **copying),
        "padded_batch": lambda ds: ds.padded_batch(4, ([], [2**20 + 64] if is_large else [])),
        "rebatch": lambda ds: ds.batch(8).rebatch(4),
        "rejection_resample": lambda ds: ds.rejection_resample(length, [0.5, 0.25, 0.25]),
        "repeat": lambda ds: ds.repeat(2),
        "sample_from_datasets": lambda ds: Dataset.sample_from_datasets([ds, ds]),
        "scan": lambda ds: ds.scan(np.int64(0), lambda total, x: (total + x[0], (total, x[1]))),
        "shard": lambda ds: ds.shard(2, 0),
        "shuffle": lambda ds: ds.shuffle(1000),
        "skip": lambda ds: ds.skip(8),
        "sliding_window": sliding,
        "take": lambda ds: ds.take(10**9),
        "take_while": lambda ds: ds.take_while(lambda number, _: number >= 0),
        "unbatch": lambda ds: ds.batch(4).map(lambda *batch: batch).unbatch(),
        "unique": lambda ds: ds.map(lambda number, _: number % 5000).unique(),
        "window": lambda ds: ds.window(4).flat_map(batch_windows),
        "zip": lambda ds: Dataset.zip((ds, ds)),
    }


def last_leaf(element: Any) -> Any:
    return last_leaf(element[-1]) if isinstance(element, tuple) else element


def measure(loader: str, size: str, names: list[str]) -> dict[str, float]:
    count, is_large = SIZES[size], size == "1MB"
    dataset_class, table = steps(loader, is_large)
    payload = np.ones((count, 2**20) if is_large else count, np.uint8)
    source = dataset_class.from_tensor_slices((np.arange(count), payload))
    rates = {}
    for name in names or table:
        dataset = table[name](source)
        dataset = (dataset if is_large else dataset.batch(1000)).prefetch(-1)
        seconds = []
        for _ in range(PASSES):
            start = time.perf_counter()
            for element in dataset.as_numpy_iterator():
                np.ravel(last_leaf(element))[-1]
            seconds.append(time.perf_counter() - start)
        rates[name] = count / min(seconds)
    return rates


def measure_apart(loader: str, size: str, names: list[str]) -> dict[str, float]:
    command = [sys.executable, "-m", __spec__.name, "--loader", loader, "--size", size, *names]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--loader", choices=LOADERS, help="time only this, and print JSON")
    parser.add_argument("--size", choices=SIZES)
    arguments = parser.parse_args()
    if arguments.loader:
        print(
            json.dumps(measure(arguments.loader, arguments.size or "scalar", arguments.operators))
        )
        return
    for size in [arguments.size] if arguments.size else SIZES:
        ours, theirs = (measure_apart(loader, size, arguments.operators) for loader in LOADERS)
        print(f"\n{size:28}{'headrace':>12}{'tf.data':>12}{'ratio':>8}")
        for name, rate in ours.items():
            print(f"{name:28}{rate:12,.0f}{theirs[name]:12,.0f}{rate / theirs[name]:8.1f}")


if __name__ == "__main__":
    main()
