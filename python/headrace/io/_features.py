"""Descriptions of the features of an Example.

A `dtype` is NumPy's or TensorFlow's, `bytes`, or `str` for bytes that are to be read as UTF-8.
Examples store float32 and int64; a value that does not fit a narrower dtype is an error.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from headrace._errors import WrongTypeError
from headrace._values import as_dtype, as_parameter


@dataclass(frozen=True)
class FixedLenFeature:
    """A feature of one shape. It must be present, unless it has a `default_value`."""

    shape: Sequence[int] | int
    dtype: Any
    default_value: Any = None

    @cached_property
    def _params(self) -> dict[str, Any]:
        return _describe("fixed", self)


@dataclass(frozen=True)
class VarLenFeature:
    """A feature of any length, as a one-dimensional array. A missing one is empty."""

    dtype: Any

    @cached_property
    def _params(self) -> dict[str, Any]:
        return _describe("variable", self)


@dataclass(frozen=True)
class FixedLenSequenceFeature:
    """Any number of steps of one shape. `parse_example` pads a batch with `default_value`.

    With `allow_missing`, which an Example's features need, a missing feature has no steps.
    """

    shape: Sequence[int] | int
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None

    @cached_property
    def _params(self) -> dict[str, Any]:
        return _describe("sequence", self)


Feature: TypeAlias = FixedLenFeature | VarLenFeature | FixedLenSequenceFeature
_PRESENCE = {
    "FixedLenFeature": "fixed",
    "VarLenFeature": "variable",
    "FixedLenSequenceFeature": "sequence",
}


def type_name(dtype: Any) -> str:
    is_string = isinstance(dtype, str) and dtype == "string"
    return "bytes" if is_string else str(as_parameter(as_dtype(dtype)))


def _item(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return list(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return int(value) if isinstance(value, bool) else value


def _describe(presence: str, feature: Any) -> dict[str, Any]:
    shape, default = getattr(feature, "shape", ()), getattr(feature, "default_value", None)
    items = None if default is None else np.asarray(default, dtype=object).flat
    return {
        "presence": presence,
        "dtype": type_name(feature.dtype),
        "shape": [shape] if isinstance(shape, (int, np.integer)) else list(shape),
        "default_value": None if items is None else [_item(item) for item in items],
        "allow_missing": getattr(feature, "allow_missing", False),
    }


def as_params(features: Mapping[str, Feature] | None) -> dict[str, Any] | None:
    """The descriptions as the parser takes them. TensorFlow's classes of these names work too."""
    if features is None:
        return None
    params = {}
    for name, feature in features.items():
        params[name] = getattr(feature, "_params", None)
        if params[name] is None:
            kind = type(feature).__name__
            if kind not in _PRESENCE:
                raise WrongTypeError(
                    f"feature '{name}' is described by a {kind}. Use {', '.join(_PRESENCE)}."
                )
            params[name] = _describe(_PRESENCE[kind], feature)
    return params
