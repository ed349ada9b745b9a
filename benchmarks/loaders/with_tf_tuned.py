"""tf.data tuned by its guide, and further: scaled region decoding, and work on whole batches."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from benchmarks import workloads as w
from benchmarks.loaders import tf_steps
from benchmarks.loaders.by_hand import add_noise_to_each
from benchmarks.workloads import Batch, Job


def _load_crop(path: Any, label: Any) -> Any:
    data = tf.io.read_file(path)
    window = tf_steps.crop_window(tf.io.extract_jpeg_shape(data))

    def decode_at(ratio: int) -> Callable[[], Any]:
        # The window is in pixels of the reduced image. Rounding down keeps it inside.
        return lambda: tf.io.decode_and_crop_jpeg(data, window // ratio, channels=3, ratio=ratio)

    spare = tf.reduce_min(window[2:]) // w.SMALLEST_DECODED_CROP
    halvings = tf.reduce_sum(tf.cast(spare >= tf.constant([2, 4, 8]), tf.int32))
    crop = tf.switch_case(halvings, [decode_at(ratio) for ratio in (1, 2, 4, 8)])
    return tf_steps.finish_crop(tf.ensure_shape(crop, (None, None, 3))), label


def _load_pair(low: Any, high: Any) -> Any:
    return tf_steps.load_png(low), tf_steps.load_png(high)


def _from_files(job: Job, columns: Any, load: Callable[[Any, Any], Any], calls: int) -> Any:
    files = tf.data.Dataset.from_tensor_slices(columns)
    return files.shuffle(len(files)).repeat().map(load, calls).batch(job.batch, drop_remainder=True)


def _record_batches(job: Job, calls: int) -> Any:
    def read(path: Any) -> Any:
        return tf.data.TFRecordDataset(path, buffer_size=1 << 20).batch(job.batch)

    files = tf.data.Dataset.from_tensor_slices(job.files("*.tfrecord")).repeat()
    return files.interleave(read, cycle_length=min(w.CORES, 8), num_parallel_calls=calls)


def _gathered(job: Job, function: Callable[[Any, Any], Any], calls: int) -> Any:
    """Applies `function` to whole batches, gathered by slices of one permutation an epoch."""
    images, labels = tf.constant(job.array("images")), tf.constant(job.array("labels"))
    count = len(labels)

    def epoch(_: Any) -> Any:
        order = tf.random.shuffle(tf.range(count))[: count - count % job.batch]
        return tf.data.Dataset.from_tensor_slices(tf.reshape(order, (-1, job.batch)))

    indices = tf.data.Dataset.counter().flat_map(epoch)
    return indices.map(lambda i: function(tf.gather(images, i), tf.gather(labels, i)), calls)


def _scale_and_pad(images: Any, labels: Any) -> Any:
    padded = tf.pad(tf.reshape(images, (-1, 28, 28)), ((0, 0), (2, 2), (2, 2)))
    scaled = tf.cast(padded, tf.float32) * (1 / 255)
    return tf.reshape(scaled, (-1, 32, 32, 1)), tf.one_hot(labels, w.CLASSES)


def _add_noise(images: Any, labels: Any) -> Any:
    return tuple(tf.numpy_function(add_noise_to_each, (images, labels), (tf.float32, tf.int64)))


def _parse_floats(records: Any) -> Any:
    return tf_steps.two_heads(tf.io.parse_example(records, tf_steps.FLOAT_FEATURES))


def _parse_rows(records: Any) -> Any:
    return tf.io.parse_example(records, tf_steps.ROW_FEATURES)


def batches(job: Job, calls: str) -> Iterator[Batch]:
    parallel = tf.data.AUTOTUNE if calls == "autotune" else w.CORES
    match job.workload.name:
        case "photos" | "large":
            dataset = _from_files(job, job.labelled_photos(), _load_crop, parallel)
        case "pairs" | "tf_ops":
            paths = job.files("low/*.png"), job.files("high/*.png")
            dataset = _from_files(job, paths, _load_pair, parallel)
        case "floats":
            dataset = _record_batches(job, parallel).map(_parse_floats, parallel)
        case "rows":
            dataset = _record_batches(job, parallel).map(_parse_rows, parallel)
        case "arrays":
            dataset = _gathered(job, _scale_and_pad, parallel)
        case "python":
            # More than one call at a time would only contend for the GIL.
            dataset = _gathered(job, _add_noise, 1)
    return tf_steps.iterate(dataset.prefetch(2), deterministic=False)
