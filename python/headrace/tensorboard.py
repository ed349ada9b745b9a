"""Logging a pipeline's statistics to TensorBoard, without TensorFlow or TensorBoard installed."""

from __future__ import annotations

import collections
import os
import struct
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from headrace.io import TFRecordWriter

if TYPE_CHECKING:
    from headrace import Dataset, Iterator

_FIGURES = ("wait_fraction", "elements_per_second", "buffered_bytes", "startup_seconds")


def log_stats(source: Iterator | Dataset, log_dir: str | os.PathLike[str], step: int) -> None:
    """Writes the statistics of an iterator, or of a dataset's latest pass, as scalars.

    They go to the run `input` under `log_dir`, one small file a call, so call it once an epoch or
    every few minutes.
    """
    stats = source.stats()
    scalars = {f"input/{name}": stats[name] for name in _FIGURES}
    times: dict[str, float] = collections.defaultdict(float)
    for found in stats["steps"]:
        for part, seconds in found["parts"].items():
            name = found["step"] if found["step"].startswith(part) else f"{found['step']} {part}"
            times[f"input_ms_per_element/{name}"] += 1e3 * seconds / max(stats["elements"], 1)
    now = time.time_ns()
    folder = os.path.join(log_dir, "input")
    if "://" not in folder:
        os.makedirs(folder, exist_ok=True)
    name = f"events.out.tfevents.{now // 10**9}.{now % 10**9:09}.{os.getpid()}.headrace"
    with TFRecordWriter(os.path.join(folder, name)) as writer:
        writer.write(_event(now, 0) + _field(3, b"brain.Event:2"))
        writer.write(_event(now, step) + _field(5, _summary(scalars | times)))


def keras_callback(dataset: Dataset, log_dir: str | os.PathLike[str]) -> Any:
    """A Keras callback that calls `log_stats` for `dataset` after each epoch."""
    import keras

    return keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: log_stats(dataset, log_dir, epoch)
    )


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _event(nanoseconds: int, step: int) -> bytes:
    """The `wall_time` and `step` of an `Event` message."""
    return b"\x09" + struct.pack("<d", nanoseconds / 1e9) + b"\x10" + _varint(int(step) % 2**64)


def _summary(scalars: Mapping[str, float]) -> bytes:
    """A `Summary` message whose values each have a `tag` and a `simple_value`."""
    values = (
        _field(1, tag.encode()) + b"\x15" + struct.pack("<f", x) for tag, x in scalars.items()
    )
    return b"".join(_field(1, value) for value in values)
