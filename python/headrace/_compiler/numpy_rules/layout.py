"""Whether NumPy's result would lie in memory in C order, as every native array does.

The order changes no item. It decides in which order NumPy adds floats, and whether a call that asks
for C order copies.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from headrace._compiler.numpy_rules import shapes
from headrace._compiler.numpy_rules.operands import Emit, example, is_sequence

_IN_ORDER = (np.ascontiguousarray, np.ravel, "ravel", "flatten", "copy")
_KEEP_ORDER = (
    *(np.reshape, "reshape", np.squeeze, "squeeze", np.expand_dims),
    *(np.atleast_1d, np.atleast_2d, np.atleast_3d),
)
_MAY_RETURN_INPUT = (np.asarray, np.asanyarray, np.array, "astype")


def is_strided(emit: Emit, value: Any) -> bool:
    """Whether it is, or holds, an array that NumPy may have in another order than C's."""
    if is_sequence(emit, value):
        return any(is_strided(emit, item) for item in value)
    if emit.is_traced(value):
        return bool(value.is_strided)
    return isinstance(value, np.ndarray) and not value.flags.c_contiguous


def gives_strided(emit: Emit, key: Any, result: Any, args: list[Any], kwargs: Any) -> bool:
    """Whether, for some element, the call's result may be in another order than C's."""
    order = kwargs.get("order", args[1] if key == "copy" and len(args) > 1 else None)
    if np.ndim(result) == 0 or order == "C" or (key in _IN_ORDER and order is None):
        return False
    takes_strided = is_strided(emit, [*args, *kwargs.values()])
    if key is operator.getitem:
        return takes_strided or not _takes_rows(emit, args[1])
    if key in _KEEP_ORDER or key in _MAY_RETURN_INPUT:
        return takes_strided
    if key in shapes.VIEW_RULES or key is np.broadcast_to:
        return True
    # A new array follows the order of those that it is computed from.
    return takes_strided and np.ndim(result) > 1


def _takes_rows(emit: Emit, index: Any) -> bool:
    """Whether an index picks whole rows, so that it keeps C order."""
    items = list(index) if is_sequence(emit, index) and isinstance(index, tuple) else [index]
    written = [item for item in items if item is not None]

    def is_whole(item: Any) -> bool:
        parts = (item.start, item.stop, item.step) if type(item) is slice else (item,)
        return item is ... or all(part is None for part in parts)

    while written and is_whole(written[-1]):
        written.pop()
    *leading, last = written or [slice(None)]
    if any(item is ... or type(item) is slice or np.ndim(example(emit, item)) for item in leading):
        return False
    return type(last) is not slice or last.step is None
