"""The NumPy rules and their kernels, against NumPy itself.

A call is traced on one set of arrays, and the recorded kernels are then run on others of the same
dtypes and ranks. So a rule that kept a size or an item of its example fails here.
"""

import io
import operator
import warnings
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace._compiler.numpy_rules import RULES, VIEWS
from headrace._compiler.numpy_rules.operands import ROUNDS_AS_KERNELS
from headrace._kernel import apply

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
# The stated tolerance of transcendental functions, in units in the last place.
ULPS = 4

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@dataclass(eq=False)
class Traced:
    slot: int
    is_strided = False


def substitute(value, lookup):
    if isinstance(value, Traced):
        return lookup[value.slot]
    if isinstance(value, (tuple, list)):
        return type(value)(substitute(item, lookup) for item in value)
    if isinstance(value, slice):
        return slice(*substitute((value.start, value.stop, value.step), lookup))
    if isinstance(value, dict):
        return {key: substitute(item, lookup) for key, item in value.items()}
    return value


class Recorder:
    """An `emit` that runs each kernel at once, and can run them all again."""

    def __init__(self, values, exact):
        self.values, self.steps, self.exact = list(values), [], exact

    def __call__(self, kernel, *inputs, **params):
        self.steps.append((kernel, inputs, params))
        self.values.append(apply(kernel, *substitute(inputs, self.values), **params))
        return Traced(len(self.values) - 1)

    def example(self, value):
        return self.values[value.slot] if isinstance(value, Traced) else value

    def is_traced(self, value):
        return isinstance(value, Traced)

    def replay(self, values):
        values = list(values)
        for kernel, inputs, params in self.steps:
            values.append(apply(kernel, *substitute(inputs, values), **params))
        return values


X, Y, Z = Traced(0), Traced(1), Traced(2)


def call(key, *args, **kwargs):
    return key, args, kwargs


def in_numpy(described, values):
    key, args, kwargs = described[0], *substitute(described[1:], values)
    if key is operator.setitem:
        array = args[0].copy()
        array[args[1]] = args[2]
        return array
    if isinstance(key, str):
        found = getattr(args[0], key)
        return found(*args[1:], **kwargs) if callable(found) else found
    return key(*args, **kwargs)


def assert_same(found, expected, ulps=0, zero_signs=True):
    if isinstance(expected, (tuple, list)):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, ulps, zero_signs)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype not in FLOATS:
        np.testing.assert_array_equal(found, expected)
        return
    limits = ml_dtypes.finfo(found.dtype)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    if ulps:
        tiny = float(limits.smallest_subnormal)
        np.testing.assert_allclose(found, expected, ulps * float(limits.eps), ulps * tiny)
        return
    np.testing.assert_array_equal(found, expected)
    if zero_signs:
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


def trace(described, values, exact=False):
    """The recorded kernels, as a function of new values."""
    emit = Recorder(values, exact)
    key, args, kwargs = described
    handle = RULES[key](emit, in_numpy(described, values), *args, **kwargs)
    return lambda others: substitute(handle, emit.replay(others))


def check(described, *cases, exact=False, **tolerance):
    """Traces on the first case, and compares results and refusals on all of them."""
    try:
        native = trace(described, cases[0], exact)
        for values in cases:
            try:
                expected = in_numpy(described, values)
            except (ValueError, IndexError, OverflowError, DeprecationWarning):
                with pytest.raises(hr.Error):
                    native(values)
            else:
                assert_same(native(values), expected, **tolerance)
    except BaseException as error:
        error.add_note(f"{described} on {[(np.shape(x), np.asarray(x).dtype) for x in cases[0]]}")
        raise


def check_exact(described, *cases, **tolerance):
    """Exact mode gives NumPy's bits. With an old NumPy it may instead leave the call to NumPy."""
    try:
        check(described, *cases, exact=True, **tolerance)
    except NotImplementedError:
        if ROUNDS_AS_KERNELS:
            raise


def accepts(described, values):
    try:
        in_numpy(described, values)
    except (TypeError, OverflowError):
        return False
    return True


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        wanted = [0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -7, limits.min, limits.max, limits.max - 1]
        return np.array([x for x in wanted if x >= limits.min], dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 255, np.inf, limits.max, limits.smallest_subnormal]
    return np.array([*sizes, *(-float(x) for x in sizes), np.nan], np.float64).astype(dtype)


