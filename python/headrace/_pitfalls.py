"""Two things that Python and NumPy let pass in silence, caught where a function is interpreted.

`bytes` never equal `str` in Python, as they do in `tf.data`. And `ids + [eos]` adds `eos` to every
item of an array, where a list would grow. A function that could do either receives subclasses that
compare as text, or refuse the sum. The compiler follows the same rules. Likewise, a function that
calls TensorFlow's `set_shape` receives arrays that have it.
"""

from __future__ import annotations

import dis
import functools
import threading
from collections.abc import Callable, Collection, Iterable
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from headrace import _nest
from headrace._errors import DataError, PipelineError
from headrace._spec import TensorSpec

_LONGEST_TEXT = 1 << 16
"""Longer `bytes` are the contents of files, which are not worth a copy."""
_SEARCHES = {"count", "get", "index", "isin", "eq", "ne", "equal", "not_equal"}
_TEXT_METHODS = """__add__ __getitem__ capitalize casefold decode encode lower lstrip partition
    removeprefix removesuffix replace rpartition rsplit rstrip split splitlines strip title upper"""
_NUMBERS = frozenset({np.bool, np.uint8, np.int32, np.int64, np.float32, np.float64})
SPREAD_OVER_INTEGERS = (
    "adding a list of one item to an array of integers would add it to every one of them. To make "
    "the array longer, write np.append(ids, item) or np.concatenate([[item], ids]). To add the "
    "number, leave out the brackets."
)


def as_type_of(text: Any, other: Any) -> Any:
    """`text` as `bytes` or `str`, whichever `other` is or holds."""
    kind = other.dtype.kind if isinstance(other, np.ndarray) else ""
    if isinstance(text, bytes) and (isinstance(other, str) or kind in ("U", "T")):
        return bytes.decode(text, errors="surrogateescape")
    if isinstance(text, str) and (isinstance(other, bytes) or kind == "S"):
        return str.encode(text, errors="surrogateescape")
    return text


def plain_text(text: Any) -> Any:
    """`text` as the built-in type itself."""
    return bytes.__bytes__(text) if isinstance(text, bytes) else str.__str__(text)


@functools.cache
def _text_class(base: type, hashes_as: str | bytes) -> type:
    """A subclass of `bytes` or `str` whose instances equal the same text of the other type."""

    def equals(self: Any, other: Any) -> Any:
        if isinstance(other, np.ndarray) and other.dtype.hasobject:
            return np.array([equals(self, x) for x in other.flat], bool).reshape(other.shape)
        return as_type_of(plain_text(self), other) == other

    def differs(self: Any, other: Any) -> Any:
        same = equals(self, other)
        return ~same if isinstance(same, np.ndarray) else not same

    def keeping_class(method: Any) -> Any:
        return lambda self, *args, **kwargs: watch(method(self, *args, **kwargs))

    members = {
        name: keeping_class(getattr(base, name))
        for name in _TEXT_METHODS.split()
        if hasattr(base, name)
    }
    members |= {
        "__eq__": equals,
        "__ne__": differs,
        "__hash__": lambda self: hash(as_type_of(plain_text(self), hashes_as)),
        "__reduce__": lambda self: (base, (plain_text(self),)),
        "__array_priority__": 1,
        "__slots__": (),
    }
    return type(base.__name__, (base,), members)


class _Integers(np.ndarray[Any, Any]):
    def _checked(self, other: Any) -> Any:
        if type(other) is list and len(other) == 1 and is_spread(self.dtype, self.ndim, other[0]):
            raise PipelineError(SPREAD_OVER_INTEGERS)
        return other

    def __add__(self, other: Any) -> Any:
        return super().__add__(self._checked(other))

    def __radd__(self, other: Any) -> Any:
        return super().__radd__(self._checked(other))

    def __iadd__(self, other: Any) -> Any:
        return super().__iadd__(self._checked(other))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else plain.view(_Integers)

    def __reduce__(self) -> Any:
        return self.view(np.ndarray).__reduce__()

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


class _Shaped(np.ndarray[Any, Any]):
    """An array for a function that was written for TensorFlow's tensors."""

    def set_shape(self, shape: Any) -> None:
        if not TensorSpec(shape, None).admits_shape(self.shape):
            raise DataError(f"set_shape: the array has shape {self.shape}, not {shape}")


def is_spread(dtype: np.dtype[Any], rank: int, item: Any) -> bool:
    """Whether `array + [item]` would be taken for making the array longer."""
    return dtype.kind in "iu" and rank > 0 and isinstance(item, int | np.integer)


