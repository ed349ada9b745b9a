"""Rules for measuring arrays, rearranging them and joining them."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from headrace._compiler.numpy_rules.indexing import ALL, sliced
from headrace._compiler.numpy_rules.operands import (
    Emit,
    Inputs,
    Rule,
    axes_of,
    axis_of,
    constant,
    convert,
    entries,
    example,
    flat,
    has_traced,
    is_sequence,
    movable,
    rank,
    require_c_order,
    reshaped,
)

_BACKWARDS = slice(None, None, -1)
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _size(emit: Emit, result: Any, a: Any, axis: Any = None) -> Any:
    return emit("size", movable(emit, a), axes=axes_of(emit, axis, rank(emit, a)))


def _reshape(emit: Emit, result: Any, a: Any, shape: Any, order: Any = "C") -> Any:
    require_c_order(order)
    return reshaped(emit, movable(emit, a), entries(emit, shape))


def _reshape_method(emit: Emit, result: Any, a: Any, *shape: Any, order: Any = "C") -> Any:
    return _reshape(emit, result, a, shape[0] if len(shape) == 1 else shape, order)


def _ravel(emit: Emit, result: Any, a: Any, order: Any = "C") -> Any:
    return _reshape(emit, result, a, -1, order)


def _transpose(emit: Emit, result: Any, a: Any, axes: Any = None) -> Any:
    order = axes_of(emit, axes, rank(emit, a))
    return emit("transpose", movable(emit, a), axes=order[::-1] if axes is None else order)


def _transpose_method(emit: Emit, result: Any, a: Any, *axes: Any) -> Any:
    return _transpose(emit, result, a, axes[0] if len(axes) == 1 else axes or None)


def _swapaxes(emit: Emit, result: Any, a: Any, axis1: Any, axis2: Any) -> Any:
    return _moveaxis(emit, result, a, (axis1, axis2), (axis2, axis1))


def _moveaxis(emit: Emit, result: Any, a: Any, source: Any, destination: Any) -> Any:
    ndim = rank(emit, a)
    moved = dict(zip(axes_of(emit, destination, ndim), axes_of(emit, source, ndim), strict=True))
    rest = (axis for axis in range(ndim) if axis not in moved.values())
    order = [moved[axis] if axis in moved else next(rest) for axis in range(ndim)]
    return _transpose(emit, result, a, order)


def _squeeze(emit: Emit, result: Any, a: Any, axis: Any = None) -> Any:
    shape = np.shape(example(emit, a))
    axes = [at for at in axes_of(emit, axis, len(shape)) if shape[at] == 1]
    return emit("squeeze", convert(emit, a), axes=axes, all=axis is None)


def _expand_dims(emit: Emit, result: Any, a: Any, axis: Any) -> Any:
    new = axes_of(emit, axis, result.ndim)
    return sliced(emit, movable(emit, a), [None if at in new else ALL for at in range(result.ndim)])


def at_least(emit: Emit, array: Any, ndim: int) -> Any:
    """The array with leading axes of one, up to `ndim` axes."""
    missing = ndim - rank(emit, array)
    return sliced(emit, array, [None] * missing) if missing > 0 else array


def _with_depth(emit: Emit, array: Any) -> Any:
    if rank(emit, array) >= 3:
        return array
    return sliced(emit, at_least(emit, array, 2), [ALL, ALL, None])


def _atleast(emit: Emit, result: Any, array: Any, /) -> Any:
    return sliced(emit, movable(emit, array), [None] * (result.ndim - rank(emit, array)))


def _atleast_3d(emit: Emit, result: Any, array: Any, /) -> Any:
    return sliced(emit, _with_depth(emit, movable(emit, array)), [])


def _flip(emit: Emit, result: Any, m: Any, axis: Any = None) -> Any:
    ndim = rank(emit, m)
    axes = axes_of(emit, axis, ndim)
    return sliced(emit, movable(emit, m), [_BACKWARDS if at in axes else ALL for at in range(ndim)])


def _rot90(emit: Emit, result: Any, m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    first, second = axes_of(emit, axes, rank(emit, m))
    turns = constant(emit, k, "k") % 4
    flipped = _flip(emit, result, m, ([], [second], [first, second], [first])[turns])
    return _swapaxes(emit, result, flipped, first, second) if turns % 2 else flipped


def _roll(emit: Emit, result: Any, a: Any, shift: Any, axis: Any = None) -> Any:
    a = convert(emit, a)
    if axis is None:
        shape = [emit("dim", a, axis=at) for at in range(rank(emit, a))]
        return reshaped(emit, _roll(emit, result, flat(emit, a), shift, 0), shape)
    shifts, axes = entries(emit, shift), axes_of(emit, axis, rank(emit, a))
    for turn in range(max(len(shifts), len(axes))):
        along, size = axes[turn % len(axes)], emit("dim", a, axis=axes[turn % len(axes)])
        back = emit(
            "checked", size, convert(emit, shifts[turn % len(shifts)], np.int64), op="subtract"
        )
        cut = emit("checked", back, size, op="remainder")
        parts = [sliced(emit, a, [*[ALL] * along, part]) for part in (slice(cut, None), slice(cut))]
        a = emit("concatenate", *parts, axis=along)
    return a


def _parts(emit: Emit, result: Any, arrays: Any) -> list[Any]:
    if not is_sequence(emit, arrays):
        raise NotImplementedError("joining the rows of one array is not native; use `reshape`")
    return [convert(emit, array, result.dtype, wrap=True) for array in arrays]


def _stack(emit: Emit, result: Any, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return emit("stack", *_parts(emit, result, arrays), axis=axis_of(emit, axis, result.ndim))


def _concatenate(emit: Emit, result: Any, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    parts = _parts(emit, result, arrays)
    if axis is None:
        parts, axis = [flat(emit, part) for part in parts], 0
    return emit("concatenate", *parts, axis=axis_of(emit, axis, result.ndim))


def _append(emit: Emit, result: Any, arr: Any, values: Any, axis: Any = None) -> Any:
    return _concatenate(emit, result, (arr, values), axis)


def _hstack(emit: Emit, result: Any, tup: Any, *, dtype: Any = None) -> Any:
    parts = [at_least(emit, part, 1) for part in _parts(emit, result, tup)]
    return emit("concatenate", *parts, axis=min(result.ndim - 1, 1))


def _vstack(emit: Emit, result: Any, tup: Any, *, dtype: Any = None) -> Any:
    return emit("concatenate", *(at_least(emit, x, 2) for x in _parts(emit, result, tup)), axis=0)


def _dstack(emit: Emit, result: Any, tup: Any) -> Any:
    return emit("concatenate", *(_with_depth(emit, x) for x in _parts(emit, result, tup)), axis=2)


def _column_stack(emit: Emit, result: Any, tup: Any) -> Any:
    parts = _parts(emit, result, tup)
    columns = [reshaped(emit, x, [-1, 1]) if rank(emit, x) < 2 else x for x in parts]
    return emit("concatenate", *columns, axis=1)


def _split(emit: Emit, result: Any, ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    ary, ndim = movable(emit, ary), rank(emit, ary)
    along = axis_of(emit, axis, ndim)
    if rank(emit, indices_or_sections) > 0:
        cuts = [None, *entries(emit, indices_or_sections), None]
        parts: list[Any] = [slice(cuts[at], cuts[at + 1]) for at in range(len(cuts) - 1)]
    else:
        sections = operator.index(constant(emit, indices_or_sections, "the number of sections"))
        shape = [emit("dim", ary, axis=at) for at in range(ndim)]
        ary = reshaped(emit, ary, [*shape[:along], sections, -1, *shape[along + 1 :]])
        parts = list(range(sections))
    return [sliced(emit, ary, [*[ALL] * along, part]) for part in parts]


def _is_one_value(values: Any) -> bool:
    """Whether it is several copies of one number, bit for bit."""
    return np.ndim(values) > 0 and len({item.tobytes() for item in np.ravel(values)}) == 1


def _pad(
    emit: Emit,
    result: Any,
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
) -> Any:
    if constant(emit, mode, "mode") not in _PAD_MODES:
        raise NotImplementedError(f"pad mode {mode!r} is not native; use one of {_PAD_MODES}")
    if not has_traced(emit, constant_values) and _is_one_value(constant_values):
        constant_values = np.ravel(constant_values)[0]
    if rank(emit, constant_values) > 0 or isinstance(emit.example(pad_width), dict):
        raise NotImplementedError("pad is native with one constant value, and a width or pairs")
    fill = convert(emit, constant_values, result.dtype, wrap=not has_traced(emit, constant_values))
    inputs = Inputs(emit, convert(emit, array), fill)
    rows = entries(emit, pad_width) if rank(emit, pad_width) == 2 else [pad_width]
    pairs = [inputs.integers(entries(emit, row)) for row in rows]
    widths = [(pairs[axis % len(pairs)] * 2)[:2] for axis in range(result.ndim)]
    return inputs.emit("pad", widths=widths, mode=mode)


def _tile(emit: Emit, result: Any, A: Any, reps: Any) -> Any:
    inputs = Inputs(emit, at_least(emit, convert(emit, A), result.ndim))
    counts = inputs.integers(entries(emit, reps))
    return inputs.emit("repeat", counts=[1] * (result.ndim - len(counts)) + counts, tile=True)


def _repeat(emit: Emit, result: Any, a: Any, repeats: Any, axis: Any = None) -> Any:
    if rank(emit, repeats) > 0:
        raise NotImplementedError("repeat is native with one count; index with an array instead")
    a = convert(emit, a)
    inputs = Inputs(emit, flat(emit, a) if axis is None else a)
    along = 0 if axis is None else axis_of(emit, axis, result.ndim)
    counts = inputs.integers(repeats if at == along else 1 for at in range(result.ndim))
    return inputs.emit("repeat", counts=counts, tile=False)


# The result of each of these may be a view of its input.
VIEW_RULES: dict[object, Rule] = {
    np.reshape: _reshape,
    "reshape": _reshape_method,
    np.transpose: _transpose,
    "transpose": _transpose_method,
    "T": _transpose,
    **dict.fromkeys((np.ravel, "ravel"), _ravel),
    **dict.fromkeys((np.swapaxes, "swapaxes"), _swapaxes),
    **dict.fromkeys((np.squeeze, "squeeze"), _squeeze),
    **dict.fromkeys((np.atleast_1d, np.atleast_2d), _atleast),
    np.atleast_3d: _atleast_3d,
    np.moveaxis: _moveaxis,
    np.expand_dims: _expand_dims,
    np.flip: _flip,
    np.flipud: partial(_flip, axis=0),
    np.fliplr: partial(_flip, axis=1),
    np.rot90: _rot90,
    np.split: _split,
}

RULES: dict[object, Rule] = {
    **VIEW_RULES,
    **dict.fromkeys((np.size, "size"), _size),
    **dict.fromkeys((np.repeat, "repeat"), _repeat),
    "flatten": _ravel,
    np.roll: _roll,
    np.stack: _stack,
    np.concatenate: _concatenate,
    np.append: _append,
    np.hstack: _hstack,
    np.vstack: _vstack,
    np.dstack: _dstack,
    np.column_stack: _column_stack,
    np.pad: _pad,
    np.tile: _tile,
}
