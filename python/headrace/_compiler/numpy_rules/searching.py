"""Rules for finding places in sorted arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._compiler.numpy_rules.operands import (
    Emit,
    Rule,
    constant,
    convert,
    dtype_of,
    has_traced,
    ufunc,
)


def _searchsorted(emit: Emit, result: Any, a: Any, v: Any, side: Any = "left") -> Any:
    dtype = np.promote_types(dtype_of(emit, a), dtype_of(emit, v))
    edges, items = (convert(emit, x, dtype, wrap=True) for x in (a, v))
    is_fixed = not has_traced(emit, a)
    if is_fixed and not np.array_equal(np.sort(edges), edges, equal_nan=True):
        raise NotImplementedError("the array is not sorted; sort it first")
    right = constant(emit, side, "side") == "right"
    return emit("searchsorted", items, edges, right=right, is_sorted=is_fixed)


def _digitize(emit: Emit, result: Any, x: Any, bins: Any, right: Any = False) -> Any:
    side = "left" if constant(emit, right, "right") else "right"
    edges = np.asarray(constant(emit, bins, "bins"))
    if len(edges) == 0 or not edges[0] > edges[-1]:
        return _searchsorted(emit, result, edges, x, side)
    from_end = _searchsorted(emit, result, edges[::-1].copy(), x, side)
    return ufunc(emit, "subtract", np.int64(len(edges)), from_end)


RULES: dict[object, Rule] = {
    np.searchsorted: _searchsorted,
    "searchsorted": _searchsorted,
    np.digitize: _digitize,
}