class Pitfalls(NamedTuple):
    """What a function's code might do. Most can do none of it, and then receive plain values."""

    compares_with: tuple[type, ...]
    """Which of `str` and `bytes` it holds, if it compares at all."""
    hashes_as: str | bytes
    """Empty text of the type of its keys, since only ASCII hashes the same in both."""
    adds_lists: bool
    sets_shapes: bool

    @classmethod
    def of(cls, reached: Iterable[Any]) -> Pitfalls:
        """`reached` has the code objects of the user's functions, and all that those refer to."""
        ops: set[str] = set()
        kinds: set[type] = set()
        keys: set[type] = set()
        pending = list(reached)
        seen: set[int] = set()
        while pending:
            value = pending.pop()
            if isinstance(value, str | bytes):
                kinds.add(str if isinstance(value, str) else bytes)
            elif isinstance(value, np.ndarray):
                pending += value.flat[:1].tolist()
            elif isinstance(value, CodeType):
                ops |= _operations(value)
                pending += _constants(value)
            elif isinstance(value, list | tuple | set | frozenset | dict) and id(value) not in seen:
                seen.add(id(value))
                ops.add("BUILD_LIST" if isinstance(value, list) else "")
                pending += _some(value)
                pending += _some(value.values()) if isinstance(value, dict) else ()
                if not isinstance(value, list | tuple):
                    keys |= {type(key) for key in _some(value)}
        # Code that asks for a value's exact type must get the true answer.
        ops = set() if "type" in ops else ops
        compares = bool(ops & {"==", "!=", "CONTAINS_OP", *_SEARCHES})
        hashes_as = b"" if bytes in keys or (str not in keys and bytes in kinds) else ""
        adds_lists = "BUILD_LIST" in ops and bool(ops & {"+", "+="})
        return cls(tuple(kinds) if compares else (), hashes_as, adds_lists, "set_shape" in ops)

    def watch(self, value: Any) -> Any:
        """`value`, with subclasses for the leaves that the function might stumble over."""
        return _nest.map_leaves(self._watch_leaf, value)

    def _watch_leaf(self, leaf: Any) -> Any:
        cls = type(leaf)
        if cls in (str, bytes) and len(leaf) <= _LONGEST_TEXT:
            if (bytes if cls is str else str) in self.compares_with:
                return _text_class(cls, self.hashes_as)(leaf)
        elif self.sets_shapes and isinstance(leaf, np.ndarray | np.generic):
            return np.asarray(leaf).view(_Shaped)
        elif cls is np.ndarray and leaf.dtype.kind in "iu" and self.adds_lists:
            return leaf.view(_Integers)
        elif cls is np.ndarray and leaf.dtype.kind == "O":
            return np.fromiter(map(self.watch, leaf.flat), object, leaf.size).reshape(leaf.shape)
        return leaf

    def guard(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """`call`, made on watched values."""
        if not (self.compares_with or self.adds_lists or self.sets_shapes):
            return call

        # The commonest arguments are told apart here, which takes a fraction of the time.
        plain = frozenset({bool, int, float, *(() if self.sets_shapes else _NUMBERS)})
        plain_kinds = "" if self.sets_shapes else "bf" if self.adds_lists else "bfiu"

        def guarded(*args: Any) -> Any:
            outer, _current.pitfalls = _current.pitfalls, self
            try:
                for arg in args:
                    cls = type(arg)
                    if not (cls in plain or (cls is np.ndarray and arg.dtype.kind in plain_kinds)):
                        return call(*self.watch(args))
                return call(*args)
            finally:
                _current.pitfalls = outer

        return guarded


def _some(items: Collection[Any]) -> list[Any]:
    """Enough items to tell what a collection holds, however large it is."""
    return [item for item, _ in zip(items, range(64), strict=False)]


@functools.lru_cache(1024)
def _operations(code: CodeType) -> frozenset[str]:
    """The instructions, operators and names that `code` uses."""
    instructions = list(dis.get_instructions(code))
    operators = (op for op in instructions if op.opname in ("COMPARE_OP", "BINARY_OP"))
    signs = (op.argrepr.removeprefix("bool(").removesuffix(")") for op in operators)
    return frozenset([*signs, *(op.opname for op in instructions), *code.co_names])


@functools.lru_cache(1024)
def _constants(code: CodeType) -> tuple[Any, ...]:
    """From Python 3.15 on, `""` is not among `co_consts`."""
    common = (op for op in dis.get_instructions(code) if op.opname == "LOAD_COMMON_CONSTANT")
    return (*code.co_consts, *(op.argval for op in common))


class _Current(threading.local):
    pitfalls: Pitfalls | None = None


_current = _Current()


def watch(value: Any) -> Any:
    """A value that a guarded function has just made, watched as its arguments are."""
    pitfalls = _current.pitfalls
    return value if pitfalls is None else pitfalls.watch(value)
