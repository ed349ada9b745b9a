"""Splits a function's draws from `np.random` off from the rest of it, which may then compile.

A draw can be made ahead of the function if it happens exactly once in every call, and if its
arguments do not depend on the element. The draws stay Python, and are made for each element in
the order that calling the function would make them. A call that fails may not have reached its
draws, so those are then taken back.
"""

from __future__ import annotations

import ast
import copy
import functools
import linecache
import warnings
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from headrace import _generators
from headrace._compiler.analysis.bulk_draws import SAMPLERS, draw_in_bulk, sampler_of
from headrace._compiler.analysis.effects import Effects
from headrace._compiler.reading.bytecode import codes_in
from headrace._compiler.reading.captured import MISSING, Getter, find_attribute
from headrace._compiler.reading.obstacle import Obstacle
from headrace._lazy_imports import variable

Definition = ast.FunctionDef | ast.Lambda

_DRAWS = "<draws>"
_BYTES_AT_ONCE = 1 << 20
_FEWEST_IN_BULK = 12
_PLAIN_ARGUMENT = (ast.Constant, ast.Name, ast.Attribute, ast.Tuple, ast.BinOp, ast.UnaryOp)
_ALWAYS_EVALUATED = (
    *(ast.Attribute, ast.BinOp, ast.Call, ast.List, ast.Slice, ast.Subscript, ast.Tuple),
    *(ast.UnaryOp, ast.keyword),
)
"""Expressions that evaluate each of their parts once, in the order of their fields."""


class _Parts(NamedTuple):
    calls: list[ast.Call]
    draw: CodeType
    """Gives the tuple of `calls`."""
    arguments: CodeType
    """Evaluates the arguments of `calls`."""
    rest: CodeType


_parts_by_code: WeakKeyDictionary[CodeType, _Parts | None] = WeakKeyDictionary()


class Draws(NamedTuple):
    """What several calls of a function would draw.

    Attributes:
        columns: For each draw, an array of its values, and one that says which were Python numbers.
        keep_only: Leaves the generators as they would be after so many of the calls. It declines,
            with False, if something else has used them since.
    """

    columns: tuple[Any, ...]
    keep_only: Callable[[int], bool]


