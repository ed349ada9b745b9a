"""Times the framework adapters: `python -m benchmarks.micro.adapters photos|lenet|two_heads NAME`.

`photos` sets an adapter against the plain iterator. The others train an example's model from
headrace and from the peer that is named. The two sides alternate in one process.
"""

from __future__ import annotations

import argparse
import importlib
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr
from benchmarks import inputs
from benchmarks.loaders import with_headrace
from benchmarks.workloads import CORES

Run = Callable[[], object]


def photos(adapter: str, folder: Path | None) -> tuple[Run, Run]:
    dataset = with_headrace.photos(inputs.prepare("photos", folder)).repeat().take(12)

    def reading(batches: Callable[[], Iterable[Any]]) -> Run:
        return lambda: [np.asarray(images)[-1, -1, -1] + 0 for images, _ in batches()]

    if adapter.startswith("keras-"):
        backend = os.environ["KERAS_BACKEND"] = adapter.removeprefix("keras-")
        import keras

        # What Keras does with a batch is included, since a model is the only way to read one.
        model = keras.Sequential([keras.layers.Lambda(lambda x: x[:, -1, -1] + 0)])
        model.compile(jit_compile=backend == "jax")
        data = dataset.to_keras()
        return lambda: model.predict(data, verbose=0), reading(lambda: dataset)
    converted = getattr(dataset, f"to_{adapter}")()
    return reading(lambda: converted), reading(lambda: dataset)


class _Batches:
    """Whole batches by number, which is how a DataLoader is quickest."""

    def __init__(self, count: int, load: Callable[[int], Any]) -> None:
        self.count, self.load = count, load

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, step: int) -> Any:
        return self.load(step)


def _data_loader(peer: str, count: int, load: Callable[[int], Any]) -> Any:
    from torch.utils.data import DataLoader

    workers = CORES if peer == "torch-workers" else 0
    return DataLoader(
        _Batches(count, load), batch_size=None, num_workers=workers, persistent_workers=workers > 0
    )


def lenet(peer: str, steps: int = 150) -> tuple[Run, Run]:
    example = importlib.import_module("examples.lenet")
    images, labels = (x[: steps * example.BATCH] for x in hr.datasets.fashion_mnist()[0])
    border = ((0, 0), (2, 2), (2, 2))
    ours = hr.Dataset.from_tensor_slices((images, labels)).map(example.prepare)
    ours = ours.shuffle(seed=1).batch(example.BATCH)
    if peer == "tf":
        import tensorflow as tf

        def gather(rows: Any) -> Any:
            scaled = tf.cast(tf.gather(images, rows), tf.float32) / 255
            return tf.pad(scaled, border)[..., None], tf.one_hot(tf.gather(labels, rows), 10)

        theirs = tf.data.Dataset.range(len(images)).shuffle(len(images)).batch(example.BATCH)
        theirs = theirs.map(gather, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    else:
        order = np.random.default_rng(0).permutation(len(images)).reshape(steps, -1)

        def load(step: int) -> Any:
            scaled = images[order[step]].astype(np.float32) / 255
            one_hot = np.eye(10, dtype=np.float32)[labels[order[step]]]
            return np.pad(scaled, border)[..., None], one_hot

        theirs = _data_loader(peer, steps, load)
        next(iter(theirs))  # Its workers fork before JAX starts.
    weights = example.initialize(example.jax.random.key(0), (1, 32, 32, 1))[1]

    def train(batches: Iterable[Any]) -> None:
        state = example.start_adam(weights)
        for step, batch in enumerate(batches):
            state, loss = example.train_step(step, state, *map(np.asarray, batch))
            loss.block_until_ready()

    return lambda: train(ours), lambda: train(theirs)


def two_heads(peer: str, folder: Path, steps: int = 8, size: int = 32) -> tuple[Run, Run]:
    """The peer reads the raw files, and so has no Examples to parse and no checksums to check."""
    example = importlib.import_module("examples.two_heads")
    example.write_records(example.make_up_samples(folder, steps * size), folder / "all.tfrecord")
    ours = hr.TFRecordDataset(folder / "all.tfrecord").map(example.parse).shuffle().batch(size)
    count = steps * size
    numbers = np.stack([np.loadtxt(folder / f"{i}.csv", "f4", delimiter=",") for i in range(count)])
    labels = np.eye(example.CLASSES, dtype=np.float32)[np.arange(count) % example.CLASSES]
    order = np.random.default_rng(0).permutation(count).reshape(steps, size)

    def load(step: int) -> Any:
        rows, images = order[step], np.empty((size, *example.SHAPE), np.float32)
        for image, row in zip(images, rows, strict=True):
            with open(folder / f"{row}.raw", "rb", buffering=0) as file:
                file.readinto(image)
        return images, (numbers[rows], labels[rows])

    theirs = _data_loader(peer, steps, load)
    next(iter(theirs))
    model = example.make_model()

    def fit(data: Any) -> Run:
        return lambda: model.fit(data, epochs=2, shuffle=False, verbose=0)

    return fit(ours.to_keras()), fit(theirs)


def compare(ours: Run, theirs: Run, rounds: int) -> None:
    """CPU time is this process's alone, and so leaves out a DataLoader's workers."""

    def timed(run: Run) -> Any:
        start = np.array([time.perf_counter(), time.process_time()])
        run()
        return np.array([time.perf_counter(), time.process_time()]) - start

    seconds = np.array([(timed(ours), timed(theirs)) for _ in range(1 + rounds)][1:])
    for clock, (mine, others) in zip(("wall", "CPU"), seconds.T, strict=True):
        ratios = others / mine
        print(
            f"{clock}: {np.median(mine):.3f} s against {np.median(others):.3f} s; relative speed "
            f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["photos", "lenet", "two_heads"])
    parser.add_argument(
        "name",
        help="for photos: torch, jax, tf or keras-BACKEND; otherwise torch, torch-workers or, for "
        "lenet, tf",
    )
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.work == "photos":
            sides = photos(arguments.name, arguments.photos)
        elif arguments.work == "lenet":
            sides = lenet(arguments.name)
        else:
            sides = two_heads(arguments.name, Path(folder))
        compare(*sides, arguments.rounds)


if __name__ == "__main__":
    main()
