"""What the plain and the tuned tf.data pipelines have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import workloads as w
from benchmarks.workloads import Batch

AUTOTUNE_BYTES = 1 << 30
"""Left alone, autotuning may fill half the machine's memory with buffers."""

FLOAT_FEATURES = {
    "image": tf.io.FixedLenFeature(w.FLOAT_IMAGE, tf.float32),
    "numbers": tf.io.FixedLenFeature([w.NUMBERS], tf.float32),
    "label": tf.io.FixedLenFeature([], tf.int64),
}
ROW_FEATURES = {
    **{name: tf.io.FixedLenFeature([], tf.float32) for name in w.FLOAT_COLUMNS},
    **{name: tf.io.FixedLenFeature([], tf.int64) for name in w.INT_COLUMNS},
}


def iterate(dataset: Any, *, deterministic: bool = True) -> Iterator[Batch]:
    options = tf.data.Options()
    options.autotune.ram_budget = AUTOTUNE_BYTES
    options.deterministic = deterministic
    yield from dataset.with_options(options).as_numpy_iterator()


def crop_window(shape: Any) -> Any:
    """`[top, left, height, width]`, drawn as `cropping.random_box` draws it."""
    size = tf.cast(shape[:2], tf.float32)
    areas = size[0] * size[1] * tf.random.uniform([10], *w.CROP_AREA)
    aspects = tf.exp(tf.random.uniform([10], *np.log(w.CROP_ASPECT).tolist()))
    tries = tf.round(tf.sqrt(tf.stack([areas / aspects, areas * aspects], axis=1)))
    tries = tf.concat([tries, size[tf.newaxis]], axis=0)
    extent = tf.boolean_mask(tries, tf.reduce_all(tries <= size, axis=1))[0]
    corner = tf.floor(tf.random.uniform([2]) * (size - extent))
    return tf.cast(tf.concat([corner, extent], axis=0), tf.int32)


def finish_crop(crop: Any) -> Any:
    """Resizes, flips and normalises."""
    image = tf.image.resize(crop, (w.CROP, w.CROP), antialias=True)
    image = tf.image.random_flip_left_right(image)
    # Broadcasting along whole rows is much quicker than along three channels.
    scale = np.tile(1 / (255 * np.array(w.STD)), w.CROP).astype(np.float32)
    shift = np.tile(np.divide(w.MEAN, w.STD), w.CROP).astype(np.float32)
    return tf.reshape(tf.reshape(image, (w.CROP, -1)) * scale - shift, (w.CROP, w.CROP, 3))


def load_png(path: Any) -> Any:
    image = tf.io.decode_png(tf.io.read_file(path), channels=3)
    return tf.image.convert_image_dtype(image, tf.float32)


def two_heads(example: Any) -> Any:
    return example["image"], (example["numbers"], tf.one_hot(example["label"], w.CLASSES))
