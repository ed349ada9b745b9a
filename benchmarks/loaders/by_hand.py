"""Each workload written by hand, a batch at a time, for the loaders that schedule Python code.

This is their best form: they pay their own overhead once a batch, not once an element.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import workloads as w
from benchmarks.workloads import Array, Batch, Job

STEPS = 10**9
"""More batches than any run takes."""

_ONE_HOT = np.eye(w.CLASSES, dtype=np.float32)
_SCALE = np.tile(1 / (255 * np.array(w.STD)), w.CROP).astype(np.float32)
_SHIFT = np.tile(np.divide(w.MEAN, w.STD), w.CROP).astype(np.float32)


class Batches(ABC):
    """A picklable sequence of batches, made in two stages.

    `load` gives a few compact arrays, cheap to send between processes, and `finish` expands them.
    """

    def __init__(self, job: Job) -> None:
        self.size = job.batch

    @abstractmethod
    def load(self, step: int) -> tuple[Array, ...]: ...

    def finish(self, parts: Any) -> Batch:
        return tuple(parts)

    def make(self, step: int) -> Batch:
        return self.finish(self.load(step))

    def shuffled(self, step: int, count: int) -> Array:
        epoch, batch = divmod(step, count // self.size)
        return _permutation(epoch, count)[batch * self.size : (batch + 1) * self.size]


@functools.lru_cache(maxsize=2)
def _permutation(epoch: int, count: int) -> Array:
    return np.random.default_rng(epoch).permutation(count)


def normalise(image: Array, out: Array) -> None:
    # Broadcasting along whole rows is much quicker than along three channels.
    rows = out.reshape(w.CROP, -1)
    rows[...] = image.reshape(w.CROP, -1)
    rows *= _SCALE
    rows -= _SHIFT


def to_unit(pixels: Array, out: Array | None = None) -> Array:
    scaled: Array = np.multiply(pixels, np.float32(1 / 255), out=out)
    return scaled


def add_noise_to_each(images: Array, labels: Array) -> tuple[Array, Array]:
    noisy, same = zip(*map(w.add_noise, images, labels), strict=True)
    return np.array(noisy), np.array(same)


class Photos(Batches):
    def __init__(self, job: Job, decoder: str) -> None:
        from benchmarks.loaders.decoders import DECODERS

        super().__init__(job)
        self.decode = DECODERS[decoder].random_crop
        self.paths, labels = job.labelled_photos()
        self.labels = np.array(labels)

    def load(self, step: int) -> tuple[Array, ...]:
        indices = self.shuffled(step, len(self.paths))
        images = np.empty((self.size, w.CROP, w.CROP, 3), np.uint8)
        for index, image in zip(indices, images, strict=True):
            self.decode(self.paths[index], image)
        return images, self.labels[indices]

    def finish(self, parts: Any) -> Batch:
        images, labels = parts
        out = np.empty(images.shape, np.float32)
        for image, row in zip(images, out, strict=True):
            normalise(image, row)
        return out, labels


class Pairs(Batches):
    def __init__(self, job: Job, decoder: str) -> None:
        from benchmarks.loaders.decoders import DECODERS

        super().__init__(job)
        self.decode = DECODERS[decoder].png
        self.low, self.high = job.files("low/*.png"), job.files("high/*.png")

    def load(self, step: int) -> tuple[Array, ...]:
        low, high = (np.empty((self.size, side, side, 3), np.uint8) for side in (w.LOW, w.HIGH))
        for row, index in enumerate(self.shuffled(step, len(self.low))):
            self.decode(self.low[index], low[row])
            self.decode(self.high[index], high[row])
        return low, high

    def finish(self, parts: Any) -> Batch:
        return tuple(map(to_unit, parts))


class Records(Batches):
    def __init__(self, job: Job) -> None:
        from benchmarks import records

        super().__init__(job)
        self.runs = [
            (path, spans)
            for path in job.files("*.tfrecord")
            for spans in records.read_index(path).reshape(-1, self.size, 2)
        ]

    def features(self, step: int) -> Iterator[Any]:
        from benchmarks import records

        for payload in records.read(*self.runs[step % len(self.runs)]):
            yield records.Example.FromString(payload).features.feature


class Floats(Records):
    def load(self, step: int) -> tuple[Array, ...]:
        images = np.empty((self.size, *w.FLOAT_IMAGE), np.float32)
        numbers = np.empty((self.size, w.NUMBERS), np.float32)
        labels = np.empty(self.size, np.int64)
        for row, features in enumerate(self.features(step)):
            images[row] = np.asarray(features["image"].float_list.value).reshape(w.FLOAT_IMAGE)
            numbers[row] = features["numbers"].float_list.value
            labels[row] = features["label"].int64_list.value[0]
        return images, numbers, labels

    def finish(self, parts: Any) -> Batch:
        images, numbers, labels = parts
        return images, (numbers, _ONE_HOT[labels])


class Rows(Records):
    def load(self, step: int) -> tuple[Array, ...]:
        floats, ints = [], []
        for features in self.features(step):
            floats.append([features[name].float_list.value[0] for name in w.FLOAT_COLUMNS])
            ints.append([features[name].int64_list.value[0] for name in w.INT_COLUMNS])
        return np.array(floats, np.float32).T.copy(), np.array(ints, np.int64).T.copy()

    def finish(self, parts: Any) -> Batch:
        floats, ints = parts
        return dict(zip(w.FLOAT_COLUMNS + w.INT_COLUMNS, (*floats, *ints), strict=True))


class InMemory(Batches):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.images, self.labels = job.array("images"), job.array("labels")

    def gather(self, step: int) -> tuple[Array, Array]:
        indices = self.shuffled(step, len(self.labels))
        return self.images.take(indices, axis=0), self.labels[indices]


class Arrays(InMemory):
    def load(self, step: int) -> tuple[Array, ...]:
        images, labels = self.gather(step)
        padded = np.zeros((self.size, 32, 32, 1), np.uint8)
        padded[:, 2:30, 2:30] = images
        return padded, labels

    def finish(self, parts: Any) -> Batch:
        images, labels = parts
        return to_unit(images), _ONE_HOT.take(labels, axis=0)


class Python(InMemory):
    def load(self, step: int) -> tuple[Array, ...]:
        return add_noise_to_each(*self.gather(step))


def batches_for(job: Job, decoder: str = "") -> Batches:
    match job.workload.name:
        case "photos" | "large":
            return Photos(job, decoder)
        case "pairs":
            return Pairs(job, decoder)
        case "floats":
            return Floats(job)
        case "rows":
            return Rows(job)
        case "arrays":
            return Arrays(job)
        case _:
            return Python(job)
