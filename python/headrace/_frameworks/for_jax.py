"""JAX."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from headrace import _nest
from headrace._errors import DataError, PipelineError, WrongTypeError
from headrace._frameworks.loader import Batches, Loader
from headrace._frameworks.ranks import pad_to_multiple, padding_step, place_of

if TYPE_CHECKING:
    from headrace._core import Core


def check_leaf(path: str, leaf: Any, method: str = "to_jax") -> Any:
    """Refuses what JAX cannot hold, and integers that it would wrap without a word."""
    if leaf is None:
        return leaf
    if not isinstance(leaf, (np.ndarray, np.generic)) or leaf.dtype.kind in "OSU":
        found = next(iter(leaf.flat), None) if isinstance(leaf, np.ndarray) else leaf
        raise WrongTypeError(
            f"{method}: element{path} holds {type(found).__name__}, and JAX takes only arrays of "
            "numbers. Decode, tokenize or leave it out in map."
        )
    if leaf.dtype.kind in "iu" and leaf.dtype.itemsize == 8 and leaf.size:
        held = np.iinfo(jax.dtypes.canonicalize_dtype(leaf.dtype))
        if leaf.max() > held.max or leaf.min() < held.min:
            raise DataError(
                f"{method}: element{path} holds integers from {leaf.min()} to {leaf.max()}, which "
                f"JAX would wrap into {held.dtype}. Set jax_enable_x64, or reduce them in map."
            )
    return leaf


def _as_sharding(place: Any) -> Any:
    if isinstance(place, jax.sharding.Mesh):
        return jax.NamedSharding(place, jax.sharding.PartitionSpec(place.axis_names[0]))
    if place is None or isinstance(place, (jax.sharding.Sharding, jax.Device)):
        return place
    raise WrongTypeError(f"to_jax: expected a device, Sharding or Mesh, found {place!r:.80}")


def _row_shards(sharding: Any) -> int:
    """Into how many parts `sharding` cuts the first axis."""
    if not isinstance(sharding, jax.NamedSharding) or not sharding.spec or not sharding.spec[0]:
        return 1
    axes = sharding.spec[0]
    return math.prod(sharding.mesh.shape[x] for x in ((axes,) if isinstance(axes, str) else axes))


class JaxLoader(Loader):
    """What `Dataset.to_jax` gives."""

    def __init__(self, dataset: Core, sharding: Any = None) -> None:
        super().__init__(dataset)
        self.sharding = _nest.map_leaves(_as_sharding, sharding)
        shardings = _nest.leaves(self.sharding)
        place = place_of(dataset)
        if place is None and any(self._spans_processes(x) for x in shardings):
            raise PipelineError(
                "to_jax: the sharding spans several processes, which must agree on the batches. "
                "Call distribute() after batch."
            )
        self._ranks = place.world_size if place else 1
        self._is_masked = padding_step(dataset) is not None
        self._multiple = math.lcm(*(self._own_shards(x) for x in shardings))

    @staticmethod
    def _spans_processes(sharding: Any) -> bool:
        return not getattr(sharding, "is_fully_addressable", True)

    def _own_shards(self, sharding: Any) -> int:
        """Into how many parts this process's rows are cut."""
        shards = _row_shards(sharding)
        if not self._spans_processes(sharding):
            return shards
        if shards % self._ranks:
            raise PipelineError(
                f"to_jax: the sharding cuts rows into {shards} parts, but {self._ranks} ranks each "
                "hold their own. Give processes that share rows the same rank in distribute."
            )
        return shards // self._ranks

    def __iter__(self) -> Batches:
        return Batches(self, ahead=True)

    def _send(self, element: Any) -> Any:
        _nest.map_with_path(check_leaf, element)
        if self._is_masked:
            element = pad_to_multiple(element, self._multiple)
        if self.sharding is None:
            return jax.device_put(element)

        def put(sharding: Any, part: Any) -> Any:
            return _nest.map_leaves(lambda leaf: self._put(leaf, sharding), part)

        return jax.tree.map(put, self.sharding, element, is_leaf=lambda place: place is None)

    def _put(self, leaf: Any, sharding: Any) -> Any:
        if leaf is None:
            return None
        shards = self._own_shards(sharding)
        if _row_shards(sharding) > 1 and leaf.ndim == 0:
            raise WrongTypeError("to_jax: a scalar has no rows to shard. Call batch first.")
        if shards > 1 and len(leaf) % shards:
            raise PipelineError(
                f"to_jax: a batch of {len(leaf)} rows does not divide among {shards} devices. Pass "
                'drop_remainder=True to batch, or call distribute(remainder="pad") to get '
                "(batch, mask)."
            )
        if not self._spans_processes(sharding):
            return jax.device_put(leaf, sharding)
        shape = (len(leaf) * self._ranks, *leaf.shape[1:]) if leaf.ndim else ()
        return jax.make_array_from_process_local_data(sharding, leaf, shape)
