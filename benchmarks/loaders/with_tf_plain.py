"""tf.data as people write it: `map`, `shuffle`, `batch` and `prefetch`, an element at a time."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from benchmarks import workloads as w
from benchmarks.loaders import tf_steps
from benchmarks.workloads import Batch, Job

PAIRS = 1000
"""The shuffle buffer holds decoded pairs, so all 6,777 would take 5.7 GB."""


def _photos(job: Job) -> Any:
    def load(path: Any, label: Any) -> Any:
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        top, left, height, width = tf.unstack(tf_steps.crop_window(tf.shape(image)), 4)
        return tf_steps.finish_crop(image[top : top + height, left : left + width]), label

    files = tf.data.Dataset.from_tensor_slices(job.labelled_photos())
    return files.shuffle(len(files)).repeat().map(load)


def _pairs(job: Job) -> Any:
    sides = tuple(
        tf.data.Dataset.from_tensor_slices(job.files(f"{side}/*.png")[:PAIRS])
        .map(tf_steps.load_png)
        .shuffle(PAIRS, seed=1)
        .repeat()
        for side in ("low", "high")
    )
    return tf.data.Dataset.zip(sides)


def _examples(job: Job, features: Any) -> Any:
    records = tf.data.TFRecordDataset(job.files("*.tfrecord")).repeat()
    return records.map(lambda record: tf.io.parse_single_example(record, features))


def _shuffled_arrays(job: Job) -> Any:
    source = tf.data.Dataset.from_tensor_slices((job.array("images"), job.array("labels")))
    return source.shuffle(len(source)).repeat()


def _scale_and_pad(image: Any, label: Any) -> Any:
    image = tf.pad(tf.cast(image, tf.float32) / 255, ((2, 2), (2, 2), (0, 0)))
    return image, tf.one_hot(label, w.CLASSES)


def _add_noise(image: Any, label: Any) -> Any:
    return tuple(tf.numpy_function(w.add_noise, (image, label), (tf.float32, tf.int64)))


def batches(job: Job) -> Iterator[Batch]:
    match job.workload.name:
        case "photos" | "large":
            elements = _photos(job)
        case "pairs":
            elements = _pairs(job)
        case "floats":
            elements = _examples(job, tf_steps.FLOAT_FEATURES).map(tf_steps.two_heads)
        case "rows":
            elements = _examples(job, tf_steps.ROW_FEATURES)
        case "arrays":
            elements = _shuffled_arrays(job).map(_scale_and_pad)
        case "python":
            elements = _shuffled_arrays(job).map(_add_noise)
    return tf_steps.iterate(elements.batch(job.batch).prefetch(1))
