"""The ways in which files can be named."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

from headrace._errors import WrongTypeError

Path: TypeAlias = str | bytes | os.PathLike[Any]
Paths: TypeAlias = Path | Iterable[Path]


def as_path(path: Any) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise WrongTypeError(f"expected a path, found {type(path).__name__}")
    return str(os.fsdecode(path))


def as_paths(paths: Any) -> tuple[str, ...]:
    """One path or any collection of them. A set is sorted, since its order differs between runs."""
    if getattr(paths, "ndim", None) == 0:
        paths = paths.item()
    if isinstance(paths, (str, bytes, os.PathLike)) or not isinstance(paths, Iterable):
        return (as_path(paths),)
    found = tuple(map(as_path, paths))
    return tuple(sorted(found)) if isinstance(paths, (set, frozenset)) else found
