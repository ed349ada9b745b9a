"""Finds out from its source whether the code that called a function can take a stand-in array.

Compiled code rejects one, so it may go only to attributes, operators, slices and known functions.
Anything else, or anything unclear, means a real array.
"""

import ast
import functools
import inspect
import itertools
import linecache
from collections.abc import Iterator
from dataclasses import dataclass, field
from tokenize import TokenError
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .reporting import package_of

Path = tuple[str, ...]
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
_UNKNOWN = object()

#: Functions, and classes' `__call__`, that take stand-ins. True if the result may be one too.
RECEIVERS: dict[Any, bool] = dict.fromkeys(
    [len, print, isinstance, np.array, np.asarray, np.ascontiguousarray, np.uint8, np.float32],
    False,
)


@dataclass
class _Uses:
    """Where the result of one call goes within its function."""

    #: What made the call: the function, or the object that was indexed.
    origin: Path | None
    #: The functions that it is passed to.
    callees: set[Path] = field(default_factory=set)
    #: Whether it is returned: None if not, and otherwise whether within a container.
    returned: bool | None = None


class _Unclear(Exception):
    pass


class _Follower:
    def __init__(self, scope: ast.AST, passing: frozenset[Path]) -> None:
        self.scope, self.passing = scope, passing
        self.parents = {c: node for node in ast.walk(scope) for c in ast.iter_child_nodes(node)}
        self.names = [node for node in self.parents if isinstance(node, ast.Name)]
        self.stored = {name.id for name in self.names if not isinstance(name.ctx, ast.Load)}
        self.seen: set[tuple[str, bool]] = set()
        self.uses = _Uses(None)

    def path(self, node: ast.AST) -> Path | None:
        """A dotted name that means the same all through the function."""
        if isinstance(node, ast.Attribute):
            start = self.path(node.value)
            return start and (*start, node.attr)
        return (node.id,) if isinstance(node, ast.Name) and node.id not in self.stored else None

    def enclosing(self, node: ast.AST) -> ast.AST:
        while not isinstance(node := self.parents[node], _SCOPES):
            pass
        return node

    def follow(self, node: ast.AST, boxed: bool) -> None:
        """`node` gives a stand-in, or if `boxed`, perhaps a container with some."""
        match parent := self.parents[node]:
            case ast.Expr() | ast.Compare() | ast.FormattedValue() | ast.If() | ast.Assert():
                pass
            case ast.Attribute() | ast.BinOp() | ast.UnaryOp() if not boxed:
                pass
            case ast.Subscript(ctx=ast.Store()):
                pass
            case ast.Subscript() | ast.IfExp() | ast.BoolOp() | ast.keyword() | ast.Starred():
                self.follow(parent, boxed)
            case ast.Tuple() | ast.List() | ast.Dict():
                self.follow(parent, True)
            case ast.Return() | ast.Lambda():
                self.uses.returned = boxed or bool(self.uses.returned)
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                self.assign(target, boxed)
            case ast.Call() if node is not parent.func and (callee := self.path(parent.func)):
                self.uses.callees.add(callee)
                if callee in self.passing:
                    self.follow(parent, boxed)
            case _:
                raise _Unclear

    def assign(self, target: ast.AST, boxed: bool) -> None:
        if isinstance(target, ast.Tuple):
            for part in target.elts:
                self.assign(part, True)
        elif not isinstance(target, ast.Name):
            raise _Unclear
        elif (target.id, boxed) not in self.seen:
            self.seen.add((target.id, boxed))
            # The order of statements is ignored, so every use of the name counts.
            for name in self.names:
                if name.id == target.id and isinstance(name.ctx, ast.Load):
                    if self.enclosing(name) is not self.scope:
                        raise _Unclear
                    self.follow(name, boxed)


