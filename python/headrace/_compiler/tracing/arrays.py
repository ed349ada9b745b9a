"""NumPy's operations on traced arrays, with its rules for views and for writing in place."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from headrace._compiler.numpy_rules import RULES, VIEWS, gives_strided
from headrace._compiler.reading.captured import is_array
from headrace._compiler.reading.known import is_tensorflow
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle, name_of
from headrace._compiler.tracing.traced import (
    NUMBERS,
    Recorder,
    Traced,
    examples,
    is_list,
    leaves,
    replace,
    varies,
    with_plain_constants,
)
from headrace._pitfalls import as_type_of

UFUNCS: dict[Any, Any] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply,
    operator.truediv: np.true_divide, operator.floordiv: np.floor_divide,
    operator.mod: np.remainder, operator.pow: np.power, operator.matmul: np.matmul,
    operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift, operator.rshift: np.right_shift,
    operator.lt: np.less, operator.le: np.less_equal, operator.eq: np.equal,
    operator.ne: np.not_equal, operator.gt: np.greater, operator.ge: np.greater_equal,
    operator.neg: np.negative, operator.pos: np.positive, operator.invert: np.invert,
    operator.abs: np.absolute, abs: np.absolute,
}  # fmt: skip
_REDUCTIONS = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"]
_READS_ALL = {*_REDUCTIONS, *(getattr(np, name) for name in _REDUCTIONS), np.amax, np.amin}
_GATHERS = (operator.getitem, np.take, "take")
_CONVERSIONS = (np.asarray, np.asanyarray)
_READ_ONLY = (np.broadcast_to, np.frombuffer, np.diagonal, np.diag, "diagonal")
_STORES = (*_CONVERSIONS, np.array, operator.setitem)


def _describe(key: Any) -> str:
    if isinstance(key, str):
        return f"`.{key}`"
    return "this index" if key in (operator.getitem, operator.setitem) else name_of(key)


def call(rec: Recorder, key: Any, real: Callable[..., Any], args: list[Any], kwargs: Any) -> Any:
    """`real(*args, **kwargs)`, by the rule under `key` unless all the arguments are constants."""
    if kwargs.get("out") is not None:
        target = kwargs["out"]
        rest = {name: value for name, value in kwargs.items() if name != "out"}
        if not (type(target) is Traced and target.kind is np.ndarray):
            raise Obstacle("it writes into an `out=` that is not one of its own arrays", OWN_MAP)
        real(*examples(args), **examples(rest), out=target.example.copy())
        result = call(rec, key, real, args, rest)
        if type(key) is not np.ufunc and result.dtype != target.dtype:
            raise Obstacle("its `out=` is of another dtype", "assign the result instead")
        return _write_result(rec, target, result, True)
    if not varies((args, kwargs)):
        return fold(rec, key, real, args, kwargs)
    if key not in RULES:
        raise Obstacle(f"{_describe(key)} has no native form", OWN_MAP)
    lists = [leaf for leaf in leaves((args, kwargs)) if is_list(leaf)]
    if lists:
        # NumPy takes a list as the array of its items, but refuses those that a dtype cannot hold.
        expected = real(*examples(args), **examples(kwargs))
        args, kwargs = replace((args, kwargs), lambda x: x.as_kind(np.ndarray) if is_list(x) else x)
        if (key in _STORES or isinstance(key, type)) and expected.dtype.kind in "iu":
            for items in (items for items in lists if not np.can_cast(items.dtype, expected.dtype)):
                require_in_range(rec, items.as_kind(np.ndarray), expected.dtype)
    inputs = [leaf for leaf in leaves((args, kwargs)) if type(leaf) is Traced]
    if any(is_tensorflow(traced.kind, "EagerTensor", "SparseTensor") for traced in inputs):
        raise Obstacle(f"{_describe(key)} is given a TensorFlow tensor", "call `.numpy()` on it")
    kinds = (str, bytes) if key in (np.equal, np.not_equal) else ()
    if any(traced.dtype is None and not issubclass(traced.kind, kinds) for traced in inputs):
        raise Obstacle(f"{_describe(key)} is given something other than numbers", OWN_MAP)
    table = args[0] if key in _GATHERS and args and is_array(args[0]) else None
    if (
        table is not None
        and table.flags.c_contiguous
        and table.flags.aligned
        and table.dtype.isnative
    ):
        rec.captured.watch_layout(table)
        rec.watch((args[1:], kwargs))
    else:
        rec.watch((args, kwargs))
    if key in _READS_ALL or sum(x.ndim >= 2 and not x.is_constant for x in inputs) > 1:
        for traced in inputs:
            traced.force()

    expected = real(*examples(args), **examples(kwargs))
    if kinds and any(x.dtype is None or x.dtype.hasobject for x in inputs):
        expected = real(*map(_as_bytes, examples(args)), **examples(kwargs))
    if rec.is_strict and _may_signal(key, expected, inputs):
        raise Obstacle("np.errstate asks for errors that only NumPy raises", "leave that out")
    if (key in _STORES or isinstance(key, type)) and expected.dtype.kind in "iu":
        for traced in inputs:
            if traced.kind is not np.ndarray and traced.dtype.kind == "f":
                require_in_range(rec, traced, expected.dtype)
    try:
        found = RULES[key](
            rec, expected, *with_plain_constants(args), **with_plain_constants(kwargs)
        )
    except NotImplementedError as error:
        raise Obstacle(f"{_describe(key)} has no native form here: {error}", OWN_MAP) from None
    return _adopt(rec, key, found, expected, args, kwargs)


def _as_bytes(texts: Any) -> Any:
    """Strings of either type as `bytes`, since the two compare equal in a function."""
    array = np.array(texts, object)
    array.flat[:] = [as_type_of(item, b"") for item in array.flat]
    return array


def _may_signal(key: Any, result: Any, inputs: list[Traced]) -> bool:
    """Whether NumPy could report overflow, an invalid value or a division by zero."""
    dtypes = [getattr(value, "dtype", None) for value in (result, *inputs)]
    has_floats = any(dtype is not None and dtype.kind == "f" for dtype in dtypes)
    only_moves = key in VIEWS and key not in (*_STORES, "astype")
    return type(key) is np.ufunc or (has_floats and not only_moves)


def _adopt(rec: Recorder, key: Any, found: Any, expected: Any, args: list[Any], kwargs: Any) -> Any:
    """Gives a rule's result the type and the aliases that NumPy's has."""
    if isinstance(expected, list | tuple):
        if not isinstance(found, list | tuple):
            raise Obstacle(f"{_describe(key)} has no native form here", OWN_MAP)
        pairs = zip(found, expected, strict=True)
        return type(expected)(_adopt(rec, key, *pair, args, kwargs) for pair in pairs)
    is_input = args and type(args[0]) is Traced and expected is args[0].example
    if is_input and key in _CONVERSIONS and not (args[0].is_strided and kwargs.get("order") == "C"):
        return args[0]
    if isinstance(expected, str | bytes):
        rec.trace.expect_type(found.register)
        return found
    if type(found) is not Traced:
        found = rec.open(rec.register(found))
    check_agrees(rec, key, found, expected)
    rec.trace.expect_type(found.register)
    kind = np.ndarray if isinstance(expected, np.ndarray) else type(expected)
    result = found.snapshot() if found.kind is kind else found.as_kind(kind)
    result.is_strided = gives_strided(rec, key, expected, args, kwargs)
    _link(result, expected, key, args)
    return result


def check_agrees(rec: Recorder, key: Any, found: Any, expected: Any) -> None:
    """Refuses a native result, or a list of them, that is not NumPy's on the traced element."""
    pairs = zip(found, expected, strict=True) if type(expected) is list else [(found, expected)]
    if not all(agree(examples(ours), theirs, rec.exact) for ours, theirs in pairs):
        raise Obstacle(f"the native form of {_describe(key)} differs from NumPy's here", OWN_MAP)


