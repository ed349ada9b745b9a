"""What a trainer is doing with a loader, which none of them tells it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any


def callers(*modules: str) -> Iterator[tuple[str, Any]]:
    """The name and `self` of each method of these modules on the stack, innermost first."""
    frame: Any = sys._getframe() if any(name in sys.modules for name in modules) else None
    while frame and (frame := frame.f_back):
        if frame.f_globals.get("__name__") in modules and "self" in frame.f_code.co_varnames:
            yield frame.f_code.co_name, frame.f_locals.get("self")


def _in_lightning(module: str, method: str) -> Any:
    found = callers(f"lightning.pytorch.loops.{module}", f"pytorch_lightning.loops.{module}")
    return next((owner for name, owner in found if name == method), None)


class LightningSave:
    """A checkpoint that Lightning is making.

    Attributes:
        is_epoch_over: As it may be before the loader's end, with `limit_train_batches`.
        held: The batches that it has taken and not yet trained on.
    """

    def __init__(self, loop: Any) -> None:
        self.is_epoch_over: bool = loop.epoch_loop.batch_progress.is_last_batch
        self.held = len(getattr(loop._data_fetcher, "batches", ()))


def lightning_save() -> LightningSave | None:
    loop = _in_lightning("fit_loop", "on_save_checkpoint")
    return None if loop is None else LightningSave(loop)


def lightning_reads_ahead() -> bool:
    """It does so, by one batch, from a loader that has no length."""
    return _in_lightning("fetchers", "__iter__") is not None


def load_what_lightning_skips() -> None:
    """Lightning leaves the loaders' states unused if the checkpoint is from the end of an epoch."""
    loop = _in_lightning("fit_loop", "setup_data")
    if states := getattr(loop, "_combined_loader_states_to_load", None):
        loop._combined_loader_states_to_load = []
        loop._combined_loader._load_state_dicts(states)


def accelerate_readers() -> list[Any]:
    """Accelerate's wrappers through which the data is being read, innermost first."""
    return [owner for _, owner in callers("accelerate.data_loader")]


def accelerate_deals() -> bool:
    """Whether it is asking, as one that reads all ranks' elements and deals them out."""
    dealers = ("DataLoaderDispatcher", "IterableDatasetShard")
    return any(type(reader).__name__ in dealers for reader in accelerate_readers())


def library_trainer() -> Any:
    """The `Trainer` of `transformers` that is asking, unless it is headrace's."""
    trainer = next((owner for _, owner in callers("transformers.trainer")), None)
    return None if hasattr(trainer, "_feed") else trainer


def accelerate_restores() -> bool:
    """Whether it is loading a checkpoint, which holds each rank's own generators too."""
    return any(name == "load_state" for name, _ in callers("accelerate.accelerator"))
