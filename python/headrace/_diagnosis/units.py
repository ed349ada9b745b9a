"""Quantities as people read them."""

from __future__ import annotations

from collections.abc import Iterable

PLURALS = {"batch": "batches", "example": "examples"}


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{rounded(seconds / scale)} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{rounded(count / scale)} {unit}"
    return f"{count:.0f} bytes"


def rounded(number: float) -> str:
    """Three significant digits, or all the whole ones."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def is_batched(steps: Iterable[str]) -> bool:
    """Whether a pipeline gives batches, from the names of its steps, last first."""
    changes = (name for name in steps if "batch" in name or name.startswith("bucket"))
    return next(changes, "unbatch") != "unbatch"
