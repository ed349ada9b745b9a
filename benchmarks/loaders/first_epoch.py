"""headrace with no seek points in its JPEGs, as in a first epoch.

The workloads' files repeat a few photos, so without this even their first pass is a later epoch.
"""

import os
from collections.abc import Iterator

from benchmarks.loaders import with_headrace
from benchmarks.workloads import Batch, Job


def batches(job: Job) -> Iterator[Batch]:
    os.environ["HEADRACE_JPEG_INDEX_MIB"] = "0"
    return with_headrace.batches(job)
