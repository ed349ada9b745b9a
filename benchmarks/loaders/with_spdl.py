"""SPDL's pipeline, on threads, or on processes for work that holds the GIL."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from spdl.pipeline import PipelineBuilder

from benchmarks.loaders.by_hand import STEPS, Batches, batches_for
from benchmarks.workloads import Array, Batch, Job

_inherited: list[Batches] = []
"""Forked workers find their source here, so that it is not pickled for each batch."""


def _load_inherited(step: int) -> tuple[Array, ...]:
    return _inherited[0].load(step)


def batches(job: Job, threads: int = 1, processes: int = 0, decoder: str = "") -> Iterator[Batch]:
    source = batches_for(job, decoder)
    builder: Any = PipelineBuilder()
    builder = builder.add_source(range(STEPS))
    if processes:
        _inherited.append(source)
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"))
        pool.submit(int).result()  # Forks now, before the pipeline has threads.
        builder = builder.pipe(_load_inherited, concurrency=2 * processes, executor=pool)
    else:
        builder = builder.pipe(source.make, concurrency=threads)
    pipeline = builder.add_sink(2).build(num_threads=threads, use_thread_output_queue=True)
    with pipeline.auto_stop():
        yield from map(source.finish, pipeline) if processes else pipeline
