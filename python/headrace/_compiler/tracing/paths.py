"""`pathlib` on traced strings. A path is held as its text, which must be in normal form."""

from __future__ import annotations

import posixpath
from typing import Any

from headrace._compiler.reading.known import is_path_class
from headrace._compiler.reading.obstacle import Obstacle
from headrace._compiler.tracing import text
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import Recorder, Traced, examples


def is_path(value: Any) -> bool:
    return is_path_class(kind_of(value))


def make(rec: Recorder, cls: type, parts: list[Any]) -> Traced:
    """`cls(*parts)`."""
    expected = cls(*examples(parts))
    if "Posix" not in type(expected).__name__:
        raise Obstacle("Windows paths have no native form", "use strings")
    joined = text.call_path_function(rec, posixpath.join, parts)
    return text.run(rec, "normal_path", str(expected), joined).as_kind(type(expected))


def attribute(rec: Recorder, path: Traced, name: str) -> Any:
    if name == "parent":
        return make(rec, path.kind, [text.call_path_function(rec, posixpath.dirname, [path])])
    if name not in ("name", "stem", "suffix"):
        raise Obstacle(f"`.{name}` of a path has no native form", "use os.path")
    last = text.call_path_function(rec, posixpath.basename, [path])
    if name == "name":
        return last
    return text.call_path_function(rec, posixpath.splitext, [last])[name == "suffix"]


def call_method(rec: Recorder, path: Any, name: str, args: list[Any]) -> Any:
    getattr(examples(path), name)(*examples(args))
    if name == "as_posix":
        return text.fspath(path)
    if name == "joinpath":
        return make(rec, kind_of(path), [path, *args])
    if name == "with_suffix" and type(args[0]) is str:
        stem = text.call_path_function(rec, posixpath.splitext, [path])[0]
        return make(rec, path.kind, [text.concat(rec, [stem, args[0]])])
    raise Obstacle(f"`.{name}()` of a path has no native form", "use os.path")
