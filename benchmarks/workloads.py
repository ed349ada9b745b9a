"""What each workload asks of a loader, and the constants that all loaders share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Batch = Any
"""A nest of tuples and dicts of NumPy arrays, laid out as its workload's `work` says."""

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "headrace-benchmarks"

CROP = 224
CROP_AREA = (0.08, 1.0)
CROP_ASPECT = (3 / 4, 4 / 3)
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
SMALLEST_DECODED_CROP = CROP
"""Peers decode a JPEG at 1/2, 1/4 or 1/8 scale while the crop keeps this many pixels a side."""

LOW, HIGH = 64, 256
FLOAT_IMAGE = (192, 336, 3)
NUMBERS = 54
CLASSES = 10
FLOAT_COLUMNS = tuple(f"f{i}" for i in range(13))
INT_COLUMNS = (*(f"c{i}" for i in range(26)), "label")
NOISE = 0.01


@dataclass(frozen=True)
class Workload:
    name: str
    batch: int
    goal: float
    """The ratio to the fastest peer that headrace aims for."""
    work: str
    later_goal: float | None = None
    """The goal after the first epoch, where headrace remembers something between epochs."""


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("photos", 64, 3, "JPEGs, shuffled: random resized crop, flip, normalise", 4),
        Workload("large", 16, 2.5, "the same from 12-megapixel JPEGs", 4),
        Workload("pairs", 128, 4, "64² and 256² PNG pairs to float32, shuffled"),
        Workload("floats", 32, 2, "Examples of 192x336x3 floats, parsed, one-hot", 2),
        Workload("rows", 1024, 5, "Examples of 13 floats and 27 integers, parsed", 5),
        Workload("arrays", 128, 3, "Fashion-MNIST in memory, shuffled: scale, pad, one-hot"),
        Workload("python", 128, 2, "Fashion-MNIST through a Python function with np.random"),
        Workload("tf_ops", 128, 3, "`pairs`, with TensorFlow's own functions left in `map`"),
    )
}


def add_noise(image: Array, label: Any) -> tuple[Array, Any]:
    """The function of the `python` workload. Every loader calls it once an element."""
    scaled = image.astype(np.float32) / 255
    scaled += np.random.uniform(0, NOISE)
    return scaled, label


@dataclass(frozen=True)
class Job:
    """A workload and the folder that holds its inputs."""

    workload: Workload
    folder: Path

    @property
    def batch(self) -> int:
        return self.workload.batch

    def files(self, pattern: str) -> list[str]:
        return sorted(map(str, self.folder.glob(pattern)))

    def labelled_photos(self) -> tuple[list[str], list[int]]:
        paths = self.files("images/*/*.jpg")
        return paths, [int(os.path.basename(os.path.dirname(path))) for path in paths]

    def array(self, name: str) -> Array:
        array: Array = np.load(self.folder / f"{name}.npy")
        return array
