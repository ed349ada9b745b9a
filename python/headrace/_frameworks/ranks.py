"""How a dataset is distributed, as the adapters need to know it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _nest
from headrace._agreement import check_divided, division_of
from headrace._errors import PipelineError
from headrace._group import Place, find_place

if TYPE_CHECKING:
    from headrace._core import Core

__all__ = [
    "Place",
    "check_divided",
    "check_place",
    "find_place",
    "pad_to_multiple",
    "padding_step",
    "place_of",
]

_KEEPING = ("on_ray", "prefetch", "repeat", "shuffle", "skip", "take", "with_options")
"""Steps that hand on batches as they are."""


def resolve(rank: int | None, world_size: int | None) -> Place:
    if rank is not None and world_size is not None:
        return Place(rank, world_size)
    found = Place(0, 1) if world_size == 1 else find_place()
    if world_size not in (None, found.world_size):
        raise PipelineError(
            f"distribute: world_size is {world_size}, but this process is one of "
            f"{found.world_size}, so its rank is unknown. Pass rank too."
        )
    if world_size is None and found.world_size == 1 and os.environ.get("WORLD_SIZE", "1") != "1":
        raise PipelineError(
            "distribute: WORLD_SIZE is set, but this process's rank is not known yet. Build the "
            "dataset after the process group starts (with Lightning, in train_dataloader), or "
            "pass rank and world_size."
        )
    return Place(found.rank if rank is None else rank, found.world_size)


def steps_of(dataset: Core) -> Iterator[Core]:
    """The dataset and all that it was made from, last first."""
    return reversed(dataset._steps())


def name_of(step: Core) -> str:
    return step._recipe.name if step._recipe else ""


def params_of(step: Core) -> dict[str, Any]:
    return dict(step._recipe.params) if step._recipe else {}


def place_of(dataset: Core) -> Place | None:
    """The share that `distribute` or `shard` gives this process, if either is in the pipeline."""
    division = division_of(dataset)
    return division.place if division else None


def ends_ragged(dataset: Core) -> bool:
    """Whether its batches are those of `ragged_batch`, whose rows do not depend on each other."""
    step = next((step for step in steps_of(dataset) if name_of(step) not in _KEEPING), dataset)
    return step._plan.label() == "map(_ragged)"


def check_place(dataset: Core) -> None:
    """Refuses a dataset that was distributed before the ranks were known."""
    for step in steps_of(dataset):
        if vars(step).get("_place_was_found") and (then := place_of(step)) != (now := find_place()):
            assert then is not None
            raise PipelineError(
                f"distribute was called as rank {then.rank} of {then.world_size}, but this process "
                f"is now rank {now.rank} of {now.world_size}. Build the dataset after the process "
                "group starts (with Lightning, in train_dataloader)."
            )


def padding_step(dataset: Core) -> Core | None:
    """The `distribute(remainder="pad")` whose `(batch, mask)` the dataset's elements still are."""
    keeping = (*_KEEPING, "cache")
    step = next((step for step in steps_of(dataset) if name_of(step) not in keeping), None)
    if step is None or name_of(step) != "distribute" or params_of(step)["remainder"] != "pad":
        return None
    return step


def pad_to_multiple(element: tuple[Any, Any], multiple: int) -> tuple[Any, Any]:
    """A `(batch, mask)` with more filler, so that its rows divide among `multiple` devices."""
    batch, mask = element
    if not (missing := -len(mask) % multiple):
        return element
    rows = np.minimum(np.arange(len(mask) + missing), len(mask) - 1)
    return _nest.map_leaves(lambda leaf: leaf[rows], batch), np.pad(mask, (0, missing))
