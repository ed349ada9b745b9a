"""Compares a loader's batch with the inputs, so that no loader is timed doing less work."""

import zlib
from collections.abc import Callable, Iterable

import numpy as np

from benchmarks import workloads as w
from benchmarks.workloads import Array, Batch, Job


class WrongOutput(Exception):
    """A loader's batch is not what the workload asks for."""


def check(job: Job, batch: Batch) -> None:
    """Raises `WrongOutput` unless `batch` is a right first batch for the job."""
    _CHECKS[job.workload.name](job, batch)


def fingerprint(array: Array) -> int:
    return zlib.crc32(array.tobytes())


def colour_cells(pixels: Array) -> Array:
    """Each RGB pixel's cell in a 16x16x16 grid of colours."""
    cells: Array = (pixels.reshape(-1, 3) >> 4) @ np.array([256, 16, 1])
    return cells


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise WrongOutput(fault)


def _require_array(array: Array, dtype: str, *shape: int) -> None:
    _require(
        array.dtype == dtype and array.shape == shape,
        f"expected {dtype}{list(shape)}, got {array.dtype}{list(array.shape)}",
    )


def _require_labels(labels: Array, count: int) -> None:
    _require(labels.dtype.kind in "iu" and labels.shape == (count,), "expected one integer a label")


def _to_bytes(image: Array) -> Array:
    """Undoes the scaling to 0..1."""
    scaled = image * 255
    rounded = scaled.round().clip(0, 255)
    _require(np.abs(scaled - rounded).max() < 0.01, "pixels are not bytes scaled to 0..1")
    return rounded.astype(np.uint8)


def _from_one_hot(labels: Array, count: int) -> Array:
    _require_array(labels, "float32", count, w.CLASSES)
    classes: Array = labels.argmax(axis=1)
    _require(np.array_equal(labels, np.eye(w.CLASSES)[classes]), "labels are not one-hot")
    return classes


def _require_elements(job: Job, found: Iterable[tuple[int, ...]], *, shuffled: bool) -> None:
    """Each element must be one of the inputs, whole, and few may repeat."""
    known = job.array("fingerprints")
    positions = []
    for row, element in enumerate(found):
        candidates = np.flatnonzero(known[:, 0] == element[0])
        matches = candidates[(known[candidates] == element).all(axis=1)]
        _require(matches.size, f"element {row} is not in the inputs, or its parts are mispaired")
        positions.append(matches[0])
    # Flat parts of photos can give equal pairs.
    _require(len(set(positions)) > 0.9 * len(positions), "the batch repeats elements")
    if shuffled:
        _require(np.mean(np.diff(positions) > 0) < 0.8, "the batch is not shuffled")


def _check_photos(job: Job, batch: Batch) -> None:
    """The crop is random, so this asks that its colours be those of the photo its label names."""
    images, labels = batch
    _require_array(images, "float32", job.batch, w.CROP, w.CROP, 3)
    _require_labels(labels, job.batch)
    colours = job.array("colours")
    _require(labels.min() >= 0 and labels.max() < len(colours), "a label names no photo")
    _require(len(colours) < 8 or (np.diff(labels) < 0).any(), "the batch is not shuffled")
    shares, crops = [], set()
    for image, label in zip(images, labels, strict=True):
        pixels = (image[::4, ::4] * w.STD + w.MEAN) * 255
        _require(pixels.min() > -2 and pixels.max() < 257, "pixels are not normalised as asked")
        cells = colour_cells(pixels.round().clip(0, 255).astype(np.uint8))
        shares.append(colours[label, np.unique(cells)].mean())
        crops.add(fingerprint(cells))
    _require(np.mean(shares) > 0.95, "colours are not those of the labelled photos")
    _require(len(crops) > 0.85 * job.batch, "crops repeat")


def _check_pairs(job: Job, batch: Batch) -> None:
    low, high = batch
    _require_array(low, "float32", job.batch, w.LOW, w.LOW, 3)
    _require_array(high, "float32", job.batch, w.HIGH, w.HIGH, 3)
    pairs = zip(low, high, strict=True)
    found = ((fingerprint(_to_bytes(a)), fingerprint(_to_bytes(b))) for a, b in pairs)
    _require_elements(job, found, shuffled=True)


def _check_floats(job: Job, batch: Batch) -> None:
    images, (numbers, labels) = batch
    _require_array(images, "float32", job.batch, *w.FLOAT_IMAGE)
    _require_array(numbers, "float32", job.batch, w.NUMBERS)
    classes = _from_one_hot(labels, job.batch)
    found = zip(map(fingerprint, images), map(fingerprint, numbers), classes, strict=True)
    _require_elements(job, found, shuffled=False)


def _check_rows(job: Job, batch: Batch) -> None:
    _require(set(batch) == {*w.FLOAT_COLUMNS, *w.INT_COLUMNS}, "the columns are not the 40 asked")
    for name, column in batch.items():
        _require_array(column, "float32" if name in w.FLOAT_COLUMNS else "int64", job.batch)
    floats = np.stack([batch[name] for name in w.FLOAT_COLUMNS], axis=1)
    ints = np.stack([batch[name] for name in w.INT_COLUMNS], axis=1)
    found = zip(map(fingerprint, floats), map(fingerprint, ints), strict=True)
    _require_elements(job, found, shuffled=False)


def _check_arrays(job: Job, batch: Batch) -> None:
    images, labels = batch
    _require_array(images, "float32", job.batch, 32, 32, 1)
    inner = images[:, 2:30, 2:30]
    _require(np.count_nonzero(images) == np.count_nonzero(inner), "the padding is not zero")
    classes = _from_one_hot(labels, job.batch)
    found = zip(map(fingerprint, _to_bytes(inner)), classes, strict=True)
    _require_elements(job, found, shuffled=True)


def _check_python(job: Job, batch: Batch) -> None:
    images, labels = batch
    _require_array(images, "float32", job.batch, 28, 28, 1)
    _require_labels(labels, job.batch)
    # Every image has a black pixel, which therefore holds the draw.
    noise = images.min(axis=(1, 2, 3), keepdims=True)
    _require(noise.min() >= 0 and noise.max() <= w.NOISE + 1e-6, "the noise is out of range")
    _require(np.unique(noise).size > 0.9 * job.batch, "the noise is not drawn for each element")
    found = zip(map(fingerprint, _to_bytes(images - noise)), labels, strict=True)
    _require_elements(job, found, shuffled=True)


_CHECKS: dict[str, Callable[[Job, Batch], None]] = {
    "photos": _check_photos,
    "large": _check_photos,
    "pairs": _check_pairs,
    "floats": _check_floats,
    "rows": _check_rows,
    "arrays": _check_arrays,
    "python": _check_python,
    "tf_ops": _check_pairs,
}
