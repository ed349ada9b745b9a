"""Runs a pure function on one element, and records what it does with it.

Every call and attribute passes through here. Those on constants are made at once, and the others
become instructions. Nothing that `known` does not list is ever run.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from types import BuiltinMethodType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _kernel
from headrace._compiler.reading import bytecode, known, tokenizer_calls
from headrace._compiler.reading.captured import (
    CONTAINERS,
    MISSING,
    Captured,
    Getter,
    find_attribute,
    has_known_methods,
    is_array,
    is_atom,
    is_container,
    is_inert,
    is_mapping,
    is_our_record,
)
from headrace._compiler.reading.classes import ORDINARY, RECORD, construction
from headrace._compiler.reading.obstacle import OWN_MAP, SIDE_EFFECT, Obstacle, name_of, unknown
from headrace._compiler.reading.stand_ins import stand_in
from headrace._compiler.tensorflow_rules import rule_for
from headrace._compiler.tracing import (
    arrays,
    computing,
    lists,
    lookups,
    paths,
    scalars,
    structure,
    tensorflow,
    text,
    tokenizers,
)
from headrace._compiler.tracing.frames import Closure
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import (
    ONE_SHOT,
    Parent,
    Recorder,
    Symbolic,
    Traced,
    Unusual,
    examples,
    is_list,
    leaves,
    varies,
    with_plain_constants,
)

if TYPE_CHECKING:
    from headrace._native import Trace


def trace(
    function: Any, unpacks: bool, record: Trace, captured: Captured, catches: bool
) -> str | None:
    """Fills in `record`, or says why this element cannot be traced although others may be."""
    tracer = Tracer(record, captured, catches)
    try:
        with np.errstate(all="ignore"):
            element = tracer.rec.open(0)
            args = list(element) if unpacks and type(element) is tuple else [element]
            result = tracer.call(function, args, {})
            tracer.check_plain(result, "returns")
            tracer.rec.watch(result)
            record.finish(tracer.rec.register(result, keeps_types=True))
    except Obstacle as obstacle:
        obstacle.place = tracer.where()
        record.give_up(str(obstacle))
    except NotImplementedError as error:
        record.give_up(f"{tracer.where()}: {error}; {OWN_MAP}")
    except Exception as error:
        why = error if isinstance(error, Unusual) else f"{type(error).__name__}: {error}"
        return f"{tracer.where() or name_of(function)}: {why}"
    return None


class BoundMethod(Symbolic):
    """A built-in method."""

    def __init__(self, tracer: Tracer, receiver: Any, name: str) -> None:
        self.tracer, self.receiver, self.name = tracer, receiver, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.call_method(self.receiver, self.name, list(args), kwargs)


class Tracer:
    def __init__(self, record: Trace, captured: Captured, catches: bool) -> None:
        self.rec = Recorder(record, captured, self.call)
        self.captured, self.catches = captured, catches
        self.steps = 0
        self.trusted = False
        self.place: tuple[bytecode.Code, int] | None = None
        """The last instruction of the user's that was run."""
        self._instances: dict[int, Any] = {}
        self.tensors: dict[int, tuple[Traced, Traced]] = {}
        """By its id, each PyTorch tensor that a tokenizer gave, and the array that it holds."""

    def where(self) -> str | None:
        return self.place and self.place[0].place(self.place[1])

    def check_plain(self, value: Any, verb: str = "computes with") -> None:
        """Refuses objects whose contents are not guarded."""
        for leaf in leaves(value):
            is_plain = type(leaf) in (Traced, type) or is_atom(leaf) or is_array(leaf)
            if not (is_plain or is_container(leaf) or is_our_record(leaf) or self.trusted):
                name = "function" if isinstance(leaf, Symbolic) else name_of(type(leaf))
                raise Obstacle(
                    f"it {verb} a {name}", "use arrays, numbers, strings, tuples and dicts"
                )

    def check_own(self, container: Any) -> None:
        if self.captured.holds(container) or not is_container(container):
            raise Obstacle("it changes something that is not its own", SIDE_EFFECT)

    def truth(self, value: Any) -> bool:
        if is_array(value):
            self.rec.watch(value)
        elif not (type(value) is Traced or callable(value) or is_inert(type(value))):
            self.check_plain(value)
        return bool(value)

    def iterate(self, value: Any) -> Iterator[Any]:
        if type(value) is tensorflow.Shape:
            return iter(value.sizes)
        if is_array(value):
            self.rec.watch(value)
        elif not (is_container(value) or isinstance(value, ONE_SHOT)):
            self.check_plain(value)
        return iter(value)

    # Attributes and items

    def attribute(self, owner: Any, name: str) -> Any:
        rec = self.rec
        if id(owner) in self.tensors:
            return tokenizers.TensorMethod(self, owner, name)
        if type(owner) is tensorflow.Shape or (type(owner) is Traced and tensorflow.owns(owner)):
            return tensorflow.attribute(rec, self.call_ours, owner, name)
        if type(owner) is Traced:
            owner.check_known()
            if name == "set_shape" and owner.dtype is not None:
                return tensorflow.shape_setter(rec, self.call_ours, owner)
            if callable(getattr(owner.kind, name)):
                return BoundMethod(self, owner, name)
            if paths.is_path(owner):
                return paths.attribute(rec, owner, name)
            if name in ("dtype", "ndim", "itemsize"):
                return owner.dtype.itemsize if name == "itemsize" else getattr(owner, name)
            if name == "shape":
                return rec.shape(owner)
            return arrays.call(rec, name, operator.attrgetter(name), [owner], {})
        if is_array(owner) and name in ("shape", "dtype", "ndim", "size"):
            self.captured.watch_layout(owner)
            return getattr(owner, name)
        if is_array(owner) or is_atom(owner) or type(owner) in (*CONTAINERS, slice):
            value = getattr(owner, name)
            if callable(value) and not isinstance(value, type):
                return BoundMethod(self, owner, name)
            return (
                arrays.fold(rec, name, lambda _: value, [owner], {}) if is_array(owner) else value
            )
        if type(owner) is Parent:
            method = self.captured.read_inherited(type(owner.receiver), owner.after, name)
            return MethodType(method, owner.receiver)
        if isinstance(owner, Symbolic):
            raise Obstacle(f"it reads `{name}` of a function", OWN_MAP)
        if self.trusted and not varies(owner):
            return getattr(owner, name)
        is_own = id(owner) in self._instances or (
            (is_container(owner) or is_our_record(owner)) and not self.captured.holds(owner)
        )
        value = find_attribute(owner, name) if is_own else self.captured.read_attribute(owner, name)
        if value is MISSING:
            raise AttributeError(name)
        if name in ("_asdict", "_replace") and is_container(owner):
            return BoundMethod(self, owner, name)
        return self.call(value.function, list(value.args), {}) if type(value) is Getter else value

    def has_attribute(self, owner: Any, name: str) -> bool:
        if type(owner) is Traced:
            owner.check_known()
            return hasattr(owner.kind, name)
        if is_array(owner) or is_atom(owner) or type(owner) in CONTAINERS or self.trusted:
            return hasattr(owner, name)
        is_own = id(owner) in self._instances or isinstance(owner, Symbolic)
        return (find_attribute if is_own else self.captured.read_attribute)(
            owner, name
        ) is not MISSING

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if id(owner) not in self._instances:
            raise Obstacle(f"it sets the attribute `{name}`", SIDE_EFFECT)
        setattr(owner, name, value)

    def get_item(self, container: Any, key: Any) -> Any:
        rec = self.rec
        if id(container) in self.tensors:
            return tokenizers.tensor_item(self, container, key)
        if type(container) is Traced:
            container.check_known()
        if type(container) is tensorflow.Shape:
            return container[key]
        if tensorflow.is_tensor(container):
            self.check_plain(key)
            return tensorflow.get_item(rec, self.call_ours, container, key)
        if is_list(container):
            self.check_plain(key)
            return lists.get_item(rec, container, key)
        if text.is_text(container) and varies((container, key)):
            return text.get_item(rec, container, key)
        if type(container) is Traced or is_array(container) or isinstance(container, np.generic):
            self.check_plain(key)
            if container.dtype is not None and container.dtype.kind in "SU" and varies(key):
                if container.ndim != 1 or not scalars.is_number(key):
                    raise Obstacle("it indexes an array of strings", "index a list of them instead")
                rec.watch(container)
                return lookups.pick(rec, list(examples(container)), key)
            return arrays.get_item(rec, container, key)
        if not (is_container(container) or is_atom(container) or self.trusted):
            hook = self.captured.read_hook(type(container), "__getitem__")
            if type(hook) is not FunctionType:
                raise unknown(container, "indexes a")
            return self.call(hook, [container, key], {})
        if type(key) is Traced and not key.settle().is_constant:
            key.check_known()
            return (lookups.look_up if is_mapping(container) else lookups.pick)(rec, container, key)
        rec.watch(key)
        return container[key]

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        if type(container) is Traced and container.kind is np.ndarray:
            self.check_plain((key, value))
            return arrays.set_item(self.rec, container, key, value)
        if is_list(container):
            self.check_plain((key, value))
            return lists.change(self.rec, container, operator.setitem, key, value)
        self.check_own(container)
        self.rec.watch(key)
        container[key] = value

    # Calls

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        trusted, place = self.trusted, self.place
        result = self._call(function, args, kwargs)
        self.trusted, self.place = trusted, place or self.place
        return result

    def _call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Symbolic):
            return function(*args, **kwargs)  # type: ignore[operator]
        if function is _kernel.apply:
            return self._apply_kernel(args[0], args[1:], kwargs)
        if rule := rule_for(function):
            self.check_plain(tensorflow.without_shapes((args, kwargs)), "gives TensorFlow")
            return tensorflow.call(self.rec, self.call_ours, function, rule, args, kwargs)
        if found := tokenizer_calls.call_of(function):
            return tokenizers.call(self, function, *found, args, kwargs)
        function = stand_in(function) or function
        kind = known.kind_of(function)
        if kind == known.STRUCTURE:
            return structure.arrange(self, function, args, kwargs)
        if kind == known.HEADRACE and not self.trusted:
            args = [tokenizers.described(self, arg) for arg in args]
            kwargs = {name: tokenizers.described(self, arg) for name, arg in kwargs.items()}
            self.check_plain((args, kwargs), "gives headrace")
            self.rec.watch((args, kwargs))
        elif kind and kind != known.HEADRACE:
            return computing.compute(self, function, args, kwargs)
        if type(function) is MethodType:
            return self.call(function.__func__, [function.__self__, *args], kwargs)
        if type(function) is functools.partial:
            return self.call(function.func, [*function.args, *args], function.keywords | kwargs)
        owner = function.__self__ if type(function) is BuiltinMethodType else None
        if has_known_methods(owner):
            return self.call_method(owner, function.__name__, args, kwargs)
        if kind or self.trusted or known.is_ours(function):
            return self._call_ours(function, args, kwargs)
        if type(function) is FunctionType:
            self.captured.watch_function(function)
            return Closure.of(self, function, trusted=False)(*args, **kwargs)
        if isinstance(function, type):
            return self._construct(function, args, kwargs)
        hook = self.captured.read_hook(type(function), "__call__")
        if type(hook) is not FunctionType:
            raise unknown(function)
        return self.call(hook, [function, *args], kwargs)

    def call_ours(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Traces a function of headrace's that stands for another's."""
        trusted, self.trusted = self.trusted, True
        result = self.call(function, args, kwargs)
        self.trusted = trusted
        return result

    def _call_ours(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Headrace's own code runs at full speed, as far as it does not touch the element."""
        self.trusted = True
        is_function = type(function) is FunctionType
        is_one_shot = any(isinstance(arg, ONE_SHOT) for arg in args)
        if not varies((args, kwargs)) and not (is_function and is_one_shot):
            try:
                with _kernel.Interception():
                    return function(*with_plain_constants(args), **with_plain_constants(kwargs))
            except _kernel.Intercepted:
                pass
        if is_function:
            return Closure.of(self, function, trusted=True)(*args, **kwargs)
        if isinstance(function, type) and known.is_frozen_dataclass(function):
            return function(*args, **kwargs)
        if hasattr(function, "cache_info"):
            return self._call_ours(function.__wrapped__, args, kwargs)
        raise Obstacle(f"{name_of(function)} is given a value that is not a constant", OWN_MAP)

    def _apply_kernel(self, name: str, inputs: list[Any], params: dict[str, Any]) -> Any:
        if not self.trusted:
            self.check_plain((inputs, params), "gives headrace")
            self.rec.watch((inputs, params))
        rec = self.rec
        fails = not (self.catches or varies(params))
        register = rec.kernel(name, tuple(inputs), params, fails)
        # A lazy image would fail after the `try` block that was to catch it.
        return rec.open(rec.forced(register) if self.catches else register)

    def _construct(self, cls: type, args: list[Any], kwargs: dict[str, Any]) -> Any:
        how = construction(cls, self.captured)
        if how not in (RECORD, ORDINARY):
            raise unknown(cls)
        instance = cls(*args, **kwargs) if how == RECORD else object.__new__(cls)
        self._instances[id(instance)] = instance
        if how == ORDINARY and (args or kwargs or cls.__init__ is not object.__init__):  # type: ignore[misc]
            self.call(cls.__init__, [instance, *args], kwargs)  # type: ignore[misc]
        return instance

    def call_method(self, receiver: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        rec = self.rec
        if name not in known.METHODS and not (self.trusted and not varies((receiver, args))):
            raise Obstacle(f"`.{name}()` has no native form", OWN_MAP)
        if is_container(receiver):
            return self._call_container_method(receiver, name, args, kwargs)
        args = [list(arg) if isinstance(arg, ONE_SHOT) else arg for arg in args]
        self.check_plain((args, kwargs))
        if is_list(receiver):
            rec.watch(args)
            return lists.call_method(rec, receiver, name, args, kwargs)
        is_constant = not varies((receiver, args, kwargs))
        if text.is_text(receiver) and not is_constant:
            return text.call_method(rec, receiver, name, args, kwargs)
        if paths.is_path(receiver) and not is_constant and not kwargs:
            return paths.call_method(rec, receiver, name, args)
        if name == "fill" and kind_of(receiver) is np.ndarray:
            return self.set_item(receiver, ..., *args)
        if name in known.CHANGING_METHODS:
            raise Obstacle(f"`.{name}()` has no native form", OWN_MAP)
        if not is_constant and not args and not kwargs:
            if name == "item" or (name == "tolist" and not receiver.ndim):
                return scalars.item(rec, receiver)
            if name == "tolist" and (flat := lists.from_array(rec, receiver)) is not None:
                return flat
            if name == "tolist":
                return [
                    row if text.is_text(row) else self.call_method(row, name, [], {})
                    for row in receiver
                ]

        def real(own: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(own, name)(*args, **kwargs)

        return arrays.call(rec, name, real, [receiver, *args], kwargs)

    def _call_container_method(
        self, container: Any, name: str, args: list[Any], kwargs: Any
    ) -> Any:
        if name in known.CHANGING_METHODS:
            self.check_own(container)
        if args and type(args[0]) is Traced and not args[0].settle().is_constant:
            if name == "get":
                return lookups.look_up(self.rec, container, args[0], (*args, None)[1])
            if name == "index" and len(args) == 1 and lookups.can_find(container, args[0]):
                return lookups.index_of(self.rec, container, args[0])
        if name in ("index", "count", "remove", "sort"):
            self.check_plain((container, args))
            self.rec.watch((container, args))
        elif name in ("extend", "insert", "pop"):
            self.rec.watch(args[:1] if args and is_array(args[0]) else ())
        return getattr(container, name)(*args, **self.with_traced_key(kwargs))

    def with_traced_key(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        return (
            kwargs | {"key": self.callback(kwargs["key"])}
            if callable(kwargs.get("key"))
            else kwargs
        )

    def callback(self, function: Any) -> Any:
        return None if function is None else lambda *args: self.call(function, list(args), {})
