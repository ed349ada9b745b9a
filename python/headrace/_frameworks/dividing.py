"""Dividing a pipeline among ranks on a trainer's behalf, as the trainer would a `DataLoader`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from headrace import _nest
from headrace._core import Core, build
from headrace._errors import PipelineError
from headrace._frameworks.ranks import Place, name_of, params_of, place_of

if TYPE_CHECKING:
    from headrace._dataset import Dataset

_ONE_FOR_ONE = ("cache", "distribute", "map", "on_ray", "prefetch", "shuffle", "with_options")


def batching_step(pipeline: Core, through: tuple[str, ...] | None = None) -> Core | None:
    """The last step that makes batches of a stated size, if only steps of `through` follow it."""
    step = pipeline
    while "batch_size" not in params_of(step):
        if not (step._recipe and step._recipe.inputs) or (through and name_of(step) not in through):
            return None
        step = step._recipe.inputs[0]
    return step


def examples_of(pipeline: Core) -> Core | None:
    """The examples that all ranks get between them in a pass, if one step gives just those."""
    if batching_step(pipeline) is None:
        return pipeline
    step = batching_step(pipeline, _ONE_FOR_ONE)
    return step._recipe.inputs[0] if step and step._recipe else None


def divide(pipeline: Any, place: Place) -> Dataset | None:
    """This rank's `(rows, mask)` of each batch. `None` if the pipeline needs no dividing."""
    if place.world_size == 1 or place_of(pipeline) is not None:
        return None
    step = batching_step(pipeline, (*_ONE_FOR_ONE, "repeat", "take", "skip"))
    if step and (size := params_of(step)["batch_size"]) < place.world_size:
        raise PipelineError(
            f"batches of {size} rows leave nothing for some of the {place.world_size} ranks. Give "
            "batch the global size: the rows of all ranks together."
        )
    divided = pipeline.distribute(*place, remainder="pad")
    divided.set_epoch(pipeline.epoch)
    return divided


def undivide(pipeline: Core, world_size: int) -> Dataset:
    """All ranks' elements. Unseeded steps draw the same in every process."""
    rebuilt: dict[int, Core] = {}
    for step in pipeline._steps():
        if step._recipe is None:
            continue
        name, params, inputs, functions, values = step._recipe
        if name == "distribute":
            params = {**params, "rank": 0, "world_size": 1}
        elif name == "shard" and params["num_shards"] == world_size:
            params = {**params, "num_shards": 1, "index": 0}
        elif not any(id(source) in rebuilt for source in inputs):
            continue
        inputs = [rebuilt.get(id(source), source) for source in inputs]
        rebuilt[id(step)] = build(name, params, inputs, functions, values)
    return rebuilt.get(id(pipeline), pipeline)._then("shard", num_shards=1, index=0)


def first_rows(batch: Any, count: int, rows: int) -> Any:
    """The first `count` of a batch's `rows`."""
    if isinstance(batch, Mapping):
        return type(batch)({key: first_rows(x, count, rows) for key, x in batch.items()})  # type: ignore[call-arg]
    if isinstance(batch, (tuple, list)):
        are_parts = all(getattr(x, "shape", ())[:1] == (rows,) for x in batch)
        if len(batch) != rows or are_parts or isinstance(batch, tuple):
            return _nest.rebuild(batch, [first_rows(x, count, rows) for x in batch])
    has_rows = isinstance(batch, list) or getattr(batch, "ndim", 0) > 0
    return batch[:count] if has_rows else batch
