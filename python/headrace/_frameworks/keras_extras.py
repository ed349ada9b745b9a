"""What a resumed `fit` needs besides the weights: random states, metrics, callbacks' progress."""

from __future__ import annotations

import sys
from typing import Any

import keras
import numpy as np

from headrace._errors import StateError

Arrays = dict[str, np.ndarray]
_PROGRESS = ("best", "best_epoch", "cooldown_counter", "stopped_epoch", "wait")
"""Where Keras's callbacks keep what they have seen."""


def _variables(model: Any) -> dict[str, Any]:
    seeds = (x for x in model.variables if x.name.startswith("seed_generator_state"))
    groups = {"seed": seeds, "metric": model.metrics_variables}
    return {f"{kind}.{at}": x for kind, found in groups.items() for at, x in enumerate(found)}


def _torch_generators() -> dict[str, Any]:
    """On PyTorch, dropout with no seed of its own draws from these."""
    if keras.backend.backend() != "torch":
        return {}
    torch = sys.modules["torch"]
    found = {"torch.cpu": torch.default_generator}
    if torch.cuda.is_initialized():
        found["torch.cuda"] = torch.cuda.default_generators[torch.cuda.current_device()]
    return found


def _named(callbacks: list[Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for callback in callbacks:
        name = type(callback).__name__
        named[f"{name}{sum(key.startswith(name) for key in named)}"] = callback
    return named


def of_this_rank(model: Any) -> Arrays:
    arrays = {name: keras.ops.convert_to_numpy(x) for name, x in _variables(model).items()}
    return arrays | {name: x.get_state().numpy() for name, x in _torch_generators().items()}


def of_callbacks(callbacks: list[Any]) -> Arrays:
    arrays = {}
    for name, callback in _named(callbacks).items():
        for field in _PROGRESS:
            if isinstance(value := getattr(callback, field, None), (int, float, np.number)):
                arrays[f"{name}.{field}"] = np.asarray(value)
        for at, weight in enumerate(getattr(callback, "best_weights", None) or ()):
            arrays[f"{name}.best_weights.{at}"] = weight
    return arrays


def restore_rank(model: Any, arrays: Arrays, *, with_metrics: bool) -> None:
    for name, variable in _variables(model).items():
        if name in arrays and (with_metrics or name.startswith("seed")):
            if arrays[name].shape != tuple(variable.shape):
                raise StateError("checkpoint: the model has other metrics than the saved one")
            variable.assign(arrays[name])
    for name, generator in _torch_generators().items():
        if name in arrays:
            generator.set_state(sys.modules["torch"].from_numpy(arrays[name]))


def restore_callbacks(callbacks: list[Any], arrays: Arrays) -> None:
    for name, callback in _named(callbacks).items():
        for field in _PROGRESS:
            if f"{name}.{field}" in arrays:
                setattr(callback, field, arrays[f"{name}.{field}"].item())
        prefix = f"{name}.best_weights."
        if count := sum(key.startswith(prefix) for key in arrays):
            callback.best_weights = [arrays[f"{prefix}{at}"] for at in range(count)]
