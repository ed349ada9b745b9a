"""Values that differ from element to element, and the recording of what is done with them."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from headrace import _errstate
from headrace._compiler.reading.captured import (
    Captured,
    is_array,
    is_mapping,
    is_our_record,
    parts_of,
    without_atoms,
)
from headrace._compiler.reading.known import is_path_class, is_tensorflow
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle
from headrace._errors import PipelineError, WrongTypeError
from headrace._values import Origin, from_array

if TYPE_CHECKING:
    from headrace._native import Trace

NUMBERS = (bool, int, float)
NUMBER_KINDS: dict[Any, type] = {np.dtype(bool): bool, np.dtype("i8"): int, np.dtype("f8"): float}
"""The type of Python's that the engine holds in each dtype."""
ONE_SHOT = (Iterator, KeysView, ValuesView, ItemsView)
"""What may hold traced values where `leaves` does not look."""
LONGEST_LOOP = 256
MOST_KERNELS = 4000
_KINDS = {"str": str, "bytes": bytes, "object": object}


class Unusual(Exception):
    """This element is left to Python, but others that take the same path need not be."""


class Symbolic:
    """Something that only the tracer can work with."""

    __slots__ = ()


class Parent(Symbolic):
    """What `super(after, receiver)` gives."""

    def __init__(self, after: type, receiver: Any) -> None:
        self.after, self.receiver = after, receiver


def _operator(function: Callable[..., Any]) -> Callable[[Traced, Any], Any]:
    return lambda self, other: self.recorder.call(function, [self, other], {})


class Traced(Symbolic):
    """A leaf, standing for one Python object: writing into an array changes this, in place.

    Arrays that the function makes from constants are traced too, since it may write into them.
    Captured arrays never are. The tracer does all arithmetic itself; the special methods are for
    built-in functions such as `sorted`, and each is exact or refuses.

    Attributes:
        kind: The object's type in Python, or `object` if that is not known.
        deferred: Works out the contents, after a write through another view of the same memory.
        is_strided: Whether NumPy may hold it in another order than C's, in which its example is.
        parent: The array that this is, or may be, a view of.
        key: The index that makes it from `parent`, if it is sure to be a view.
        family: All the traced arrays that may share memory with it, parents first.
    """

    __slots__ = ("_example", "_register", "deferred", "dtype", "family", "is_constant",
                 "is_read_only", "is_strided", "key", "kind", "ndim", "parent",
                 "recorder")  # fmt: skip
    __array_ufunc__ = None

    def __init__(self, recorder: Recorder, register: int | None, dtype: Any, ndim: int) -> None:
        self.recorder, self._register, self.ndim = recorder, register, ndim
        self.dtype: Any = None if isinstance(dtype, str) else dtype
        self.kind: type = (
            _KINDS[dtype] if self.dtype is None else np.ndarray if ndim else dtype.type
        )
        self._example: Any = None
        self.is_constant = self.is_read_only = self.is_strided = False
        self.deferred: Callable[[], Traced] | None = None
        self.parent: Any = None
        self.key: Any = None
        self.family: list[Traced] | None = None

    def settle(self) -> Traced:
        if self.deferred:
            self.become(self.deferred())
        return self

    def become(self, other: Traced) -> None:
        self._register, self._example = other._register, other._example
        self.is_constant, self.deferred = other.is_constant, other.deferred

    def snapshot(self) -> Traced:
        """The contents as they are now, sharing nothing."""
        alone = copy.copy(self)
        alone.parent = alone.key = alone.family = None
        return alone

    def as_kind(self, kind: type) -> Traced:
        """The same numbers or text, as a new object of another type that holds them."""
        other = self.settle().snapshot()
        other.kind, other._example, other._register = kind, None, self.register
        other.is_constant = False
        other.is_read_only &= kind is not list
        return other

    def force(self) -> None:
        """Has a lazy image decoded here, once, rather than by each later use."""
        if self.ndim >= 2 and not self.settle().is_constant:
            self._register = self.recorder.forced(self.register)

    @property
    def register(self) -> int:
        self.settle()
        if self._register is None:
            self._register = self.recorder.trace.constant(self._example, True)
        return self._register

    @property
    def example(self) -> Any:
        """The value for the element being traced. Arrays are read-only."""
        if self.settle()._example is None:
            value = self.recorder.trace.example(self.register)
            if self.kind is np.ndarray:
                value = np.asarray(value)
                value.flags.writeable = False
            elif self.kind is list:
                value = np.asarray(value).tolist()
            elif is_tensorflow(self.kind, "EagerTensor"):
                value = from_array(np.array(value, self.dtype or object), Origin.TENSORFLOW)
            self._example = (
                value
                if isinstance(value, self.kind) and self.kind not in NUMBERS
                else self.kind(value)
            )
        return self._example

    def set_example(self, example: Any) -> None:
        """For a kind of object that cannot be made from the register's value."""
        self._example = example

    def check_known(self) -> None:
        if self.kind is object:
            raise Obstacle("it looks into a Python object in the element", OWN_MAP)

    def specialize(self) -> Any:
        """The value, with the trace kept to elements that have the same."""
        self.check_known()
        self.recorder.trace.expect_value(self.register)
        return self.example

    def __bool__(self) -> bool:
        self.check_known()
        if self.kind is list:
            return bool(self.recorder.call(len, [self], {}))
        truth = bool(self.example)
        return truth if self.is_constant else self.recorder.trace.expect_truth(self.register)

    def __index__(self) -> int:
        index = operator.index(self.example)
        return index if self.is_constant else operator.index(self.specialize())

    def __iter__(self) -> Iterator[Any]:
        self.check_known()
        call = self.recorder.call
        if len(self.example) > LONGEST_LOOP:
            raise Obstacle("it loops over a long array", "use NumPy in place of the loop")
        count = operator.index(call(len, [self], {}))
        return (call(operator.getitem, [self, index], {}) for index in range(count))

    def __reversed__(self) -> Iterator[Any]:
        return reversed(list(self))

    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise Obstacle("it needs a value of the element as a plain Python object", OWN_MAP)

    __hash__ = __str__ = __repr__ = __format__ = __float__ = __int__ = __array__ = _refuse


