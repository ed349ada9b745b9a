"""Walking nests of tuples, named tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def rebuild(like: tuple[Any, ...] | list[Any], items: list[Any]) -> Any:
    """A tuple or list of the same kind as `like`."""
    if isinstance(like, list):
        return items
    return type(like)(*items) if hasattr(like, "_fields") else tuple(items)


def map_with_path(change: Callable[[str, Any], Any], nest: Any, path: str = "") -> Any:
    """Applies `change` to each leaf and the subscripts that reach it, such as `[0]['image']`."""
    if isinstance(nest, tuple | list):
        return rebuild(nest, [map_with_path(change, x, f"{path}[{i}]") for i, x in enumerate(nest)])
    if isinstance(nest, dict):
        return {key: map_with_path(change, x, f"{path}[{key!r}]") for key, x in nest.items()}
    return change(path, nest)


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, tuple | list):
        return rebuild(nest, [map_leaves(change, item) for item in nest])
    if isinstance(nest, dict):
        return {key: map_leaves(change, item) for key, item in nest.items()}
    return change(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found