def _scopes(node: ast.AST, scope: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    for child in ast.iter_child_nodes(node):
        yield child, scope
        yield from _scopes(child, child if isinstance(child, _SCOPES) else scope)


@functools.lru_cache(256)
def _uses(code: CodeType, file: str, offset: int, boxed: bool, passing: Any) -> _Uses | None:
    """`file` is a parameter because code from different files can be equal."""
    line, end_line, column, end_column = next(
        itertools.islice(code.co_positions(), offset // 2, None)
    )
    try:
        tree = _parse(file, code.co_firstlineno)
        for node, scope in _scopes(tree, tree):
            if not isinstance(node, ast.Call | ast.Subscript):
                continue
            if (node.end_lineno, node.end_col_offset) != (end_line, end_column):
                continue
            # A call of a method on a later line is placed from the method's name on.
            if node.lineno == line and node.col_offset != column:
                continue
            if getattr(scope, "name", "<lambda>") != code.co_name or scope is tree:
                return None
            if any(isinstance(n, ast.Global | ast.Nonlocal | ast.Yield) for n in ast.walk(scope)):
                return None
            follower = _Follower(scope, passing)
            follower.follow(node, boxed)
            is_call = isinstance(node, ast.Call)
            follower.uses.origin = follower.path(node.func if is_call else node.value)  # type: ignore[union-attr]
            return follower.uses
    except (_Unclear, SyntaxError, TokenError, ValueError, RecursionError):
        pass
    return None


def _parse(file: str, first_line: int) -> ast.AST:
    """The statement that starts on that line, since a whole file can take many milliseconds."""
    block = inspect.getblock(linecache.getlines(file)[first_line - 1 :])
    indented = bool(block) and block[0][0] in " \t"
    return ast.parse("\n" * (first_line - 1 - indented) + "if 1:\n" * indented + "".join(block))


def _look_up(path: Path, frame: FrameType, local: Any) -> Any:
    """The value of a dotted name, found without running any code."""
    name, *attributes = path
    value = local.get(name, frame.f_globals.get(name, frame.f_builtins.get(name, _UNKNOWN)))
    for attribute in attributes:
        own = getattr(value, "__dict__", {})
        plain = type(value) is ModuleType or not hasattr(type(value), attribute)
        value = own.get(attribute, _UNKNOWN) if plain else inspect.getattr_static(value, attribute)
    return value


def _receives(callee: Any) -> bool | None:
    """Whether it may pass a stand-in on, or None if it cannot take one."""
    kind = type(callee)
    if callee is None or kind is np.ufunc or kind is type(np.transpose):
        return False
    if kind in (FunctionType, BuiltinFunctionType, type):
        return RECEIVERS.get(callee)
    return RECEIVERS.get(kind.__call__)


def _runs(callee: Any, code: CodeType) -> bool:
    """Whether calling or indexing it runs that code directly, with no cache or the like between."""
    if type(callee) in (MethodType, staticmethod, classmethod):
        callee = callee.__func__
    candidates = (callee, type(callee).__call__, getattr(type(callee), "__getitem__", None))
    return any(type(each) is FunctionType and each.__code__ is code for each in candidates)


def takes_stand_in(frame: FrameType | None) -> bool:
    """Whether the call that `frame` is making may be answered with a stand-in array."""
    boxed, called = False, None
    while frame is not None:
        # These only gather samples, and hand them to the loader.
        if package_of(frame) == "headrace":
            return called is not None
        if str(frame.f_globals.get("__name__")).startswith("torch.utils.data."):
            called, boxed = frame.f_code, True
            frame = frame.f_back
            continue
        code, local, passing = frame.f_code, frame.f_locals, frozenset[Path]()
        while True:
            uses = _uses(code, code.co_filename, frame.f_lasti, boxed, passing)
            if uses is None:
                return False
            found = {path: _receives(_look_up(path, frame, local)) for path in uses.callees}
            if None in found.values():
                return False
            if passing == (passing := frozenset(path for path in found if found[path])):
                break
        if called and not (uses.origin and _runs(_look_up(uses.origin, frame, local), called)):
            return False
        if uses.returned is None:
            return True
        frame, boxed, called = frame.f_back, uses.returned, code
    return False
