"""Grain's Dataset API, on threads or on processes."""

from collections.abc import Iterator

import grain
from absl import flags

from benchmarks.loaders.by_hand import STEPS, batches_for
from benchmarks.workloads import Batch, Job


def batches(job: Job, threads: int = 0, processes: int = 0, decoder: str = "") -> Iterator[Batch]:
    flags.FLAGS.mark_as_parsed()
    source = batches_for(job, decoder)
    steps = grain.MapDataset.range(STEPS)
    # The default buffer of 500 is meant for single elements, not batches.
    reading = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    if processes:
        workers = grain.MultiprocessingOptions(num_workers=processes, per_worker_buffer_size=2)
        compact = steps.map(source.load).to_iter_dataset(reading).mp_prefetch(workers)
        yield from compact.map(source.finish)
    else:
        yield from steps.map(source.make).to_iter_dataset(reading)
