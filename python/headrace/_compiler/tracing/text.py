"""Python's operations on traced `str` and `bytes`: as much as paths and labels need."""

from __future__ import annotations

import operator
import os
import posixpath
import re
import sys
from typing import Any

import numpy as np

from headrace._compiler.reading.known import is_path_class
from headrace._compiler.reading.obstacle import Obstacle
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import NUMBERS, Recorder, Traced, Unusual, examples, varies
from headrace._pitfalls import as_type_of

_REMEDY = "use hr.text, or do it in a map of its own"
PATH_FUNCTIONS = {
    posixpath.basename: "basename",
    posixpath.dirname: "dirname",
    posixpath.splitext: "splitext",
    posixpath.join: "join_path",
}
# The parameters of each method, with their defaults.
_METHODS: dict[str, dict[str, Any]] = {
    **{name: {"sep": None, "maxsplit": -1} for name in ("split", "rsplit")},
    **{name: {"chars": None} for name in ("strip", "lstrip", "rstrip")},
    **{
        name: {"affix": None} for name in ("startswith", "endswith", "removeprefix", "removesuffix")
    },
    "replace": {"old": None, "new": None},
    "lower": {},
    "upper": {},
}


def is_text(value: Any) -> bool:
    return issubclass(kind_of(value), str | bytes)


def _unsupported(what: str) -> Obstacle:
    return Obstacle(f"{what} has no native form", _REMEDY)


def run(rec: Recorder, op: str, expected: Any, *inputs: Any) -> Any:
    """Records a text operation, for which Python gives `expected`."""
    found = rec.builtin({"text": op}, *inputs)
    if type(expected) in NUMBERS:
        found = found.as_kind(type(expected))
    found = list(found) if type(expected) is list else found
    if examples(found) != expected:
        raise Unusual("this text is left to Python")
    return found


def concat(rec: Recorder, parts: list[Any]) -> Any:
    values = examples(parts)
    return run(rec, "concat", values[0][:0].join(values), *parts)


def operate(rec: Recorder, function: Any, operands: list[Any]) -> Any:
    expected = function(*examples(operands))
    if function is operator.mod and type(operands[0]) is str:
        return _fill_percents(rec, operands[0], operands[1], expected)
    if function is operator.add and all(map(is_text, operands)):
        return concat(rec, operands)
    if function in (operator.eq, operator.ne) and type(expected) is bool:
        if not all(map(is_text, operands)):
            kinds = (*NUMBERS, str, bytes, type(None), tuple, list)
            if all(kind_of(operand) in kinds for operand in operands):
                return expected
            raise _unsupported("this comparison")
        first, second = examples(operands)
        equal = run(rec, "equal", as_type_of(first, second) == second, *operands)
        return equal if function is operator.eq else rec.call(operator.not_, [equal], {})
    raise _unsupported(f"`{function.__name__}` on text")


def contains(rec: Recorder, text: Any, part: Any) -> Any:
    if not is_text(part):
        raise _unsupported("looking for a number in bytes")
    return run(rec, "contains", examples(part) in examples(text), text, part)


def get_item(rec: Recorder, text: Any, index: Any) -> Any:
    expected = examples(text)[examples(index)]
    if type(index) is not slice:
        return run(rec, "at", expected, text, index)
    if index.step is not None:
        raise _unsupported("a slice of text with a step")
    start = 0 if index.start is None else index.start
    return run(
        rec, "slice", expected, text, start, sys.maxsize if index.stop is None else index.stop
    )


def fspath(path: Any) -> Any:
    if type(path) is not Traced:
        return os.fspath(path)
    return path.as_kind(type(os.fspath(path.example))) if is_path_class(path.kind) else path


def call_path_function(rec: Recorder, function: Any, args: list[Any]) -> Any:
    args = [fspath(arg) for arg in args]
    return run(rec, PATH_FUNCTIONS[function], function(*examples(args)), *args)


def call_method(rec: Recorder, text: Any, name: str, args: list[Any], kwargs: Any) -> Any:
    expected = getattr(examples(text), name)(*examples(args), **examples(kwargs))
    if name in ("encode", "decode"):
        settings = [*args, *kwargs.values()]
        if varies(settings) or not {str(s).lower() for s in settings} <= {
            "utf-8",
            "utf8",
            "strict",
        }:
            raise _unsupported("an encoding other than UTF-8")
        return run(rec, name, expected, text)
    if name == "join" and isinstance(args[0], list | tuple):
        return concat(rec, [part for item in args[0] for part in (text, item)][1:] or [expected])
    if name == "format" and type(text) is str:
        return _fill_braces(rec, text, args, kwargs, expected)
    if name in ("startswith", "endswith") and len(args) == 1 and type(args[0]) is tuple:
        return any(call_method(rec, text, name, [affix], {}) for affix in args[0])
    if name not in _METHODS or len(args) > len(_METHODS[name]) or kwargs.keys() - _METHODS[name]:
        raise _unsupported(f"`.{name}()` on text")
    given = _METHODS[name] | dict(zip(_METHODS[name], args, strict=False)) | kwargs
    return run(rec, name, expected, text, *given.values())


def _fill_braces(rec: Recorder, template: str, args: Any, kwargs: Any, expected: str) -> Any:
    import string

    parts, unnamed = [""], iter(args)
    for literal, field, spec, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if field is not None:
            if conversion or "{" in (spec or "") or not re.fullmatch(r"\w*", field):
                raise _unsupported("this format")
            value = (
                next(unnamed)
                if not field
                else args[int(field)]
                if field.isdigit()
                else kwargs[field]
            )
            parts.append(rec.call(format, [value, spec], {}))
    return run(rec, "concat", expected, *parts)


def _fill_percents(rec: Recorder, template: str, values: Any, expected: str) -> Any:
    first, *pieces = re.split(r"%(s|(?:0\d+)?d)", template)
    values = values if type(values) is tuple else (values,)
    if "%" in "".join([first, *pieces]) or any(type(x) is float for x in examples(values)):
        raise _unsupported("this format")
    parts = [first]
    for value, spec, literal in zip(values, pieces[::2], pieces[1::2], strict=True):
        parts += (
            rec.call(*((str, [value]) if spec == "s" else (format, [value, spec])), {}),
            literal,
        )
    return run(rec, "concat", expected, *parts)


def to_str(rec: Recorder, value: Any, spec: Any = "") -> Any:
    """`format(value, spec)`, which is also `str(value)`."""
    if type(value) is Traced and type(spec) is str:
        if issubclass(value.kind, str) and spec in ("", "s"):
            return value.as_kind(str)
        if is_path_class(value.kind) and not spec:
            return value.as_kind(str)
        is_integer = value.kind is int or issubclass(value.kind, np.integer)
        if is_integer and (found := re.fullmatch(r"(?:0(\d\d?))?d?", spec)):
            return run(rec, "from_int", format(value.example, spec), value, int(found[1] or 0))
    raise _unsupported("formatting anything but strings and integers")


def to_number(rec: Recorder, kind: type, text: Traced) -> Any:
    return run(rec, f"to_{kind.__name__}", kind(text.example), text)
