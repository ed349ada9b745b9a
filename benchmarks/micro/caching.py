"""Times `cache`, `save` and `load`: `python -m benchmarks.micro.caching headrace|tf.data`."""

from __future__ import annotations

import argparse
import itertools
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SCALARS, SCALAR_BATCH = 200_000, 1000
MEGABYTES = 200


def drain(dataset: Any) -> None:
    for _ in dataset:
        pass


def best_time(prepare: Callable[[], Callable[[], Any]], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        work = prepare()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(
    kind: Any, source: Any, batch: int | None, folder: Path, rounds: int
) -> dict[str, float]:
    """Seconds for each job. Both libraries run the same calls."""
    names = (str(folder / f"new{number}") for number in itertools.count())

    def new_path() -> str:
        for old in folder.glob("new*"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        return next(names)

    def reading(dataset: Any) -> Callable[[], None]:
        read = (dataset.batch(batch) if batch else dataset).prefetch(-1)
        return lambda: drain(read)

    def rereading(dataset: Any) -> Callable[[], None]:
        read = reading(dataset)
        read()
        return read

    def saving(path: str) -> Callable[[], None]:
        return lambda: source.save(path)

    source.save(str(folder / "saved"))
    jobs: dict[str, Callable[[], Callable[[], Any]]] = {
        "cache(), first pass": lambda: reading(source.cache()),
        "cache(), later pass": lambda: rereading(source.cache()),
        "cache(path), first pass": lambda: reading(source.cache(new_path())),
        "cache(path), later pass": lambda: rereading(source.cache(new_path())),
        "save": lambda: saving(new_path()),
        "load": lambda: reading(kind.load(str(folder / "saved"))),
    }
    return {name: best_time(job, rounds) for name, job in jobs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=["headrace", "tf.data"])
    parser.add_argument("--elements", choices=["scalars", "1MB"], action="append")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.loader == "headrace":
        import headrace

        kind: Any = headrace.Dataset
    else:
        import tensorflow as tf

        kind = tf.data.Dataset
    for elements in arguments.elements or ["scalars", "1MB"]:
        if elements == "scalars":
            source, count, batch = kind.range(SCALARS), SCALARS, SCALAR_BATCH
        else:
            # Random floats, which have no smaller form.
            rows = np.random.default_rng(0).random((MEGABYTES, 1 << 18), np.float32)
            source, count, batch = kind.from_tensor_slices(rows), MEGABYTES, None
        with tempfile.TemporaryDirectory() as folder:
            for job, seconds in measure(
                kind, source, batch, Path(folder), arguments.rounds
            ).items():
                print(
                    f"{arguments.loader:9}{elements:9}{job:25}{count / seconds:14,.0f} elements/s"
                )


if __name__ == "__main__":
    main()
