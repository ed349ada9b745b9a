"""headrace, written the naive way: one element at a time, and no options."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import headrace as hr
from benchmarks import workloads as w
from benchmarks.workloads import Batch, Job


def photos(job: Job) -> Any:
    def load(path: Any, label: Any) -> Any:
        image = hr.image.decode_image(hr.io.read_file(path), channels=3)
        image = hr.image.random_resized_crop(image, (w.CROP, w.CROP))
        image = hr.image.random_flip_left_right(image)
        return hr.image.normalize(image, w.MEAN, w.STD), label

    return hr.ImageFolderDataset(job.folder / "images").map(load).shuffle(seed=1).batch(job.batch)


def load_png(path: Any) -> Any:
    image = hr.image.decode_png(hr.io.read_file(path), channels=3)
    return hr.image.convert_image_dtype(image, np.float32)


def png_side(job: Job, side: str, load: Callable[[Any], Any] = load_png) -> Any:
    return hr.Dataset.list_files(str(job.folder / side / "*.png"), shuffle=False).map(load)


def pairs(job: Job, load: Callable[[Any], Any] = load_png) -> Any:
    both = hr.Dataset.zip((png_side(job, "low", load), png_side(job, "high", load)))
    return both.shuffle(seed=1).batch(job.batch)


def tf_ops(job: Job) -> Any:
    from benchmarks.loaders import tf_steps

    return pairs(job, tf_steps.load_png)


def floats(job: Job) -> Any:
    features = {
        "image": hr.io.FixedLenFeature(w.FLOAT_IMAGE, np.float32),
        "numbers": hr.io.FixedLenFeature([w.NUMBERS], np.float32),
        "label": hr.io.FixedLenFeature([], np.int64),
    }

    def parse(record: Any) -> Any:
        example = hr.io.parse_single_example(record, features)
        return example["image"], (example["numbers"], hr.one_hot(example["label"], w.CLASSES))

    return hr.TFRecordDataset(job.files("*.tfrecord")).map(parse).batch(job.batch)


def rows(job: Job) -> Any:
    features = {name: hr.io.FixedLenFeature([], np.float32) for name in w.FLOAT_COLUMNS}
    features |= {name: hr.io.FixedLenFeature([], np.int64) for name in w.INT_COLUMNS}

    def parse(record: Any) -> Any:
        return hr.io.parse_single_example(record, features)

    return hr.TFRecordDataset(job.files("*.tfrecord")).map(parse).batch(job.batch)


def scale_and_pad(image: Any, label: Any) -> Any:
    image = np.pad(image.astype(np.float32) / 255, ((2, 2), (2, 2), (0, 0)))
    return image, hr.one_hot(label, w.CLASSES)


def _mapped_arrays(job: Job, function: Callable[[Any, Any], Any]) -> Any:
    source = hr.Dataset.from_tensor_slices((job.array("images"), job.array("labels")))
    return source.map(function).shuffle(seed=1).batch(job.batch)


PIPELINES: dict[str, Callable[[Job], Any]] = {
    "photos": photos,
    "large": photos,
    "pairs": pairs,
    "floats": floats,
    "rows": rows,
    "arrays": lambda job: _mapped_arrays(job, scale_and_pad),
    "python": lambda job: _mapped_arrays(job, w.add_noise),
    "tf_ops": tf_ops,
}


def batches(job: Job) -> Iterator[Batch]:
    yield from PIPELINES[job.workload.name](job).repeat()
