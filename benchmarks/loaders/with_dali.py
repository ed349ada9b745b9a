"""NVIDIA DALI on the CPU.

It does less than the others in one way: its TFRecord reader does not verify checksums.
"""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import workloads as w
from benchmarks.loaders.by_hand import batches_for
from benchmarks.workloads import Batch, Job

# Imported by name because its type stubs reject calls that it documents.
dali = importlib.import_module("nvidia.dali")
fn, tfrecord = dali.fn, dali.tfrecord

_COLUMNS = w.FLOAT_COLUMNS + w.INT_COLUMNS


def _photos(job: Job) -> list[Any]:
    paths, labels = job.labelled_photos()
    data, label = fn.readers.file(files=paths, labels=labels, shuffle_after_epoch=True)
    crop = fn.decoders.image_random_crop(
        data, random_area=w.CROP_AREA, random_aspect_ratio=w.CROP_ASPECT, num_attempts=10
    )
    image = fn.crop_mirror_normalize(
        fn.resize(
            crop, size=(w.CROP, w.CROP), interp_type=dali.types.INTERP_LINEAR, antialias=True
        ),
        mirror=fn.random.coin_flip(),
        mean=[255 * mean for mean in w.MEAN],
        std=[255 * std for std in w.STD],
        output_layout="HWC",
    )
    return [image, fn.reshape(label, shape=[])]


def _png_side(job: Job, side: str) -> Any:
    data, _ = fn.readers.file(files=job.files(f"{side}/*.png"), shuffle_after_epoch=True, seed=1)
    return fn.decoders.image(data) * np.float32(1 / 255)


def _examples(job: Job, features: dict[str, Any]) -> Any:
    paths = job.files("*.tfrecord")
    indexes = [str(Path(path).with_suffix(".index")) for path in paths]
    return fn.readers.tfrecord(path=paths, index_path=indexes, features=features)


def _floats(job: Job) -> list[Any]:
    features = {
        "image": tfrecord.FixedLenFeature(w.FLOAT_IMAGE, tfrecord.float32, 0.0),
        "numbers": tfrecord.FixedLenFeature([w.NUMBERS], tfrecord.float32, 0.0),
        "label": tfrecord.FixedLenFeature([], tfrecord.int64, 0),
    }
    example = _examples(job, features)
    label = fn.one_hot(example["label"], num_classes=w.CLASSES)
    return [example["image"], example["numbers"], label]


def _rows(job: Job) -> list[Any]:
    features = {
        **{name: tfrecord.FixedLenFeature([], tfrecord.float32, 0.0) for name in w.FLOAT_COLUMNS},
        **{name: tfrecord.FixedLenFeature([], tfrecord.int64, 0) for name in w.INT_COLUMNS},
    }
    example = _examples(job, features)
    return [example[name] for name in _COLUMNS]


def _run(pipeline: Any, outputs: list[Any]) -> Iterator[list[w.Array]]:
    pipeline.set_outputs(*outputs)
    pipeline.build()
    while True:
        yield [np.asarray(output.as_tensor()) for output in pipeline.run()]


def _from_memory(job: Job, processes: int) -> Iterator[Batch]:
    """A whole batch goes through as one sample, which spares DALI's cost for each sample."""
    source = batches_for(job)
    pipeline = dali.Pipeline(1, 1, None, py_num_workers=processes or 1, py_start_method="fork")
    with pipeline:
        outputs = fn.external_source(
            lambda step: [part[np.newaxis] for part in source.load(step)],
            num_outputs=2,
            parallel=bool(processes),
            **({"prefetch_queue_depth": 2 * processes} if processes else {}),
        )
    for parts in _run(pipeline, outputs):
        yield source.finish([part[0] for part in parts])


def batches(job: Job, threads: int = 1, processes: int = 0) -> Iterator[Batch]:
    name = job.workload.name
    if name in ("arrays", "python"):
        return _from_memory(job, processes)
    pipeline = dali.Pipeline(job.batch, threads, device_id=None)
    with pipeline:
        if name == "floats":
            return ((image, tuple(heads)) for image, *heads in _run(pipeline, _floats(job)))
        if name == "rows":
            return (dict(zip(_COLUMNS, parts, strict=True)) for parts in _run(pipeline, _rows(job)))
        if name == "pairs":
            return map(tuple, _run(pipeline, [_png_side(job, "low"), _png_side(job, "high")]))
        return map(tuple, _run(pipeline, _photos(job)))
