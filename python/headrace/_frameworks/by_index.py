"""A dataset that is read by index, as `transformers.Trainer` and a PyTorch `DataLoader` do."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from headrace._errors import PipelineError
from headrace._frameworks.callers import accelerate_readers, callers
from headrace._frameworks.ranks import find_place, place_of

if TYPE_CHECKING:
    from headrace._core import Core

_fetchers: list[Any] = []
"""In a worker, which gets a new fetcher for each pass: the latest, and the passes before it."""


def read(dataset: Core, indices: list[int]) -> list[Any]:
    """The elements. Under Accelerate they are those of its epoch, and the same in any process."""
    reader = next((x for x in accelerate_readers() if hasattr(type(x), "total_batch_size")), None)
    if reader is None:
        return [dataset[index] for index in indices]
    place = place_of(dataset)
    if place and place.world_size > 1 and find_place().world_size > 1:
        raise PipelineError(
            "the trainer divides this dataset among the ranks itself, so with distribute or shard "
            "most of it would go unused. Leave that out, or use headrace.transformers.Trainer."
        )
    # Unseeded steps ahead of a shard have the same seeds on all ranks, and in a resumed run.
    shared = dataset._then("shard", num_shards=1, index=0)
    shared.set_epoch(reader.iteration + _passes_since_fork())
    return [shared[index] for index in indices]


def _passes_since_fork() -> int:
    from torch.utils.data import get_worker_info

    for _, fetcher in itertools.islice(callers("torch.utils.data._utils.fetch"), 1):
        if get_worker_info() and not (_fetchers and _fetchers[0] is fetcher):
            _fetchers[:] = fetcher, _fetchers[1] + 1 if _fetchers else 0
    return _fetchers[1] if _fetchers else 0
