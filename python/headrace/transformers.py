"""Hugging Face's `Trainer`, fed by headrace.

```py
from headrace.transformers import Trainer
```
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

from headrace._frameworks import needing

with needing("transformers", "headrace.transformers"):
    import transformers

import torch

from headrace import _generators, _native, _nest, text
from headrace._core import Core
from headrace._errors import PipelineError
from headrace._frameworks import dividing, in_accelerate, packed_rows
from headrace._frameworks.for_torch import TorchLoader
from headrace._frameworks.ranks import Place, name_of, params_of, place_of, steps_of
from headrace.torch._loader import remake

__all__ = ["Trainer"]


class _Examples:
    """One rank's examples of a batch, which pass through the pipeline untouched."""

    def __init__(self, rows: list[Any]) -> None:
        self.rows = rows


def _as_python(leaf: Any) -> Any:
    """A leaf as collators expect it. They take a label that is no `int` for a float."""
    is_text = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OU"
    return leaf.tolist() if is_text or isinstance(leaf, np.generic) else leaf


def _widened(batch: Any) -> Any:
    """A batch with its ids as int64, which losses and embeddings need."""
    for key in ("input_ids", "labels") if isinstance(batch, MutableMapping) else ():
        if torch.is_tensor(ids := batch.get(key)) and ids.dtype in _NARROW:
            batch[key] = ids.long()
    return batch


_NARROW = (torch.int16, torch.int32, torch.uint16, torch.uint32)


class _Collating(TorchLoader):
    """Calls the trainer's collator on the consumer's thread, with draws that follow the place."""

    collate: Callable[[list[Any]], Any]
    seed: int
    wanted: frozenset[str] | None
    """The keys of a ready-made batch that are passed on."""
    taken: frozenset[str]
    """The arguments of the model."""
    has_own_collator: bool
    """Whether it is the user's. The library's own would undo the packing of rows."""
    has_packed = False

    def _first_rows(self, batch: Any, count: int, rows: int) -> Any:
        if isinstance(batch, _Examples):
            return _Examples(batch.rows[:count])
        return super()._first_rows(batch, count, rows)

    def _convert(self, element: Any) -> Any:
        is_rows = isinstance(element, _Examples)
        if packed_rows.needs_translating(element.rows[0] if is_rows else element, self.taken):
            self.has_packed = True
            if is_rows and self.has_own_collator:
                return self._collated([text.packed_inputs(row) for row in element.rows])
            if is_rows:
                element = {k: np.stack([row[k] for row in element.rows]) for k in element.rows[0]}
            element = text.packed_inputs(element)
        elif is_rows:
            return self._collated(element.rows)
        if self.wanted is not None and isinstance(element, Mapping):
            wanted = self.wanted | {"position_ids"} if self.has_packed else self.wanted
            element = {key: value for key, value in element.items() if key in wanted}
        return _widened(super()._convert(element))

    def _collated(self, rows: list[Any]) -> Any:
        assert self._current and self._place
        state = self._current.state_dict()
        key = _native.key_of(self.seed, state["epoch"], self._place.rank)
        generators = _generators.wrap(_generators.global_generators())
        kept = [generator.get() for generator in generators]
        try:
            rows = _nest.map_leaves(_as_python, rows)
            seeder = _generators.seeder(enumerate(generators))
            seed = _native.key_of(key, state["position"], 0)
            return _widened(seeder.call(self.collate, rows, seed))
        finally:
            for generator, before in zip(generators, kept, strict=True):
                generator.set(before)


def _is_batched(pipeline: Core) -> bool:
    for step in steps_of(pipeline):
        if name_of(step) == "unbatch":
            return False
        if "batch_size" in params_of(step) or name_of(step) in _BATCHING:
            return True
    return False


