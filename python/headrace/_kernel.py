"""The one way in which Python's functions reach a native kernel."""

from __future__ import annotations

from _thread import get_ident
from typing import Any

from headrace import _native, _pitfalls

_intercepting: list[int] = []


def apply(kernel: str, /, *inputs: Any, **params: Any) -> Any:
    """Runs a kernel on `inputs`, which are elements' values, with `params`, which become JSON.

    The function compiler records these calls, so a wrapper should do nothing else with `inputs`.
    """
    if _intercepting and get_ident() in _intercepting:
        raise Intercepted
    return _pitfalls.watch(_native.call_kernel(kernel, inputs, params))


class Intercepted(BaseException):
    """Code that the compiler took to be constant has reached a kernel, and must be traced."""


class Interception:
    """Within this, `apply` raises `Intercepted` on this thread."""

    def __enter__(self) -> None:
        _intercepting.append(get_ident())

    def __exit__(self, *_: object) -> None:
        _intercepting.remove(get_ident())