def agree(found: Any, expected: Any, exact: bool) -> bool:
    found, expected = np.asarray(found), np.asarray(expected)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    if found.dtype.hasobject:
        return bool(found.tolist() == expected.tolist())
    if found.tobytes() == expected.tobytes():
        return True
    if expected.dtype.kind in "biu":
        return False
    step = 2.0**-7 if expected.dtype.itemsize == 2 else float(np.finfo(expected.dtype).eps) ** 0.6
    found, expected, step = found.astype(float), expected.astype(float), 0 if exact else step
    scale = np.abs(expected).max(where=np.isfinite(expected), initial=1)
    return bool(np.allclose(found, expected, step, step * scale, equal_nan=True))


def fold(rec: Recorder, key: Any, real: Callable[..., Any], args: list[Any], kwargs: Any) -> Any:
    """Calls a function of constants now. The arrays that it makes are the function's own."""
    result = real(*examples(args), **examples(kwargs))
    captured = [leaf for leaf in leaves((args, kwargs)) if is_array(leaf)]
    if args and is_array(args[0]) and is_array(result) and np.may_share_memory(args[0], result):
        rec.captured.watch_layout(args[0])
        rec.watch((args[1:], kwargs))
        return result
    rec.watch(captured)

    def adopt(value: Any) -> Any:
        if type(value) in (list, tuple) and any(map(is_array, value)):
            return type(value)(map(adopt, value))
        if not is_array(value) or any(np.may_share_memory(value, array) for array in captured):
            return value
        if args and type(args[0]) is Traced and value is args[0].example:
            return args[0]
        own = rec.own_array(value)
        _link(own, value, key, args)
        return own

    return adopt(result)


def _is_basic(index: Any) -> bool:
    return all(
        part is None
        or part is ...
        or type(part) is slice
        or issubclass(part.kind if type(part) is Traced else type(part), int | np.integer)
        for part in (index if isinstance(index, tuple) else (index,))
    )


