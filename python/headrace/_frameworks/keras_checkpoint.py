"""Saving and resuming `fit`, with the model and the data always at the same step."""

from __future__ import annotations

import json
import os
import sys
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from headrace._errors import PipelineError, StateError
from headrace._frameworks import keras_extras
from headrace._frameworks.keras_call import build, find_call, start_at
from headrace._frameworks.ranks import find_place

if TYPE_CHECKING:
    from headrace._frameworks.for_keras import KerasData

_FORMAT = 1


class Checkpoint(keras.callbacks.Callback):
    """See `KerasData.checkpoint`.

    `checkpoint.json` names the weights that go with it, and is replaced only once they are whole.
    """

    def __init__(self, data: KerasData, folder: str | os.PathLike[str], every: int | None) -> None:
        super().__init__()
        if every is not None and every < 1:
            raise PipelineError("checkpoint: every must be at least 1")
        self._data, self._every = data, every
        self._record = Path(folder) / "checkpoint.json"
        self._weights: str | None = None
        self._others: list[Any] = []
        self._extras: keras_extras.Arrays = {}
        self._epoch = 0
        # Steps of this epoch: before this run, in it, and in it when last saved.
        self._earlier = self._steps = self._saved = 0

    def on_train_begin(self, logs: Any = None) -> None:
        if call := find_call():
            # Going last, it saves what the other callbacks make of each epoch.
            listed = call.variables["callbacks"]
            self._others = [other for other in listed.callbacks if other is not self]
            listed.callbacks = [*self._others, self]
        if not self._record.exists():
            return
        try:
            record = json.loads(self._record.read_text())
            if record["format"] != _FORMAT:
                raise ValueError(f"its format is {record['format']}, not {_FORMAT}")
            weights, epoch, steps, state = (
                record[x] for x in ("weights", "epoch", "steps", "data")
            )
        except (ValueError, KeyError, TypeError) as error:
            raise StateError(
                f"checkpoint: cannot read {self._record}: {error!r}. Upgrade headrace, or remove "
                "the file to start afresh."
            ) from error
        self._data.load_state_dict(state)
        build(self.model, self._data.sample())
        self._weights = Path(weights).name
        self.model.load_weights(self._record.with_name(self._weights))
        if self._extras_of(self._weights).exists():
            with np.load(self._extras_of(self._weights)) as extras:
                self._extras = dict(extras)
        self._earlier = steps
        start_at(self.model, epoch)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        start_at(self.model, None)
        self._epoch, self._steps, self._saved = epoch, 0, 0
        self._data.steps_resumed = self._earlier
        # By now Keras has reset the metrics, and the callbacks have reset themselves.
        if extras := self._extras:
            prefix, self._extras = f"{find_place().rank}/", {}
            own = {k.removeprefix(prefix): x for k, x in extras.items() if k.startswith(prefix)}
            keras_extras.restore_rank(self.model, own, with_metrics=self._earlier > 0)
            keras_extras.restore_callbacks(self._others, extras)

    def _extras_of(self, weights: str) -> Path:
        return self._record.with_name(weights.replace(".weights.h5", ".npz"))

    def _gather_extras(self) -> keras_extras.Arrays:
        own, ranks = keras_extras.of_this_rank(self.model), find_place().world_size
        each = [own] * ranks
        if ranks > 1 and (group := sys.modules.get("torch.distributed")) and group.is_initialized():
            group.all_gather_object(each, own)
        extras = {f"{rank}/{k}": x for rank, arrays in enumerate(each) for k, x in arrays.items()}
        return extras | keras_extras.of_callbacks(self._others)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._steps = batch + 1
        if self._every is None or self._steps - self._saved < self._every:
            return
        self._saved, steps = self._steps, self._earlier + self._steps
        if steps >= (self.params.get("steps") or steps + 1):
            return  # The end of the epoch saves.
        self._save(self._epoch, steps)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._earlier = 0
        self._save(epoch + 1, 0)

    def on_train_end(self, logs: Any = None) -> None:
        start_at(self.model, None)

    def _save(self, epoch: int, steps: int) -> None:
        extras: Any = self._gather_extras()
        if find_place().rank != 0:
            return
        self._record.parent.mkdir(parents=True, exist_ok=True)
        weights = f"{uuid.uuid4().hex}.weights.h5"
        self.model.save_weights(self._record.with_name(weights))
        np.savez(self._extras_of(weights), **extras)
        record = {
            "format": _FORMAT,
            "weights": weights,
            "epoch": epoch,
            "steps": steps,
            "data": self._data.state_dict(),
        }
        partial = self._record.with_suffix(".partial")
        partial.write_text(json.dumps(record))
        partial.replace(self._record)
        if self._weights is not None:
            self._record.with_name(self._weights).unlink(missing_ok=True)
            self._extras_of(self._weights).unlink(missing_ok=True)
        self._weights = weights
