"""NumPy functions that have no rule, written with those that have one.

The tracer follows these as it does a user's function, so they may branch on the element. It has
called NumPy on the traced element already. Where NumPy would raise for another, so must they.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_MOST_COMPARISONS = 64


def _needs(holds: Any, what: str) -> None:
    if not holds:
        _decline(what)


def _decline(what: str) -> None:
    """Its argument is a constant, so it is called and not traced, and the error gets out."""
    raise NotImplementedError(f"this call has no native form: {what}")


def _astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


def _rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    for turns in range(3):
        if k % 4 == turns:
            return np.rot90(m, turns, axes)
    return np.rot90(m, 3, axes)


def _rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis, start = axis % a.ndim, start + a.ndim if start < 0 else start
    return np.moveaxis(a, axis, start - 1 if axis < start else start)


def _vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 0)


def _hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


def _dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 2)


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        if np.size(a) == 0:
            raise ZeroDivisionError
        return np.mean(a, axis)
    a, weights = np.asarray(a), np.asarray(weights)
    _needs(weights.ndim == 1 and type(axis) is int, "weights are native only along one axis")
    dtype = np.result_type(a.dtype, weights.dtype, "f8" if a.dtype.kind in "biu" else a.dtype)
    total = weights.sum(dtype=dtype)
    if a.shape[axis] != len(weights) or total == 0:
        raise ValueError
    weights = weights.reshape((-1,) + (1,) * (a.ndim - 1 - axis % a.ndim))
    return np.multiply(a, weights, dtype=dtype).sum(axis) / total


def _diff(a: Any, *, axis: int = -1) -> Any:
    a = np.asarray(a)
    before = (slice(None),) * (axis % a.ndim)
    later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
    return later != earlier if a.dtype.kind == "b" else later - earlier


def _isin(element: Any, test_elements: Any) -> Any:
    wanted = np.ravel(test_elements)
    _needs(len(wanted) <= _MOST_COMPARISONS, "for many values, index a table of bools")
    return np.asarray((np.expand_dims(element, -1) == wanted).any(-1))


def _insert(arr: Any, obj: Any, values: Any) -> Any:
    _needs(
        np.asarray(obj).ndim == 0 and np.asarray(values).ndim <= 1, "it is native at one position"
    )
    arr = np.ravel(arr)
    if not -len(arr) <= obj <= len(arr):
        raise IndexError
    return np.concatenate([arr[:obj], np.array(values, arr.dtype, ndmin=1), arr[obj:]])


def _below_diagonal(m: Any, k: Any) -> Any:
    _needs(np.ndim(m) >= 2, "it is native on matrices")
    rows, columns = np.shape(m)[-2:]
    return np.arange(rows)[:, None] >= np.arange(columns) - k


def _tril(m: Any, k: Any = 0) -> Any:
    return np.where(_below_diagonal(m, k), m, np.zeros((), np.asarray(m).dtype))


def _triu(m: Any, k: Any = 0) -> Any:
    return np.where(_below_diagonal(m, k - 1), np.zeros((), np.asarray(m).dtype), m)


COMPOSITES: dict[object, Callable[..., Any]] = {
    np.astype: _astype,
    np.average: _average,
    np.diff: _diff,
    np.dsplit: _dsplit,
    np.hsplit: _hsplit,
    np.insert: _insert,
    np.isin: _isin,
    np.rollaxis: _rollaxis,
    np.rot90: _rot90,
    np.tril: _tril,
    np.triu: _triu,
    np.vsplit: _vsplit,
}
