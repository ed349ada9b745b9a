"""Frameworks, ranks and clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from headrace._core import Core, build
from headrace._frameworks import needing

if TYPE_CHECKING:
    from headrace._dataset import Dataset
    from headrace._frameworks.for_jax import JaxLoader
    from headrace._frameworks.for_keras import KerasData
    from headrace._frameworks.for_torch import TorchLoader


class Training(Core):
    def distribute(
        self,
        rank: int | None = None,
        world_size: int | None = None,
        remainder: Literal["drop", "pad", "uneven"] | None = None,
        *,
        by: Literal["batch", "file"] = "batch",
        collate: Literal["global", "local"] = "global",
        lanes: int | None = None,
    ) -> Dataset:
        """This rank's slice of every batch. Call it after `batch(global_size)`.

        Side by side, the ranks' slices are the batches that one rank would have made, so a saved
        state resumes on any number of ranks. All ranks take the same number of steps.

        Args:
            rank: From 0. By default that of `torch.distributed`, JAX or the launcher.
            world_size: The number of ranks, with the same default.
            remainder: For a batch that does not divide, which is otherwise an error. `"drop"`
                leaves out its odd rows. `"pad"` repeats a row, and makes every element
                `(batch, mask)`, where `mask` is true for real rows. `"uneven"` gives the first
                ranks one row more, and is the default after `batch_by_size`.
            by: `"file"` gives each rank files of its own, so that a stream is not read whole by
                every rank. The order then depends on the number of ranks.
            collate: `"local"` runs `collate_fn`, padding and any `map` after `batch` on this rank's
                rows alone, so that it pays for no others. What they give may then depend on the
                number of ranks.
            lanes: Runs the steps before `batch` as so many independent streams. Each reads its own
                share of every source and gives an equal part of each batch, and a rank runs only
                its own. Any number of ranks that divides `lanes` gives the same rows. Padding and
                `map` after `batch` see only this rank's.
        """
        from headrace._frameworks.ranks import ends_ragged, resolve

        params = {
            "remainder": remainder,
            "by": by,
            "lanes": lanes,
            **resolve(rank, world_size)._asdict(),
        }
        params["collate"] = "either" if collate == "global" and ends_ragged(self) else collate
        dataset = self._then("distribute", **params)
        vars(dataset)["_place_was_found"] = rank is None and world_size is None
        return dataset

    def on_ray(
        self, actors: int, *, threads: int = 1, block: int | None = None, **options: Any
    ) -> Dataset:
        """The same elements in the same order, with the steps so far run on a Ray cluster.

        The actors start with the first pass and last as long as the dataset. The work of one that
        is lost is done again. Every node must be able to import headrace and read the data.

        Args:
            actors: How many actors share the work.
            threads: The compute threads of each.
            block: Elements in each message. By default 1 after `batch`, and otherwise 64.
            options: Ray's actor options, such as `num_cpus` or `resources`. By default the actors
                are spread over the nodes and reserve nothing.
        """
        from headrace._frameworks.on_ray import transport

        functions = transport(self, actors, block, {**options, "threads": threads})
        return build("on_ray", {"actors": actors}, [self], functions)

    def to_keras(self) -> KerasData:
        """The dataset for `fit`, `evaluate`, `predict` and `validation_data`, on any back end.

        Elements are batches of `x`, `(x, y)` or `(x, y, sample_weight)`, each of which may be a
        nest. Each of Keras's epochs is one pass.
        """
        with needing("keras", "to_keras"):
            from headrace._frameworks.for_keras import KerasData
        return KerasData(self)

    def to_torch(self, device: Any = None) -> TorchLoader:
        """A `DataLoader` of these elements, as PyTorch tensors.

        On the CPU nothing is copied. For a CUDA `device`, each batch is pinned and sent on a side
        stream, one step ahead. Batches of text become lists.
        """
        with needing("torch", "to_torch"):
            from headrace._frameworks.for_torch import TorchLoader
        return TorchLoader(self, device)

    def __getitems__(self, indices: list[int]) -> list[Any]:
        """What a PyTorch `DataLoader` calls for each batch."""
        from headrace._frameworks.by_index import read

        return read(self, indices)

    def to_jax(self, sharding: Any = None) -> JaxLoader:
        """An iterable of JAX arrays, each sent to its devices one step ahead.

        Args:
            sharding: A device, a `Sharding`, a nest of them shaped like the element, or a `Mesh`,
                whose first axis then divides the rows. With several processes, call `distribute`
                first; the arrays are then the global batches.
        """
        with needing("jax", "to_jax"):
            from headrace._frameworks.for_jax import JaxLoader
        return JaxLoader(self, sharding)

    def to_tf(self) -> Any:
        """A `tf.data.Dataset` of the same elements. Each iteration over it is a new pass."""
        with needing("tensorflow", "to_tf"):
            from headrace._frameworks.for_tf import as_tf_dataset
        return as_tf_dataset(self)