class Split:
    """A function in two parts.

    Attributes:
        rest: Takes one element's draws and the element, and gives what the function would have.
    """

    def __init__(self, function: FunctionType, parts: _Parts, unpacks: bool):
        self._function = function
        self._resolve = functools.partial(_resolved, function=function)
        self._original = (function.__code__, function.__defaults__)
        self._calls = parts.calls
        self._draw = _like(function, parts.draw)
        taking_draws = _like(function, parts.rest)
        taking_draws.__defaults__ = function.__defaults__

        def joined(draws: Any, element: Any) -> Any:
            if unpacks and type(element) is tuple:
                return taking_draws(draws, *element)
            return taking_draws(draws, element)

        # The compiler does not look inside functions of this package.
        joined.__module__ = function.__module__
        self.rest: Callable[[Any, Any], Any] = joined

    def draw(self, count: int) -> Draws | None:
        """What up to `count` calls would get. With None, nothing is drawn: call the function."""
        code, defaults = self._original
        if self._function.__code__ is not code or self._function.__defaults__ is not defaults:
            return None
        samplers = [sampler_of(call, self._resolve) for call in self._calls]
        if None in samplers:
            return None
        generators = _generators.wrap(_generators.generator_in(it.__self__) for it in samplers)
        before = [generator.get() for generator in generators]

        def rewind() -> None:
            for generator, state in zip(generators, before, strict=True):
                generator.set(state)

        try:
            columns = self._columns(samplers, count)
        except Exception:  # The function raises it again, for its element.
            rewind()
            return None
        after = [generator.get() for generator in generators]

        def keep_only(kept: int) -> bool:
            if after != [generator.get() for generator in generators]:
                return False
            rewind()
            if kept:
                self._columns(samplers, kept)
            return True

        return Draws(columns, keep_only)

    def _columns(self, samplers: list[Any], count: int) -> tuple[Any, ...]:
        """Large draws are made for fewer than `count` calls, so that they never pile up."""
        draw = self._draw
        first = draw()
        size = sum(getattr(value, "nbytes", 8) for value in first)
        count = min(count, _BYTES_AT_ONCE // max(size, 1))
        columns = None
        if count >= _FEWEST_IN_BULK:
            columns = draw_in_bulk(self._calls, samplers, self._resolve, first, count)
        if not columns:
            rounds = [first, *[draw() for _ in range(count - 1)]]
            columns = list(map(np.array, zip(*rounds, strict=True)))
        return tuple(
            (column, np.full(len(column), not hasattr(value, "dtype")))
            for column, value in zip(columns, first, strict=True)
        )


def split(function: Any, unpacks: bool) -> Split | None:
    """The function in two parts, if it has such draws and its source is what it was made from."""
    if type(function) is not FunctionType or function.__kwdefaults__:
        return None
    code = function.__code__
    if SAMPLERS.keys().isdisjoint(code.co_names):
        return None
    # The function of a `flat_map` may build the same step for every element.
    if code not in _parts_by_code:
        _parts_by_code[code] = _parts_of(function)
    parts = _parts_by_code[code]
    # A property among the arguments may have an effect, which could not be taken back.
    if parts is None or Effects(_like(function, parts.arguments)).obstacle:
        return None
    return Split(function, parts, unpacks)


def _parts_of(function: FunctionType) -> _Parts | None:
    code = function.__code__
    try:
        module = ast.parse("".join(linecache.getlines(code.co_filename, function.__globals__)))
        definition = _definition_of(code, module)
        found = definition and list(_leading_draws(definition, function))
        if not definition or not found:
            return None
        calls = copy.deepcopy(found)
        _take_draws_as_argument(definition, found)
        rest = _compiled(definition, module, code)
        definition.args = ast.arguments([], [], None, [], [], None, [])
        _set_result(definition, ast.Tuple([*calls], ast.Load()))
        draw = _compiled(definition, module, code)
        arguments = [it for call in calls for it in _arguments_of(call)]
        _set_result(definition, ast.Tuple(arguments, ast.Load()))
        return _Parts(calls, draw, _compiled(definition, module, code), rest)
    except (SyntaxError, ValueError, LookupError):
        return None


def _cells(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _like(function: FunctionType, code: CodeType) -> FunctionType:
    """A function of `code` that sees the same variables as `function`."""
    cells = _cells(function)
    closure = tuple(cells[name] for name in code.co_freevars)
    return FunctionType(code, function.__globals__, function.__name__, None, closure)


def _set_result(definition: Definition, result: ast.expr) -> None:
    if isinstance(definition, ast.Lambda):
        definition.body = result
    else:
        definition.body = [ast.Return(result)]


def _definition_of(code: CodeType, module: ast.Module) -> Definition | None:
    """The node that compiles to exactly `code`."""
    for node in ast.walk(module):
        if isinstance(node, Definition):
            start = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            if start == code.co_firstlineno and _compiled(node, module, code) == code:
                return node
    return None


def _compiled(definition: Definition, module: ast.Module, like: CodeType) -> CodeType:
    """The code of one definition, compiled in its module so that its names mean the same."""

    def all_code() -> list[CodeType]:
        with warnings.catch_warnings(action="ignore"):
            whole = compile(ast.fix_missing_locations(module), like.co_filename, "exec", 0, True)
        return list(codes_in(whole))

    # It is told from its neighbours by being the one to gain a marked argument.
    mark = ast.arg("<mark>")
    definition.args.kwonlyargs.append(mark)
    definition.args.kw_defaults.append(None)
    index = [mark.arg in code.co_varnames for code in all_code()].index(True)
    del definition.args.kwonlyargs[-1], definition.args.kw_defaults[-1]
    return all_code()[index]


def _leading_draws(definition: Definition, function: FunctionType) -> Iterator[ast.Call]:
    """The draws that every call makes, in order, up to where a call might return."""
    if isinstance(definition, ast.Lambda):
        yield from _draws_in(definition.body, function)
        return
    for statement in definition.body:
        match statement:
            case ast.If(test=part) | ast.Assign(value=part) | ast.AugAssign(value=part):
                yield from _draws_in(part, function)
            case ast.Return(value=ast.expr() as part) | ast.AnnAssign(value=ast.expr() as part):
                yield from _draws_in(part, function)
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            return


def _draws_in(node: ast.AST, function: FunctionType) -> Iterator[ast.Call]:
    parts: list[Any] = []
    if isinstance(node, ast.Call) and _is_draw(node, function):
        yield node
    elif isinstance(node, _ALWAYS_EVALUATED):
        parts = list(ast.iter_child_nodes(node))
    elif isinstance(node, ast.Dict):
        parts = [part for pair in zip(node.keys, node.values, strict=True) for part in pair if part]
    elif isinstance(node, ast.Compare):
        parts = [node.left, node.comparators[0]]
    elif isinstance(node, ast.IfExp):
        parts = [node.test]
    for part in parts:
        yield from _draws_in(part, function)


def _arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _is_draw(call: ast.Call, function: FunctionType) -> bool:
    code = function.__code__
    parts = [call.func, *_arguments_of(call)]
    for node in (node for part in parts for node in ast.walk(part) if isinstance(node, ast.expr)):
        is_local = isinstance(node, ast.Name) and node.id in code.co_varnames + code.co_cellvars
        if is_local or not isinstance(node, _PLAIN_ARGUMENT):
            return False
    return sampler_of(call, functools.partial(_resolved, function=function)) is not None


def _resolved(node: ast.expr, function: FunctionType) -> Any:
    """What a variable or an attribute is now, or `MISSING` if the user's code would tell."""
    if isinstance(node, ast.Attribute):
        owner = _resolved(node.value, function)
        try:
            value = MISSING if owner is MISSING else find_attribute(owner, node.attr)
        except Obstacle:
            return MISSING
        return MISSING if type(value) is Getter else value
    if not isinstance(node, ast.Name):
        return MISSING
    cells = _cells(function)
    if node.id in cells:
        return cells[node.id].cell_contents
    return variable(function.__globals__, node.id, MISSING)


def _take_draws_as_argument(definition: Definition, draws: list[ast.Call]) -> None:
    class Replacing(ast.NodeTransformer):
        def visit_Call(self, call: ast.Call) -> ast.AST:
            if call not in draws:
                return self.generic_visit(call)
            # A Python number promotes differently from NumPy's.
            drawn = f"draws[{draws.index(call)}]"
            value = ast.parse(f"{drawn}[0].item() if {drawn}[1] else {drawn}[0]", mode="eval").body
            for node in ast.walk(value):
                ast.copy_location(node, call)
                if isinstance(node, ast.Name):
                    node.id = _DRAWS
            return value

    Replacing().generic_visit(definition)
    definition.args.posonlyargs.insert(0, ast.arg(_DRAWS))