RNG = np.random.default_rng(0)


def some(shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    if dtype in FLOATS:
        return np.asarray(RNG.normal(0, 3, shape)).astype(dtype)[()]
    return np.asarray(RNG.integers(0, 2 if dtype.kind == "b" else 100, shape)).astype(dtype)[()]


def samples(dtype):
    return np.concatenate([edges(dtype), some(20, dtype)])


def ufuncs(count):
    found = {key for key in RULES if isinstance(key, np.ufunc) and key.signature is None}
    return sorted((f for f in found if f.nin == count), key=lambda f: f.__name__)


def is_exact(function, *values):
    try:
        trace(call(function, *[X, Y][: len(values)]), values, exact=True)
    except NotImplementedError:
        return False
    return True


@pytest.fixture(autouse=True)
def _same_arrays_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.mark.parametrize("function", ufuncs(1), ids=lambda f: f.__name__)
def test_unary_ufuncs(function):
    for dtype in FLOATS if function is np.reciprocal else DTYPES:
        x = samples(dtype)
        if accepts(call(function, X), [x]):
            check(call(function, X), [x], ulps=0 if is_exact(function, x) else ULPS)


@pytest.mark.parametrize("function", ufuncs(2), ids=lambda f: f.__name__)
def test_binary_ufuncs(function):
    for dtype in DTYPES:
        x, y = samples(dtype)[:, None], samples(dtype)
        if function is np.power and dtype in INTEGERS:
            y = y[y >= 0]
        if accepts(call(function, X, Y), [x, y]):
            ulps = 0 if is_exact(function, x, y) else ULPS
            # Which of two zeros is the larger differs between NumPy's own builds.
            signs = function not in (np.maximum, np.minimum)
            check(call(function, X, Y), [x, y], ulps=ulps, zero_signs=signs)


@pytest.mark.parametrize("function", [np.add, np.divide, np.floor_divide, np.greater, np.equal])
def test_promotion(function):
    for first in DTYPES:
        x = some(9, first)
        for second in DTYPES:
            if accepts(call(function, X, Y), [x, some(9, second)]):
                check(call(function, X, Y), [x, some(9, second)])
                check(call(function, X, some((), second)), [x])
        for number in (True, 3, -3, 300, 2**40 + 1, 0.1, 1e300):
            if accepts(call(function, X, number), [x]):
                check(call(function, X, number), [x])
                check(call(function, Y, X), [x, number])


def test_a_computed_python_int_has_to_fit_except_in_comparisons():
    x = some(5, np.uint8)
    for function in (np.add, np.less):
        check(call(function, X, Y), [x, 3], [x, 255], [x, 256], [x, -1])


def test_integer_division_across_the_range():
    for dtype in INTEGERS:
        x, y = np.frombuffer(RNG.bytes(400_000), dtype).reshape(2, -1)
        y = y >> (abs(x) % (8 * dtype.itemsize))
        check(call(np.divmod, X, Y), [x, y], [x // y * y, y], [x // y * y - 1, y])


def test_broadcasting():
    shapes = [
        (),
        (1,),
        (3,),
        (0,),
        (5, 1),
        (5, 3),
        (1, 3),
        (700, 3),
        (2, 1, 1),
        (4, 1, 300),
        (300,),
    ]
    for first in shapes:
        for second in shapes:
            ones = [np.ones([1] * len(shape), np.float32) for shape in (first, second)]
            check(call(np.subtract, X, Y), ones, [some(first), some(second)])


def test_powers():
    for dtype in (np.float32, np.float64):
        for exponent in (2, 2.0, 0.5, -1):
            check_exact(call(np.power, X, exponent), [samples(np.dtype(dtype))])
    check(call(np.power, X, Y), [some(4, np.int32), 2], [some(4, np.int32), -1])


def test_transcendental_functions_across_their_range():
    x = RNG.integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    x = np.concatenate([x, some(50_000), 40 * some(50_000)])
    for function in (np.exp, np.log, np.log1p, np.log2, np.expm1, np.tanh, np.sin, np.cos):
        found = trace(call(function, X), [x])([x])
        assert_same(found, function(x.astype(np.float64)).astype(np.float32), ulps=1)
    x, y = np.abs(x), some(len(x))
    found = trace(call(np.power, X, Y), [x, y])([x, y])
    assert_same(found, np.power(x, y, dtype=np.float64).astype(np.float32), ulps=1)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    for target in DTYPES:
        x = samples(source)
        if source in FLOATS and target in INTEGERS:
            limits = np.iinfo(target)
            fits = [np.isfinite(v) and limits.min <= int(v) <= limits.max for v in x.astype(float)]
            for misfit in x[np.logical_not(fits)][:6]:
                with pytest.raises(hr.DataError, match="out of range"):
                    hr.cast(misfit, target)
            x = x[fits]
        check(call("astype", X, target), [x])
        assert_same(hr.cast(x, target), x.astype(target))


def test_casts_round_near_ties_as_numpy_does():
    for dtype in FLOATS[:2]:
        values = np.arange(0x7B00, dtype=np.uint16).view(dtype).astype(np.float64)
        ties = (values[1:] + values[:-1]) / 2
        x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
        check(call("astype", X, dtype), [x])
    for dtype, top in ((np.int32, 30), (np.int64, 30), (np.int64, 62), (np.uint64, 63)):
        x = np.array([2**top + 2 ** (top - 8) + off for off in (-1, 0, 1)], dtype)
        check(call("astype", X, FLOATS[1]), [x], [-x])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_clip_where_and_rounding(dtype):
    x = samples(dtype)
    for bounds in [(0, 1), (2, 1), (None, 5), (1, None), (0.5, 2.5), (-5, 1000), (x[::-1], 9)]:
        # NumPy 2.0 refuses a bound that the dtype cannot hold.
        if accepts(call(np.clip, X, *bounds), [x]):
            check(call(np.clip, X, *bounds), [x], zero_signs=False)
    check(call("clip", X, min=Y, max=Z), [x, x[::-1], x[1]], zero_signs=False)
    check(call(np.where, Y, X, 1), [x, some(len(x), bool)])
    check(call(np.where, X, 0.5, Y), [x, some((2, 1), np.float32)])
    check(call(np.nan_to_num, X, nan=2), [x])
    if dtype.kind in "iuf":
        for decimals in (0, 2, -1) if dtype.kind == "f" else (0, 2):
            check(call(np.round, X, decimals), [x])


AXES = [None, 0, 1, -1, (0, 1), (0, 2), (1, 2), ()]
SHAPES = [(4, 5, 3), (1, 7, 1), (3, 150, 131), (300, 1, 9)]


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "min", "max", "any", "all"])
def test_reductions_are_exact(name):
    halves = FLOATS[:2] if name in ("min", "max", "any", "all") else []
    for dtype in [bool, np.uint8, np.int16, np.float32, np.float64, *halves]:
        cases = [[some(shape, dtype)] for shape in [*SHAPES, (2, 0, 3)]]
        cases.append([np.resize(edges(np.dtype(dtype)), (3, 5, 70))])
        for axis in AXES:
            described = call(name, X, axis=axis, keepdims=axis == 1)
            with warnings.catch_warnings(action="ignore"):
                check_exact(described, *cases, zero_signs=name not in ("min", "max"))


def test_other_reductions():
    for dtype in DTYPES:
        cases = [[some(shape, dtype)] for shape in [*SHAPES[:2], (2, 0, 3)]]
        cases += [[np.resize(edges(dtype), (3, 5, 4))], [np.sort(some((2, 2, 400), dtype))]]
        cases.append(
            [np.append(np.zeros(600, dtype), np.resize(edges(dtype), 300)).reshape(1, 1, -1)]
        )
        for axis in (None, 0, -1):
            for function in (np.argmax, np.argmin, np.count_nonzero):
                check(call(function, X, axis, keepdims=axis == 0), *cases)
            check(call(np.cumsum, X, axis), *cases)
    x = some((40, 30))
    check(call(np.std, X, 0, ddof=1), [x], [x[:1]])
    check(call(np.ptp, X, axis=1), [x])
    check(call(np.sum, X, dtype=np.uint8), [some(99, np.int64)])
    check(call(np.sum, [X, Y, 2]), [1.5, np.float32(2)])
    check(call(np.mean, X), [some(999, np.float16)], ulps=1)
    check(call(np.mean, X), [some(999, np.int64)], ulps=1)
    check(call(np.sum, X), [np.abs(x).T], ulps=ULPS)
    for arguments in ({}, {"axis": 1, "keepdims": True}, {"ord": 1, "axis": 0}):
        check(call(np.linalg.norm, X, **arguments), [x], ulps=ULPS)


def test_products():
    for dtype, ulps in ((np.uint8, 0), (np.int64, 0), (np.float32, ULPS), (np.float64, ULPS)):
        for weights in ((3,), (3, 2), (3, 9)):
            shapes = [(4, 5, 3), (1, 2, 3), (4, 5, 1)]
            cases = [[abs(some(shape, dtype)), abs(some(weights, dtype))] for shape in shapes]
            check(call(np.matmul, X, Y), *cases, ulps=ulps)
    check(call(np.dot, X, [0.299, 0.587, 0.114]), [some((4, 5, 3), np.uint8)], ulps=ULPS)


def random_index():
    def bound():
        return [None, Y, Z, *range(-6, 7)][RNG.integers(16)]

    def item():
        kinds = [
            lambda: slice(bound(), bound(), [None, 1, 2, -1, -3, Z][RNG.integers(6)]),
            lambda: slice(None),
            lambda: [Y, -1, 0, 2][RNG.integers(4)],
            lambda: None,
            lambda: ...,
            lambda: RNG.integers(-3, 3, [(2,), (2, 1), (1,)][RNG.integers(3)]),
            lambda: [1, Y],
        ]
        return kinds[RNG.integers(len(kinds))]()

    return tuple(item() for _ in range(RNG.integers(5)))


# Old versions of NumPy only warn of an index that is out of bounds, if the result is empty.
@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_random_indices_read_and_assign():
    tried = 0
    for _ in range(500):
        index, dtype = random_index(), DTYPES[RNG.integers(len(DTYPES))]
        cases = [[some((4, 5, 3), dtype), 1, 2], [some((7, 3, 40), dtype), -3, -1]]
        cases += [[some((3, 3, 3), dtype), 3, 0], [some((3, 1, 2), dtype), 0, 1]]
        try:
            picked = in_numpy(call(operator.getitem, X, index), cases[0])
        except (IndexError, DeprecationWarning):
            continue
        tried += 1
        check(call(operator.getitem, X, index), *cases)
        for value in (1, some(picked.shape, dtype), some(picked.shape[-1:], np.uint8)):
            check(call(operator.setitem, X, index, value), *cases)
    assert tried > 300


def test_masks():
    def cases(*sizes):
        shapes = [(4, 5, 3), (2, 6, 3)]
        found = [[some(shape), some([shape[axis] for axis in sizes], bool)] for shape in shapes]
        return [*found, [some(shapes[0]), some([1] * len(sizes), bool)]]

    everything = slice(None)
    for index, sizes in [
        (Y, (0, 1, 2)),
        (Y, (0, 1)),
        (Y, (0,)),
        ((..., Y), (1, 2)),
        ((slice(1, None), Y, None), (1,)),
        ((Y, 0), (0, 1)),
        ((1, everything, Y), (2,)),
        ((everything, Y, -1), (1,)),
    ]:
        check(call(operator.getitem, X, index), *cases(*sizes))
        check(call(operator.setitem, X, index, 7), *cases(*sizes))
    check(call(operator.setitem, X, Y, [1, 2, 3]), *cases(0, 1))


def test_tables_and_stores():
    table = some((10, 4))
    for dtype in INTEGERS:
        check(call(operator.getitem, table, X), [dtype.type(3)], [dtype.type(10)])
        check(call(operator.getitem, table, X), [some((2, 3), dtype) % 10], [some((9, 1), dtype)])
    check(call(np.take, table, X, axis=1), [np.array([-1, 0])], [np.array([4])])
    check(call(operator.setitem, np.zeros(4), X, 1), [np.int64(2)], [np.int64(4)])
    bytes_ = some(3, np.uint8)
    check(call(operator.setitem, X, 0, Y), [bytes_, 5], [bytes_, 256])
    check(
        call(operator.setitem, X, ..., Y),
        [bytes_, np.array([[1, 2, 300]])],
        [bytes_, table[:2].astype(int)],
    )
    names = np.array(["a", "b", "c"], dtype=object)
    check(call(operator.getitem, X, slice(None, None, -2)), [names], [names[:1]])
    assert trace(call(operator.getitem, names, X), [0])([-1]) == "c"


REARRANGEMENTS = [
    call("T", X),
    call("size", X),
    call("flatten", X),
    call("copy", X),
    call("reshape", X, -1, Y),
    call("reshape", X, (Y, 1, -1)),
    call("reshape", X, 60),
    call("transpose", X, 2, 0, 1),
    call("transpose", X),
    call(np.transpose, X, (1, -1, 0)),
    call(np.swapaxes, X, 0, -1),
    call(np.swapaxes, X, 1, 1),
    call(np.moveaxis, X, -1, 0),
    call(np.moveaxis, X, (0, 1), (2, 0)),
    call(np.ravel, X),
    call(np.expand_dims, X, (0, -1)),
    call(np.atleast_2d, Y),
    call(np.atleast_3d, X),
    call(np.flip, X),
    call(np.flip, X, (0, 2)),
    call(np.fliplr, X),
    call(np.flipud, X),
    *(call(np.rot90, X, k) for k in range(-1, 4)),
    call(np.rot90, X, axes=(2, 0)),
    call(np.roll, X, Y),
    call(np.roll, X, (Y, -9), (0, 1)),
    call(np.stack, [X, X], -1),
    call(np.stack, (X, np.ones((4, 5, 3), np.int8)), axis=1),
    call(np.concatenate, [X, X, X], 1),
    call(np.concatenate, [X, np.ones((4, 5, 1))], axis=-1),
    call(np.concatenate, [X, [1, Y]], axis=None),
    call(np.append, X, Y),
    *(call(join, (X, X)) for join in (np.hstack, np.vstack, np.dstack, np.column_stack)),
    *(call(join, ([Y, 1], [2, Y])) for join in (np.hstack, np.vstack, np.dstack, np.column_stack)),
    call(np.split, X, 3, axis=-1),
    call(np.split, X, [1, Y], 1),
    call(np.pad, X, 2),
    call(np.pad, X, (1, Y), constant_values=3),
    call(np.pad, X, ((2, 2), (Y, 0), (0, 0))),
    *(
        call(np.pad, X, ((1, 9), (Y, 2), (0, 0)), m)
        for m in ("edge", "reflect", "symmetric", "wrap")
    ),
    call(np.tile, X, Y),
    call(np.tile, X, (2, 1, Y, 1)),
    call(np.repeat, X, Y),
    call(np.repeat, X, 40, axis=-1),
    call(np.broadcast_to, X, (Y, 4, 5, 3)),
    call(np.zeros_like, X),
    call(np.ones_like, X, dtype=np.int8),
    call(np.full_like, X, 1.5),
    call(np.array, [X, X], np.float64),
    call(np.asarray, X),
    call(np.ascontiguousarray, X),
]


@pytest.mark.parametrize("described", REARRANGEMENTS, ids=lambda d: getattr(d[0], "__name__", d[0]))
def test_rearrangements(described):
    for dtype in (np.uint8, np.float16, np.float32, np.int64):
        sizes = [((4, 5, 3), 3), ((1, 1, 1), 1), ((2, 70, 6), 2), ((5, 4, 3), 0), ((3, 2, 4), -1)]
        check(described, *([some(shape, dtype), number] for shape, number in sizes))


def test_results_that_may_alias_are_listed():
    x = some((4, 5, 3))
    for described in REARRANGEMENTS:
        result = in_numpy(described, [x, 3])
        if np.shares_memory(result[0] if isinstance(result, list) else result, x):
            assert described[0] in VIEWS


def test_squeeze_refuses_another_rank():
    check(call(np.squeeze, X, -1), [some((3, 1))], [some((1, 1))], [some((3, 2))])
    native = trace(call("squeeze", X), [some((3, 1))])
    assert native([some((5, 1))]).shape == (5,)
    with pytest.raises(hr.DataError):
        native([some((1, 1))])


def test_new_arrays():
    for described in [
        call(np.zeros, X),
        call(np.ones, (X, 2), np.uint8),
        call(np.full, [2, X], X),
        call(np.full, X, 0.5, dtype=np.float16),
        call(np.arange, X),
        call(np.arange, X, dtype=np.float32),
        call(np.arange, 9, X, -2),
        call(np.arange, 1, 20, X),
        call(np.arange, 0, 1, 0.1),
        call(np.eye, 3),
        call(np.linspace, 0, 1, 5),
        call(np.array, [[X, 1], [2, 3]], np.uint8),
        call(np.array, (X, 0.5)),
        call(np.float32, X),
        call(np.uint8, X),
    ]:
        check(described, [3], [7], [300], [-2])
    check(call(np.zeros, X), [np.array([2, 3])], [np.array([0, 4])])


@pytest.mark.parametrize(
    ("described", "exact", "message"),
    [
        (call(np.exp, X), True, "exact"),
        (call(np.power, X, 3), True, "exact"),
        (call(np.sum, X, dtype=np.float64), True, "exact"),
        (call(np.sum, X, axis=Y), False, "`axis` depends on the element"),
        (call(np.sum, X, where=True), False, "where"),
        (call(np.add, X, 1, np.empty((2, 2))), False, "output argument"),
        (call(np.pad, X, 1, "mean"), False, "pad mode"),
        (call(np.reshape, X, -1, order="F"), False, "order"),
        (call("astype", X, np.complex64), False, "complex64"),
        (call(np.linspace, 0, Y), False, "depends on the element"),
    ],
)
def test_what_cannot_be_matched_is_declined(described, exact, message):
    with pytest.raises(NotImplementedError, match=message):
        trace(described, [some((2, 2)), 1], exact)


@pytest.mark.parametrize(
    "op", ["add", "subtract", "multiply", "floor_divide", "remainder", "power"]
)
def test_python_integers(op):
    python = {"subtract": "sub", "multiply": "mul", "floor_divide": "floordiv", "remainder": "mod"}
    function = getattr(operator, {**python, "power": "pow"}.get(op, op))
    numbers = [0, 1, -1, 7, -7, 63, 2**63 - 1, -(2**63)]
    for a in numbers:
        for b in numbers[:6] if op == "power" else numbers:
            try:
                expected = function(a, b)
            except ZeroDivisionError:
                expected = None
            if isinstance(expected, int) and -(2**63) <= expected < 2**63:
                assert apply("checked", a, b, op=op) == expected
            else:
                with pytest.raises(hr.DataError):
                    apply("checked", a, b, op=op)


def test_measures():
    assert apply("shape", some((2, 0, 3))).tolist() == [2, 0, 3]
    assert apply("shape", np.array([["a", "b"]], dtype=object)).tolist() == [1, 2]
    assert apply("dim", some((2, 5)), axis=-1) == 5


def test_one_hot():
    labels = some((4, 3), np.uint8) % 5
    assert_same(hr.one_hot(labels, 5), np.eye(5, dtype=np.float32)[labels])
    for dtype in DTYPES:
        expected = np.moveaxis(np.eye(5)[labels], -1, 1).astype(dtype)
        assert_same(hr.one_hot(labels, 5, axis=1, dtype=dtype), expected)
    assert hr.one_hot([1, -1], 2, 0.75, 0.25).tolist() == [[0.25, 0.75], [0.25, 0.25]]
    for index in (5, -2):
        with pytest.raises(IndexError, match=f"one_hot: index {index} is out of range for depth 5"):
            hr.one_hot(index, 5)
    with pytest.raises(TypeError, match="Cast the indices"):
        hr.one_hot(1.0, 5)
    with pytest.raises(hr.PipelineError, match="on_value"):
        hr.one_hot(1, 5, 0.9, dtype=np.int32)


TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)


