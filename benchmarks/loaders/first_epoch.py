"""headrace with nothing remembered about its files, as in a first epoch.

The workloads repeat a few photos and shards, so without this a run is nearly all later epochs.
"""

import os
from collections.abc import Iterator

from benchmarks.loaders import with_headrace
from benchmarks.workloads import Batch, Job


def batches(job: Job) -> Iterator[Batch]:
    # JPEGs are known by their contents, and records by their paths.
    os.environ["HEADRACE_JPEG_INDEX_MIB"] = "0"
    unseen = job.folder / "unseen"
    return with_headrace.batches(Job(job.workload, unseen) if unseen.exists() else job)
