"""Reading a module's variables, in which Python 3.15's `lazy import` leaves placeholders."""

from __future__ import annotations

import contextlib
import types
from typing import Any

_PLACEHOLDER = getattr(types, "LazyImportType", None)


def is_lazy(value: Any) -> bool:
    return type(value) is _PLACEHOLDER


def variable(scope: dict[str, Any], name: str, default: Any = None) -> Any:
    """As `scope.get`, except that a lazy import is carried out, as it is when code reads it.

    One that fails stays a placeholder, so that the code which needs it raises the error.
    """
    if is_lazy(scope.get(name)):
        with contextlib.suppress(Exception):
            scope[name] = scope[name].resolve()
    return scope.get(name, default)
