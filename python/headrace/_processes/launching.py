"""How a worker is started as a fresh interpreter."""

from __future__ import annotations

import os
import sys

THREAD_COUNTS = ("HEADRACE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
"""The processes are the parallelism, so the libraries within them should add none."""


def command(module: str, function: str, *arguments: int) -> list[str]:
    """Calls the function with this process's id, and then `arguments`."""
    # Imports make only objects that last, so looking for cycles among them is wasted.
    code = (
        "import gc, signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); gc.disable(); "
        f"sys.path[:] = sys.argv[1:]; from {module} import {function}; gc.freeze(); gc.enable(); "
        f"{function}(*{(os.getpid(), *arguments)})"
    )
    return [sys.executable, "-u", "-c", code, *map(str, sys.path)]


def variables() -> list[tuple[str, str]]:
    """What to set in its environment."""
    return [(name, os.environ.get(name, "1")) for name in THREAD_COUNTS]