def is_list(value: Any) -> bool:
    """Whether it is a list of numbers whose length depends on the element."""
    return type(value) is Traced and value.kind is list


def leaves(value: Any) -> Iterator[Any]:
    """All within a nest of containers, slices and records that is not a plain number or string."""
    parts = () if isinstance(value, Symbolic) else parts_of(value)
    if not parts:
        yield value
    for part in without_atoms(parts):
        yield from leaves(part)


def varies(value: Any) -> bool:
    """Whether anything within depends on the element."""
    return any(
        isinstance(leaf, Symbolic) and not (type(leaf) is Traced and leaf.settle().is_constant)
        for leaf in leaves(value)
    )


def replace(value: Any, change: Callable[[Traced], Any]) -> Any:
    """A nest with each traced value changed. Parts that hold none are kept as they are."""
    if type(value) is Traced:
        return change(value)
    if not any(type(leaf) is Traced for leaf in leaves(value)):
        return value
    if is_mapping(value):
        return {key: replace(item, change) for key, item in value.items()}
    items = [replace(item, change) for item in parts_of(value)]
    if type(value) is slice or is_our_record(value):
        return type(value)(*items)
    return getattr(value, "_make", type(value))(items)


def examples(value: Any) -> Any:
    return replace(value, lambda traced: traced.example)


def with_plain_constants(value: Any) -> Any:
    return replace(value, lambda traced: traced.example if traced.settle().is_constant else traced)


