"""What the engine asks of Python in order to run a function in worker processes."""

from __future__ import annotations

import os
import sys
from typing import Any

from headrace import _pickling
from headrace._processes.channel import send_files
from headrace._processes.results import pickle_results
from headrace._processes.shipping import memory_file, pack

__all__ = ["how_to_start", "pack", "pickle_arguments", "pickle_results", "send_files"]

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from headrace._processes.worker import serve; serve(int(sys.argv[1]))"
)
# The processes are the parallelism, so the libraries within them should add none.
_THREAD_COUNTS = ("HEADRACE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def how_to_start() -> tuple[list[str], list[tuple[str, str]], int]:
    """A worker's command, the variables to set for it, and a new file for its messages."""
    command = [sys.executable, "-u", "-c", _START, str(os.getpid()), *map(str, sys.path)]
    return command, [(name, os.environ.get(name, "1")) for name in _THREAD_COUNTS], memory_file()


def pickle_arguments(objects: list[Any]) -> bytes:
    return _pickling.dumps(objects)
