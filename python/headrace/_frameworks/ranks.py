"""Which rank this process is, and how a dataset was distributed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from headrace import _nest
from headrace._errors import PipelineError

if TYPE_CHECKING:
    from headrace._core import Core

# SLURM_NTASKS would also be set for the one process of a batch script that never calls srun.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


class Place(NamedTuple):
    rank: int
    world_size: int


def find_place() -> Place:
    """Asks the frameworks that are loaded, without starting them, and then the environment."""
    torch = sys.modules.get("torch.distributed")
    if torch is not None and torch.is_available() and torch.is_initialized():
        return Place(torch.get_rank(), torch.get_world_size())
    jax = sys.modules.get("jax")
    if jax is not None and (jax.distributed.is_initialized() or "TPU_WORKER_ID" in os.environ):
        return Place(jax.process_index(), jax.process_count())
    for names in _LAUNCHERS:
        if all(name in os.environ for name in names):
            try:
                return Place(*(int(os.environ[name]) for name in names))
            except ValueError:
                found = {name: os.environ[name] for name in names}
                raise PipelineError(
                    f"distribute: {found} are not numbers. Correct them, or pass rank and "
                    "world_size."
                ) from None
    return Place(0, 1)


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
    for step in steps_of(dataset):
        params = params_of(step)
        if name_of(step) == "distribute":
            return Place(params["rank"], params["world_size"])
        if name_of(step) == "shard":
            return Place(params["index"], params["num_shards"])
    return None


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
    keeping = ("cache", "on_ray", "prefetch", "repeat", "shuffle", "skip", "take", "with_options")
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
