"""The bare library calls. Every core runs a copy, which reuses its arrays and hands nothing over.

Where no library is quick enough at a step to be a floor, the step is left out:

- `photos` and `large` resize without antialiasing.
- `pairs` inflates with libdeflate, and does not undo PNG's filters.
- `floats` and `rows` read and checksum the records, then copy values without parsing.

So only the first batch, which is checked, is right on the last three. `arrays` and `python` pay
for NumPy's passes and Python's calls, so native code can pass them.
"""

import itertools
import os
import random
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import workloads as w
from benchmarks.loaders import by_hand
from benchmarks.workloads import Batch, Job


def _steps() -> Iterator[int]:
    """Starts each copy somewhere else, so that none finds another's data in a shared cache."""
    return itertools.count(os.getpid())


def _photos(job: Job) -> Iterator[Batch]:
    import cv2

    from benchmarks.loaders.turbojpeg import TurboJpeg

    source, decoder = by_hand.Photos(job, "opencv"), TurboJpeg()
    images = np.empty((job.batch, w.CROP, w.CROP, 3), np.float32)
    for step in _steps():
        indices = source.shuffled(step, len(source.paths))
        for index, out in zip(indices, images, strict=True):
            crop = decoder.decode_random_box(Path(source.paths[index]).read_bytes())
            image = cv2.resize(crop, (w.CROP, w.CROP), interpolation=cv2.INTER_LINEAR)
            by_hand.normalise(cv2.flip(image, 1) if random.random() < 0.5 else image, out)
        yield images, source.labels[indices]


def _image_data(png: bytes) -> Iterator[bytes]:
    offset = 8
    while offset < len(png):
        size, kind = struct.unpack_from(">I4s", png, offset)
        if kind == b"IDAT":
            yield png[offset + 8 : offset + 8 + size]
        offset += size + 12


def _pairs(job: Job) -> Iterator[Batch]:
    from imagecodecs import deflate_decode

    source = by_hand.Pairs(job, "pillow")
    low, high = batch = source.make(0)
    yield batch
    for step in _steps():
        for row, index in enumerate(source.shuffled(step, len(source.low))):
            for path, out in ((source.low[index], low[row]), (source.high[index], high[row])):
                data = b"".join(_image_data(Path(path).read_bytes()))
                filtered = deflate_decode(data, out=out.size + len(out))
                by_hand.to_unit(np.frombuffer(filtered, np.uint8, out.size), out.ravel())
        yield batch


def _floats(job: Job) -> Iterator[Batch]:
    from benchmarks import records

    source = by_hand.Floats(job)
    batch = source.make(0)
    images = batch[0].reshape(job.batch, -1).view(np.uint8)
    start = bytes(next(iter(records.read(*source.runs[0])))).index(images[0].tobytes())
    yield batch
    for step in _steps():
        payloads = records.read(*source.runs[step % len(source.runs)])
        for image, payload in zip(images, payloads, strict=True):
            image[:] = payload[start : start + len(image)]
        yield batch


def _rows(job: Job) -> Iterator[Batch]:
    from crc32c import crc32c

    source = by_hand.Rows(job)
    columns = source.load(0)
    for step in _steps():
        path, spans = source.runs[step % len(source.runs)]
        with open(path, "rb", buffering=0) as file:
            crc32c(os.pread(file.fileno(), spans[:, 1].sum(), spans[0, 0]))
        yield source.finish([part.copy() for part in columns])


def batches(job: Job) -> Iterator[Batch]:
    match job.workload.name:
        case "photos" | "large":
            return _photos(job)
        case "pairs":
            return _pairs(job)
        case "floats":
            return _floats(job)
        case "rows":
            return _rows(job)
        case _:
            return map(by_hand.batches_for(job).make, _steps())