def assigned(x, label):
    out = np.zeros(10, np.float32)
    out[label] = 1
    x[1:, ::2] = label
    x[x > 50] = 0
    x[[0, 2], label % 5] = x[1, 1]
    return out, x


ON_COLUMNS = {
    "workload": lambda x, label: (
        np.pad(x.astype(np.float32) / 255, ((2, 2), (2, 2), (0, 0))),
        hr.one_hot(label, 10),
    ),
    "broadcasts": lambda x, label: (x * label, x - TABLE[0, :3], x + TABLE[:4, :1, None], x > x[0]),
    "choices": lambda x, label: (np.where(label > 4, x, 0), x.clip(label, 70), np.exp(x / 50)),
    "slices": lambda x, label: (x[::-1, 1:4, None, 0], x[:, : label % 3 + 1], x[label % 4], x.T),
    "gathers": lambda x, label: (TABLE[label], TABLE[x % 10], x[:, [label % 5, 0]], x[x > 50]),
    "assignments": assigned,
    "joins": lambda x, label: (
        np.stack([label, 1, x[0, 0, 0]]),
        np.concatenate([x, np.ones((4, 5, 1), x.dtype)], -1).reshape(-1, 4),
        np.pad(x, 1, constant_values=label),
        np.pad(x, 2, "reflect"),
        np.tile(x, (2, 1, 1)),
    ),
    "reductions": lambda x, label: (
        (x.sum(), x.mean((0, 1)), x.std(-1), x.max(0), x.argmax(1), x.cumsum(2), (x > 98).any()),
        x @ TABLE[:3].astype(np.int32),
    ),
    "sizes": lambda x, label: (np.full(x.shape[0] * 2, label), np.arange(label), x.size // 2),
}


@pytest.mark.parametrize("function", ON_COLUMNS.values(), ids=ON_COLUMNS)
def test_columns_give_what_rows_give(function):
    images, labels = some((200, 4, 5, 3), np.int32), some(200, np.int64) % 10
    dataset = hr.Dataset.from_tensor_slices((images, labels)).map(function, native=True)
    for found, image, label in zip(dataset, images, labels, strict=True):
        assert_same(found, function(image.copy(), label), ulps=ULPS)


def test_a_bad_row_fails_alone():
    labels = np.arange(100) % 10
    labels[70] = 10
    dataset = hr.Dataset.from_tensor_slices(labels).map(lambda y: hr.one_hot(y, 10), native=True)
    elements = iter(dataset)
    assert [next(elements).argmax() for _ in range(70)] == labels[:70].tolist()
    with pytest.raises(IndexError, match="index 10"):
        next(elements)


def test_sizes_that_are_sure_reach_the_spec():
    source = hr.Dataset.from_tensor_slices((some((9, 4, 5, 3), np.int32), np.arange(9)))
    for name in ("workload", "broadcasts", "joins"):
        dataset = source.map(ON_COLUMNS[name], native=True)
        expected = [array.shape for array in next(iter(dataset))]
        assert [tuple(spec.shape) for spec in dataset.element_spec] == expected
    ragged = source.map(lambda x, label: x[:, :label], native=True)
    assert tuple(ragged.element_spec.shape) == (4, None, 3)


def in_place(image):
    image = image.astype(np.float32)
    image /= 255
    return image


@pytest.mark.parametrize(
    "function",
    [
        lambda image: (image.astype(np.float32) / 255 - TABLE[0, :3]) / 2,
        lambda image: np.clip(image * 1.5, 0, 255).astype(np.uint8),
        lambda image: image[2 : image.shape[0] - 1, ::-1].transpose(2, 0, 1),
        lambda image: np.flip(image, 0)[None] / 255,
        lambda image: (image / np.float32(2)).reshape(-1, 3),
        in_place,
    ],
)
def test_an_image_stays_undecoded(function):
    pixels, file = some((40, 30, 3), np.uint8), io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    whole = file.getvalue()
    start = whole.index(b"IDAT") + 4
    damaged = whole[:start] + bytes(200) + whole[start + 200 :]
    source = hr.Dataset.from_tensor_slices([whole, damaged])
    expected = function(pixels)
    images = iter(source.map(lambda data: function(hr.image.decode_png(data)), native=True))
    assert_same(next(images), expected)
    with pytest.raises(hr.DataError):
        next(images)
    # Only a function that never decodes the damaged file can measure it.
    sizes = source.map(lambda data: function(hr.image.decode_png(data)).size, native=True)
    assert list(sizes) == [expected.size] * 2
