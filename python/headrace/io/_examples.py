"""Parsing and encoding TensorFlow's `Example` and `SequenceExample`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from headrace._kernel import apply
from headrace.io._features import Feature, as_params


def parse_single_example(
    serialized: Any,
    features: Mapping[str, Feature] | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> Any:
    """A dict of the described features of an Example. Inside `map`, many are parsed at once.

    Without `features`, it holds every feature, as a one-dimensional array.
    """
    return apply("parse_example", serialized, features=as_params(features))


def parse_example(
    serialized: Any,
    features: Mapping[str, Feature] | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> Any:
    """Like `parse_single_example`, for a batch of records. It is no faster.

    A `VarLenFeature` gives an object array of each record's array, and a
    `FixedLenSequenceFeature` is padded to the longest.
    """
    return apply("parse_example", serialized, features=as_params(features))


def parse_single_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Feature] | None = None,
    sequence_features: Mapping[str, Feature] | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> Any:
    """Two dicts: the context and the feature lists of a SequenceExample.

    A `FixedLenSequenceFeature` gives an array whose first axis is the steps, and a
    `VarLenFeature` an object array of each step's array. With no descriptions, everything is
    given as a `VarLenFeature` would be.
    """
    return apply(
        "parse_single_sequence_example",
        serialized,
        context_features=as_params(context_features),
        sequence_features=as_params(sequence_features),
    )


def encode_example(features: Mapping[str, Any]) -> Any:
    """The serialized Example for a dict of numbers, strings, and arrays or lists of them.

    Arrays are flattened. Floats are stored as float32, integers and booleans as int64, and `str`
    as UTF-8. `None` and `[]` are stored as a missing feature.
    """
    return apply("encode_example", _each_value(features, _untyped_if_empty))


def encode_sequence_example(context: Mapping[str, Any], feature_lists: Mapping[str, Any]) -> Any:
    """The serialized SequenceExample. Each feature list is a list of steps, or an array of them."""
    context = _each_value(context, _untyped_if_empty)
    return apply("encode_example", context, _each_value(feature_lists, _steps))


def _each_value(features: Any, change: Any) -> Any:
    if not isinstance(features, Mapping):
        return features
    return {
        name: change(value) if type(value) is list else value for name, value in features.items()
    }


def _untyped_if_empty(value: Any) -> Any:
    """NumPy would take an empty list for floats."""
    return () if type(value) is list and not value else value


def _steps(steps: list[Any]) -> tuple[Any, ...]:
    return tuple(map(_untyped_if_empty, steps))
