"""NumPy's handling of floating-point errors, carried from the consumer to the functions of a pass.

`np.errstate` holds for one thread only, and functions run on others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

strict: dict[str, Any] | None = None
"""The settings under which the latest pass began, if they do more than warn."""


def note() -> None:
    """Takes the settings of this thread for the pass that it is starting."""
    global strict
    found = np.geterr()
    is_strict = not {"raise", "call"}.isdisjoint(found.values())
    settings = {**found, "call": np.geterrcall()} if is_strict else None
    if settings != strict:
        strict = settings


def applied(call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, made under the settings that were noted."""
    return call if strict is None else np.errstate(**strict)(call)
