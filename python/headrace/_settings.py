"""Settings for one pipeline, and for the process."""

from __future__ import annotations

import atexit
import operator
import os
import sys

# Whichever thread first imports this is taken for the main one, and Python waits for it at exit.
import threading  # noqa: F401
import zlib
from typing import NamedTuple

from headrace import _native

AUTOTUNE = -1
"""Accepted wherever `tf.data` accepts it. Native steps never need it."""

INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2


class Options(NamedTuple):
    """Bounds and switches for a pipeline; see `Dataset.with_options`.

    Attributes:
        threads: Compute threads. By default, this process's share of the cores.
        memory: Bytes for read-ahead, work in progress and pooled buffers.
        exact: Decode JPEGs at full scale, resample images at every step, and compute exactly as
            NumPy does.
        optimize: With `False`, plans are not rewritten and steps are not fused.
    """

    threads: int | None = None
    memory: int | None = None
    exact: bool | None = None
    optimize: bool | None = None


def as_seed(seed: int | None) -> int | None:
    """Any integer, negative or huge, as the engine's 64 bits."""
    return None if seed is None else operator.index(seed) % 2**64


def is_on(switch: bool | None) -> bool:
    """The value of a switch that is on by default."""
    return switch is None or bool(switch)


def set_seed(seed: int | None) -> None:
    """Makes the unseeded steps that are built from now on the same in every run.

    Ahead of `distribute` and `shard`, the ranks of a process group all use the seed of rank 0.
    Without a group, give every rank the same. `None` goes back to fresh seeds.
    """
    _native.set_seed(as_seed(seed))
    # A spawned worker runs its parent's script again, this call included.
    processes = sys.modules.get("multiprocessing")
    if processes and getattr(worker := processes.current_process(), "_inheriting", False):
        _native.branch_draws(zlib.crc32(worker.name.encode()))


_forks = [0]


def _count_fork() -> None:
    _forks[0] += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=lambda: _native.branch_draws(_forks[0]))


def set_limits(
    *,
    record_bytes: int | None = None,
    pixels: int | None = None,
    video_frames: int | None = None,
    video_seconds: int | None = None,
    sound_seconds: int | None = None,
    decompressed_bytes: int | None = None,
    nesting: int | None = None,
    steps: int | None = None,
) -> dict[str, int]:
    """Changes the limits past which input is refused, for the process, and returns them all.

    Args:
        record_bytes: The size of one record, line or cell.
        pixels: Width times height of one image.
        video_frames: The packets of one video stream, and the frames of one clip.
        video_seconds: The duration of one video.
        sound_seconds: The duration of one sound file.
        decompressed_bytes: What one compressed block or member may expand to.
        nesting: The depth of tuples, dicts and lists within one element.
        steps: The longest chain of steps in a pipeline.
    """
    changes = {name: value for name, value in locals().items() if value is not None}
    return _native.set_limits(changes)


def simd_level() -> str:
    """The vector instructions that headrace uses, such as `"avx2"` or `"neon"`.

    They are the best that the processor has, unless the variable `HEADRACE_SIMD` names a lower
    level when headrace is imported.
    """
    return _native.SIMD_LEVEL


atexit.register(_native.shut_down)
