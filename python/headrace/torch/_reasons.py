"""Why a map-style dataset has to run as it would under PyTorch, in the words of `explain`."""

from __future__ import annotations

import multiprocessing
import sys
from typing import Any

from headrace._core import Core
from headrace._objects import Survey
from headrace.torch._course import has_state

_KEEP_THREADS = {"duckdb", "grpc", "jax", "jaxlib", "onnxruntime", "polars", "ray", "tensorflow"}
"""Libraries whose threads a forked process waits for in vain."""
_ASKING = {"get_worker_info", "initial_seed", "current_process"}


def for_logical_workers(loader: Any, survey: Survey) -> str | None:
    """What makes it matter which of `num_workers` workers makes a batch."""
    if not loader.num_workers:
        return None
    found = {
        "there is a worker_init_fn": loader.worker_init_fn,
        "there is a timeout": loader.timeout,
        "the dataset has a state_dict": has_state(loader.dataset),
        "in_order is off": not getattr(loader, "in_order", True),
        "there is a multiprocessing_context": loader.multiprocessing_context,
        "the dataset asks which worker it is in": survey.names & _ASKING,
    }
    return next((why for why, is_so in found.items() if is_so), None)


def against_helpers(dataset: Any, survey: Survey) -> str | None:
    if sys.platform == "win32":
        return "on Windows, only the num_workers that you set are started"
    if threaded := sorted(survey.packages & _KEEP_THREADS):
        return f"it uses {threaded[0]}, which runs threads of its own"
    if isinstance(dataset, Core):
        return "it is a headrace pipeline, which runs on all cores through to_torch()"
    if multiprocessing.current_process().daemon:
        return "this process may have no children"
    return survey.obstacle
