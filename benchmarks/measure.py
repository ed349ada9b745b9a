"""Checks and times one loader on one workload. Runs in a process of its own."""

import importlib
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.checks import check
from benchmarks.loaders import FLOOR, LOADERS
from benchmarks.workloads import CORES, WORKLOADS, Batch, Job

WARM_UP_SECONDS = 0.5
WARM_UP_BATCHES = 2 * CORES
TIMED_BATCHES = 4 * CORES
_FLOATS_A_PAGE = 1024


def touch(batch: Batch) -> int:
    """Reads from every array, and from every page of a large one. Gives the number of elements."""
    if isinstance(batch, np.ndarray):
        if batch.size > 8 * _FLOATS_A_PAGE:
            batch.ravel("K")[::_FLOATS_A_PAGE].sum()
        else:
            batch.item(-1)
        return len(batch)
    return max(map(touch, batch.values() if isinstance(batch, dict) else batch))


def consume(batches: Iterator[Batch], seconds: float, at_least: int) -> float:
    """Takes batches for a time, and gives the elements a second.

    Workers deliver in bursts, so this stops after a whole number of batches a core, and the rate
    is the slope of a line through all the arrivals.
    """
    times, counts = [time.perf_counter()], [0]
    while times[-1] - times[0] < seconds or len(times) <= at_least or (len(times) - 1) % CORES:
        counts.append(counts[-1] + touch(next(batches)))
        times.append(time.perf_counter())
    centred = np.array(counts) - np.mean(counts)
    return float(centred @ centred / (centred @ (np.array(times) - times[0])))


def cpu_seconds() -> float:
    """Of this process and all below it."""
    below = psutil.Process().children(recursive=True)
    return sum(os.times()[2:4]) + time.process_time() + sum(sum(p.cpu_times()[:4]) for p in below)


_together: Callable[[], object] = int
"""Waits for the other copies of the floor, where there are any."""

_alive: list[Iterator[Batch]] = []
"""Some loaders take seconds to shut down, so the process exits without letting go of them."""


def _measure(job: Job, loader: str, form: dict[str, Any], seconds: float) -> dict[str, float]:
    module = importlib.import_module(f"benchmarks.loaders.{LOADERS[loader].module}")
    if "decoder" in form:
        from benchmarks.loaders.decoders import DECODERS

        # Imports are no part of the time to the first batch.
        importlib.import_module(DECODERS[form["decoder"]].library)
    started = time.perf_counter()
    batches = module.batches(job, **form)
    _alive.append(batches)
    first = next(batches)
    touch(first)
    first_batch = time.perf_counter() - started
    check(job, first)
    del first
    if not seconds:
        return {}
    _together()
    # Drains what was read ahead during the check.
    consume(batches, WARM_UP_SECONDS, WARM_UP_BATCHES)
    cpu, started = cpu_seconds(), time.perf_counter()
    rate = consume(batches, seconds, TIMED_BATCHES)
    cores_busy = (cpu_seconds() - cpu) / (time.perf_counter() - started)
    return {"rate": rate, "cores_busy": cores_busy, "first_batch": first_batch}


def _measure_floor(job: Job, seconds: float) -> dict[str, float]:
    global _together
    context = multiprocessing.get_context("fork")
    _together = context.Barrier(CORES).wait
    # Never joined: if one copy fails, the others wait at the barrier until the sandbox ends them.
    pool = ProcessPoolExecutor(CORES, context)
    futures = [pool.submit(_measure, job, FLOOR, {}, seconds) for _ in range(CORES)]
    copies = [future.result() for future in as_completed(futures)]
    return {key: sum(copy[key] for copy in copies) for key in ("rate", "cores_busy")}


def run(
    workload: str, folder: str, loader: str, form: dict[str, Any], seconds: float
) -> dict[str, float]:
    """With `seconds` of 0, only checks the output."""
    job = Job(WORKLOADS[workload], Path(folder))
    if loader == FLOOR and seconds:
        return _measure_floor(job, seconds)
    return _measure(job, loader, form, seconds)
