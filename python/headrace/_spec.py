"""What is known of a dataset's elements."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace import _nest
from headrace._errors import DataError
from headrace._values import as_dtype


class TensorSpec:
    """One leaf of an element.

    Attributes:
        shape: Its sizes, with `None` for one that may vary; `None` if even the rank is unknown.
        dtype: A NumPy dtype, `bytes`, `str` or `object`; `None` if unknown.
    """

    def __init__(self, shape: Iterable[int | None] | None = (), dtype: Any = np.float32) -> None:
        self.shape = None if shape is None else tuple(shape)
        is_named = dtype is None or any(dtype is kind for kind in (bytes, str, object))
        self.dtype: Any = dtype if is_named else as_dtype(dtype)

    def __repr__(self) -> str:
        dtype = self.dtype.__name__ if isinstance(self.dtype, type) else self.dtype
        return f"TensorSpec(shape={self.shape}, dtype={dtype})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def admits_shape(self, shape: tuple[int | None, ...] | None) -> bool:
        if self.shape is None or shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(None in (a, b) or a == b for a, b in pairs)


class DatasetSpec:
    """A leaf that is itself a dataset, such as a window."""

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatasetSpec) and self.element_spec == other.element_spec

    def __hash__(self) -> int:
        return hash(repr(self))


def as_specs(signature: Any) -> Any:
    """A nest of our specs from one of anything with `shape` and `dtype`, such as TensorFlow's."""

    def convert(spec: Any) -> TensorSpec:
        is_unranked = getattr(spec.shape, "rank", 0) is None
        return TensorSpec(None if is_unranked else spec.shape, spec.dtype)

    return _nest.map_leaves(convert, signature)


def are_compatible(first: Any, second: Any) -> bool:
    """Whether one element could fit both specs."""
    if isinstance(first, TensorSpec) and isinstance(second, TensorSpec):
        is_unknown = first.dtype is None or second.dtype is None
        return (is_unknown or first.dtype == second.dtype) and first.admits_shape(second.shape)
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(are_compatible, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            are_compatible(spec, second[key]) for key, spec in first.items()
        )
    return TensorSpec(None, None) in (first, second) or bool(first == second)


def conform(value: Any, spec: Any, path: str) -> Any:
    """`value` with the structure and types of `spec`, or an error that says how it differs."""
    if isinstance(spec, tuple | list):
        if isinstance(value, (tuple, list)) and len(value) == len(spec):
            pairs = enumerate(zip(value, spec, strict=True))
            return _nest.rebuild(spec, [conform(x, s, f"{path}[{i}]") for i, (x, s) in pairs])
    elif isinstance(spec, dict):
        if isinstance(value, dict) and value.keys() == spec.keys():
            return {key: conform(value[key], s, f"{path}[{key!r}]") for key, s in spec.items()}
    elif (array := _as_leaf(value, spec)) is not None:
        return array
    found = (
        f"{value.dtype} of shape {value.shape}" if hasattr(value, "dtype") else f"{value!r:.200}"
    )
    raise DataError(
        f"{path} is {found}, but output_signature says {spec}. Correct one, or leave out the "
        "signature."
    )


def _as_leaf(value: Any, spec: TensorSpec) -> np.ndarray[Any, Any] | None:
    try:
        if not isinstance(spec.dtype, np.dtype) or spec.dtype.kind == "O":
            array = np.asarray(value, dtype=object)
            if spec.dtype in (bytes, str) and not all(
                isinstance(x, spec.dtype) for x in array.flat
            ):
                return None
        else:
            found = np.asarray(value)
            if found.dtype.kind in "OSU":
                return None
            array = found.astype(spec.dtype, copy=False)
            if array is not found and spec.dtype.kind in "biu" and (array != found).any():
                return None
    except ValueError:
        return None
    return array if spec.admits_shape(array.shape) else None
