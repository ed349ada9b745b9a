"""The one way in which Python's functions reach a native kernel."""

from __future__ import annotations

from typing import Any

from headrace import _native


def apply(kernel: str, /, *inputs: Any, **params: Any) -> Any:
    """Runs a kernel on `inputs`, which are elements' values, with `params`, which become JSON."""
    return _native.call_kernel(kernel, inputs, params)