class Recorder:
    """Writes instructions into a trace. It is the `emit` that NumPy's rules are given."""

    def __init__(self, trace: Trace, captured: Captured, call: Callable[..., Any]) -> None:
        self.trace, self.captured, self.call = trace, captured, call
        self.exact = trace.exact
        self.is_strict = captured.read_attribute(_errstate, "strict") is not None
        self._constants: dict[Any, tuple[Any, int]] = {}
        self._shapes: dict[int, tuple[Traced, ...]] = {}
        self._forced: dict[int, int] = {}
        self._kernels = 0

    def __call__(self, kernel: str, /, *inputs: Any, **params: Any) -> Any:
        """Calls a kernel that stands for an operation of Python's or NumPy's."""
        try:
            register = self.kernel(kernel, inputs, params, fails=False)
        except (PipelineError, WrongTypeError) as error:
            raise NotImplementedError(str(error).rstrip(".")) from None
        return self.trace.open(register, self._leaf)

    def example(self, value: Any) -> Any:
        return examples(value)

    def is_traced(self, value: Any) -> bool:
        return type(value) is Traced

    def _leaf(self, register: int, dtype: Any, ndim: int, origin: int = Origin.NATIVE) -> Traced:
        if origin == Origin.PYTHON and dtype not in NUMBER_KINDS:
            return Traced(self, register, "object", 0)
        leaf = Traced(self, register, dtype, ndim)
        if origin == Origin.TENSORFLOW:
            leaf.kind = type(from_array(False, origin))
        elif origin != Origin.NATIVE:
            is_array = origin == Origin.ZERO_DIM
            leaf.kind = np.ndarray if is_array else list if ndim else NUMBER_KINDS[dtype]
        return leaf

    def open(self, register: int) -> Any:
        """A value as Python would see it, with the trace kept to values of its type."""
        self.trace.expect_type(register)
        return self.trace.open(register, self._leaf)

    def own_array(self, array: np.ndarray) -> Traced:
        traced = Traced(self, None, array.dtype, array.ndim)
        traced.kind, traced.is_constant, traced._example = np.ndarray, True, array.view()
        traced._example.flags.writeable = False
        traced.is_strided = not array.flags.c_contiguous
        return traced

    def builtin(self, params: dict[str, Any], *inputs: Any) -> Any:
        return self.open(self.kernel("builtin", inputs, params, fails=False))

    def kernel(self, name: str, inputs: tuple[Any, ...], params: Any, fails: bool) -> int:
        self._kernels += 1
        if self._kernels > MOST_KERNELS:
            raise Obstacle("it takes too many steps to trace", "use NumPy in place of the loop")
        holes: list[tuple[str, int]] = []
        params = self._template(params, "", holes) if varies(params) else examples(params)
        registers = [self.register(value) for value in inputs]
        return self.trace.kernel(name, params, holes, registers, fails)

    def _template(self, value: Any, pointer: str, holes: list[tuple[str, int]]) -> Any:
        if not varies(value):
            return examples(value)
        if type(value) is Traced and value.kind not in (bytes, object):
            holes.append((pointer, value.register))
            return None
        if is_our_record(value):
            value = dict(zip(value.__dataclass_fields__, parts_of(value), strict=True))
        if is_mapping(value):
            step = {key: str(key).replace("~", "~0").replace("/", "~1") for key in value}
            return {
                key: self._template(value[key], f"{pointer}/{step[key]}", holes) for key in value
            }
        if isinstance(value, list | tuple):
            return [self._template(item, f"{pointer}/{at}", holes) for at, item in enumerate(value)]
        raise Obstacle("it computes an option that must be a constant", OWN_MAP)

    def register(self, value: Any, keeps_types: bool = False) -> int:
        """The register for a value, as a kernel takes it or, if it `keeps_types`, a function."""
        if type(value) is Traced:
            if is_path_class(value.kind):
                raise Obstacle("it passes on a Path", "pass on str(path)")
            if is_tensorflow(value.kind, "SparseTensor"):
                raise Obstacle("it passes on a SparseTensor", "pass on tf.sparse.to_dense of it")
            return self._marked(value) if keeps_types else value.register
        if not varies(value):
            return (
                self.trace.constant(examples(value), True)
                if not is_array(value)
                else self._array(value)
            )
        register = functools.partial(self.register, keeps_types=keeps_types)
        if isinstance(value, tuple):
            return self.trace.nest(getattr(value, "_make", tuple)(map(register, value)))
        if is_mapping(value) and all(type(key) is str for key in value):
            return self.trace.nest({key: register(item) for key, item in value.items()})
        if type(value) is not list:
            name = type(value).__name__
            raise Obstacle(f"it passes on a {name} of values", "use a tuple, a list or a dict")
        kinds = {item.kind if type(item) is Traced else type(item) for item in value}
        is_one_type = len(kinds) == 1 and kinds <= set(NUMBERS)
        is_numbers = all(issubclass(kind, (*NUMBERS, np.number)) for kind in kinds)
        if is_one_type or (is_numbers and not keeps_types):
            array = self.call(np.array, [value], {})
            if not keeps_types or NUMBER_KINDS.get(array.dtype) in kinds:
                return register(array.as_kind(list))
        return self.trace.nest([self.register(item, True) for item in value])

    def _marked(self, value: Traced) -> int:
        """A register from which the engine makes an object of the value's own type."""
        if value.dtype is None or value.dtype.hasobject:
            return value.register
        if value.kind is list and value.dtype != np.float64:
            # The engine holds every empty list as one of floats.
            self.require(self.shape(value)[0], "a list is empty")
        origin = Origin.PYTHON if value.kind in (*NUMBERS, list) else Origin.NATIVE
        origin = Origin.ZERO_DIM if value.kind is np.ndarray and not value.ndim else origin
        origin = Origin.TENSORFLOW if is_tensorflow(value.kind, "EagerTensor") else origin
        return self.trace.mark(value.register, origin)

    def _array(self, array: np.ndarray) -> int:
        """Arrays are not copied. Whoever passes one on has seen to its guard."""
        if id(array) not in self._constants:
            self._constants[id(array)] = array, self.trace.constant(array, False)
        return self._constants[id(array)][1]

    def watch(self, value: Any) -> None:
        """Guards the items of the captured arrays within a value."""
        for leaf in leaves(value):
            if is_array(leaf):
                self.captured.watch_items(leaf)

    def forced(self, register: int) -> int:
        if register not in self._forced:
            forced = self._forced[register] = self.trace.force(register)
            self._forced[forced] = forced
        return self._forced[register]

    def shape(self, array: Traced) -> tuple[Any, ...]:
        if array.settle().is_constant:
            return array.example.shape
        if array.register not in self._shapes:
            sizes = (self("dim", array, axis=axis).as_kind(int) for axis in range(array.ndim))
            self._shapes[array.register] = tuple(sizes)
        return self._shapes[array.register]

    def require(self, condition: Any, otherwise: str) -> None:
        """Leaves the elements for which a condition is false to Python."""
        is_traced = type(condition) is Traced
        if not (self.trace.require(condition.register) if is_traced else condition):
            raise Unusual(otherwise)