def _link(result: Traced, example: Any, key: Any, args: list[Any]) -> None:
    """Notes which argument, if any, a result may be a view of."""
    if not isinstance(example, np.ndarray):
        return
    is_index = key is operator.getitem
    result.is_read_only = key in _READ_ONLY
    if is_index and not _is_basic(args[1]):
        return
    for parent in args[:1] if is_index else args:
        if is_array(parent) or (type(parent) is Traced and parent.kind is np.ndarray):
            is_empty_view = key in VIEWS and example.size == 0
            if is_index or is_empty_view or np.may_share_memory(examples(parent), example):
                result.parent, result.key = parent, (args[1],) if is_index else None
                if type(parent) is Traced:
                    result.family = parent.family = parent.family or [parent]
                    result.family.append(result)
                    result.is_read_only |= parent.is_read_only
                return


def _lost() -> NoReturn:
    raise Obstacle(
        "it reads an array after writing into a reshaped or transposed view of it",
        "write into a copy, or assign through an index",
    )


def write(rec: Recorder, target: Traced, contents: Traced) -> None:
    """Replaces an array's items. Those that share its memory are worked out again when read."""
    if is_array((target.family or [target])[0].parent):
        raise Obstacle("it writes into a captured array", "change a copy of it")
    if target.is_read_only:
        raise Obstacle("it writes into an array that may be read-only", "change a copy of it")
    target.become(contents)
    written, view = [target], target
    while view.key is not None:
        before = view.parent.snapshot(), *view.key, view.snapshot()
        view = view.parent
        view.deferred = lambda before=before: _updated(rec, *before)
        written.append(view)
    above = set()
    while view.parent is not None:
        view = view.parent
        above.add(id(view))
    for other in target.family or ():
        if any(other is one for one in written):
            continue
        if other.key is None or id(other) in above:
            other.deferred = _lost
        else:
            source = other.parent.snapshot(), *other.key
            other.deferred = lambda source=source: get_item(rec, *source).settle()


def get_item(rec: Recorder, array: Any, index: Any) -> Any:
    return call(rec, operator.getitem, operator.getitem, [array, index], {})


def _assigned(array: np.ndarray, index: Any, value: Any) -> np.ndarray:
    array = array.copy()
    array[index] = value
    return array


def _updated(rec: Recorder, array: Traced, index: Any, value: Any) -> Traced:
    return call(rec, operator.setitem, _assigned, [array, index, value], {})


def set_item(rec: Recorder, array: Traced, index: Any, value: Any) -> None:
    # The last step of `x[index] += y` assigns a view to itself.
    if not (
        type(value) is Traced and value.parent is array and value.key and value.key[0] is index
    ):
        write(rec, array, _updated(rec, array, index, value))


def operate(rec: Recorder, function: Any, operands: list[Any]) -> Any:
    return call(rec, UFUNCS[function], function, operands, {})


def operate_in_place(
    rec: Recorder, in_place: Any, plain: Any, target: Traced, other: Any
) -> Traced:
    in_place(target.example.copy(), examples(other))
    may_grow = np.ndim(examples(other)) > 0
    return _write_result(rec, target, operate(rec, plain, [target, other]), may_grow)


def _write_result(rec: Recorder, target: Traced, result: Any, may_grow: bool) -> Traced:
    if type(result) is not Traced:
        result = rec.own_array(np.asarray(result))
    if result.example.shape != target.example.shape:
        raise Obstacle("it broadcasts a result into `out=`", "assign the result instead")
    if may_grow and varies((target, result)):
        rec.require(rec.builtin({"same_shape": {}}, target, result), "the shapes do not match")
    result = result if result.kind is np.ndarray else result.as_kind(np.ndarray)
    write(rec, target, astype(rec, result, target.dtype))
    return target


def strong(number: Any) -> Any:
    """A traced Python number as the NumPy scalar that holds it."""
    is_weak = type(number) is Traced and number.kind in NUMBERS
    return number.as_kind(number.dtype.type) if is_weak else number


def astype(rec: Recorder, value: Traced, dtype: Any) -> Traced:
    value = strong(value)
    if value.dtype == dtype:
        return value
    return call(rec, "astype", lambda x, to: x.astype(to), [value, np.dtype(dtype)], {})


def from_buffer(rec: Recorder, buffer: Traced, dtype: Any = float) -> Traced:
    """`np.frombuffer`."""
    expected = np.frombuffer(buffer.example, dtype)
    if not expected.dtype.isnative:
        raise Obstacle("np.frombuffer has no native form for this dtype", "use hr.io.decode_raw")
    found = rec("decode_raw", buffer, out_type=expected.dtype, little_endian=np.little_endian)
    return _adopt(rec, np.frombuffer, found, expected, [], {})


def require_in_range(rec: Recorder, number: Traced, dtype: np.dtype[Any]) -> None:
    """Python raises where a cast of numbers to an integer type would wrap."""
    limits, wide = np.iinfo(dtype), astype(rec, number, np.float64)
    for compare, limit in ((operator.gt, limits.min - 1), (operator.lt, limits.max + 1)):
        holds = operate(rec, compare, [wide, float(limit)])
        holds = call(rec, np.all, np.all, [holds], {}) if number.ndim else holds
        rec.require(holds, "a number is out of range")
