"""How each NumPy call that the compiler knows is recorded as kernels.

A rule is called as `rule(emit, result, *args, **kwargs)`, with the user's arguments and NumPy's
result for the example. It may rely on the example's dtypes and ranks, but never on its sizes or
items. It returns the handle of the result, or raises `NotImplementedError` with what to write
instead. Where NumPy would raise for some element, a kernel fails for it.
"""

from __future__ import annotations

import inspect
import operator
from typing import Any

import numpy as np

from headrace._compiler.numpy_rules import creation, indexing, math, reductions, searching, shapes
from headrace._compiler.numpy_rules.layout import gives_strided
from headrace._compiler.numpy_rules.operands import Emit, Rule

__all__ = ["RULES", "VIEWS", "Emit", "Rule", "gives_strided"]


def _checked(rule: Rule) -> Rule:
    """Has a rule decline arguments that it does not know, and any result unlike NumPy's."""

    def checked(emit: Emit, result: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            inspect.signature(rule).bind(emit, result, *args, **kwargs)
        except TypeError as error:
            raise NotImplementedError(f"this form of the call is not native: {error}") from None
        if type(result) in (bool, int, float):
            result = np.asarray(result)[()]
        handle = rule(emit, result, *args, **kwargs)
        if isinstance(result, (np.ndarray, np.generic)):
            native = np.asarray(emit.example(handle))
            is_text = native.dtype.kind in "OSU"
            if native.ndim != result.ndim or (native.dtype != result.dtype and not is_text):
                raise NotImplementedError("these dtypes do not combine natively; cast them to one")
        return handle

    return checked


RULES: dict[object, Rule] = {
    key: _checked(rule)
    for module in (creation, indexing, math, reductions, searching, shapes)
    for key, rule in module.RULES.items()
}

# The keys whose NumPy result may share memory with an input; some only with `copy=False`.
VIEWS: set[object] = {
    operator.getitem,
    *creation.VIEW_RULES,
    *shapes.VIEW_RULES,
}