_BATCHING = ("distribute", "bucket_by_sequence_length", "group_by_window", "batch_by_size")


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, with the same arguments.

    A Hugging Face or PyTorch dataset goes through `headrace.torch.DataLoader`. A headrace dataset
    of examples is batched and collated as the arguments say, and one of batches is used as it is.
    Either is divided among the ranks, and a resumed run gets the batches of an unbroken one.
    Rows of `pack` reach the model with their documents kept apart.
    """

    _fed: Any = None
    _latest: tuple[_Collating, ...] = ()
    """The loaders of the latest headrace datasets, for training and for evaluation."""
    _has_checked_packing = False
    _resumed_from: str | None = None

    @property
    def _data_seed(self) -> int:
        return (self.args.seed if self.args.data_seed is None else self.args.data_seed) % 2**63

    def _get_dataloader(
        self,
        dataset: Any,
        description: str,
        batch_size: int,
        sampler_fn: Any = None,
        is_training: bool = False,
        dataloader_key: str | None = None,
    ) -> Any:
        if isinstance(dataset, (Core, TorchLoader)):
            pipeline = dataset if isinstance(dataset, Core) else dataset.pipeline
            wrapper = self._feed(pipeline, description, batch_size, is_training)
        else:
            arguments = dataset, description, batch_size, sampler_fn, is_training, dataloader_key
            wrapper = super()._get_dataloader(*arguments)
            inner = getattr(wrapper, "dataloader", wrapper)
            in_accelerate.install()
            in_accelerate.adopt(inner, functools.partial(remake, None, self._data_seed))
            if not isinstance(dataset, torch.utils.data.IterableDataset):
                # It only seeds the workers, and would tie the loader to their number.
                inner.base_dataloader.worker_init_fn = None
        if is_training:
            self._fed = wrapper
        return wrapper

    def _feed(self, pipeline: Any, description: str, batch_size: int, is_training: bool) -> Any:
        args, accelerator = self.args, self.accelerator
        place = in_accelerate.place_for(accelerator.prepare_data_loader)
        accelerator._dataloaders.pop()
        if _is_batched(pipeline):
            loader = _Collating(pipeline)
            if place_of(pipeline) is None:
                loader = _Collating(pipeline.distribute(*place, remainder="pad"))
                loader._place = place
        else:
            loader = _Collating(self._batches(pipeline, batch_size, place, is_training))
            loader._place = place
        loader._keeps_filler = loader._place is not None and not is_training
        loader.collate = self._get_collator_with_removed_columns(self.data_collator, description)
        loader.seed = self._data_seed
        self._set_signature_columns_if_needed()
        loader.taken = frozenset(self._signature_columns)
        loader.wanted = loader.taken if args.remove_unused_columns else None
        loader.has_own_collator = not str(getattr(self.data_collator, "__module__", "")).startswith(
            "transformers."
        )
        self._latest = (loader,) if is_training else (*self._latest[:1], loader)
        wrapper = in_accelerate.feed(loader, accelerator.device)
        wrapper._is_accelerate_prepared = True
        return wrapper

    def _batches(self, pipeline: Any, batch_size: int, place: Place, is_training: bool) -> Any:
        args = self.args
        if (given := place_of(pipeline)) and given.world_size == place.world_size > 1:
            pipeline = dividing.undivide(pipeline, place.world_size)
        strategy = (
            getattr(args, "train_sampling_strategy", "random") if is_training else "sequential"
        )
        if strategy not in ("random", "sequential"):
            raise PipelineError(
                f"Trainer: train_sampling_strategy={strategy!r} needs every example's length. "
                "Leave it out, and end the headrace dataset with bucket_by_sequence_length."
            )
        if strategy == "random" and pipeline._plan.is_indexed() and pipeline.cardinality() >= 0:
            is_shuffled = any(name_of(step) == "shuffle" for step in steps_of(pipeline))
            pipeline = pipeline if is_shuffled else pipeline.shuffle(seed=self._data_seed)
        size = batch_size * (1 if self.accelerator.split_batches else place.world_size)
        batches = pipeline.batch(size, args.dataloader_drop_last, collate_fn=_Examples)
        return batches.distribute(*place, remainder="pad", collate="local")

    def _prepare_inputs(self, inputs: Any) -> Any:
        inputs = super()._prepare_inputs(inputs)
        if not any(loader.has_packed for loader in self._latest) or "position_ids" not in inputs:
            return inputs
        if not self._has_checked_packing:
            packed_rows.check_keeps_apart(self.model_wrapped, inputs["input_ids"])
            self._has_checked_packing = True
        # A mask or a cache would have the model take each row for one document.
        inputs = {key: value for key, value in inputs.items() if key != "attention_mask"}
        attention = getattr(getattr(self.model, "config", None), "_attn_implementation", None)
        if "flash" in str(attention):
            # It looks for documents only in a batch of one row.
            shape = inputs["position_ids"].shape
            inputs |= {
                k: x.reshape(1, -1) for k, x in inputs.items() if getattr(x, "shape", 0) == shape
            }
        return inputs | {"use_cache": False}

    def prediction_step(self, *arguments: Any, **options: Any) -> Any:
        loss, *others = super().prediction_step(*arguments, **options)
        active = self.accelerator.gradient_state.active_dataloader
        mask = getattr(active, "_latest_mask", None)
        if loss is not None and mask is not None and active.end_of_dataloader:
            # The last batch's loss is counted as if its rows had filled the first ranks.
            parts = torch.stack([loss * int(mask.sum()), loss.new_tensor(int(mask.sum()))])
            total, rows = self.accelerator.reduce(parts, "sum")
            loss = total / rows
        return loss, *others

    # The trainer resumes by counting batches, which tells the place only if epochs have a length.

    def _place_file(self, checkpoint: str) -> str:
        return os.path.join(checkpoint, f"headrace_state_{self.args.process_index}.pth")

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if self._fed is not None and not transformers.trainer_utils.has_length(self._fed):
            torch.save(self._fed.state_dict(), self._place_file(output_dir))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        self._resumed_from = checkpoint

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if self._resumed_from and os.path.exists(path := self._place_file(self._resumed_from)):
            dataloader.load_state_dict(torch.load(path, weights_only=True))
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)
