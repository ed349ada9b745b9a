"""What `map` promises around compiled functions: guards, errors, scheduling and explanations."""

import functools
import gc
import io
import math
import pickle
import sys
import time
import types
import weakref

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from compiler_support import (
    assert_same,
    compare,
    elements,
    how_it_ran,
    interpreted,
    is_native,
    outcomes,
)

FACTOR = 2
NUMBERS = hr.Dataset.range(4)


def values(dataset):
    return [np.asarray(element).tolist() for element in dataset]


def jpeg(height, width, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


class Holder:
    shared = 2

    def __init__(self):
        self.own = 2

    def method(self):
        return 2


def changing_cases():
    """Each function multiplies by 2, and by 3 after its change."""

    def case(function, change):
        return pytest.param(function, change, id=f"line {function.__code__.co_firstlineno}")

    cell, items, nested, array = 2, [2], {"a": {"b": [2]}}, np.array([2])
    table, strided, rows = np.full(4, 2), np.full(8, 2)[::2], [np.array([2])] * 4
    space, first, second, third = types.SimpleNamespace(), Holder(), Holder(), Holder()
    bound, depth, keys = functools.partial(lambda by: by, by=2), np.array(2), {0: 2}
    local = type("Local", (Holder,), {})()

    def helper(by=2):
        return by

    def replaced():
        return 2

    class Parent(Holder):
        pass

    class Child(Parent):
        def method(self):
            return super().method()

    child = Child()

    def rebind():
        nonlocal cell
        cell = 3

    yield case(lambda x: x * cell, rebind)
    yield case(lambda x: x * items[0], lambda: items.insert(0, 3))
    yield case(lambda x: x * nested["a"]["b"][0], lambda: nested["a"]["b"].__setitem__(0, 3))
    yield case(lambda x: x * array.max(), lambda: array.fill(3))
    yield case(lambda x: x * table[x], lambda: table.fill(3))
    yield case(lambda x: x * strided[x], lambda: strided.fill(3))
    yield case(lambda x: x * rows[x][0], lambda: rows[0].fill(3))
    yield case(lambda x: x * getattr(space, "by", 2), lambda: setattr(space, "by", 3))
    yield case(lambda x: x * first.own, lambda: setattr(first, "own", 3))
    yield case(lambda x: x * second.shared, lambda: setattr(second, "shared", 3))
    yield case(lambda x: x * third.method(), lambda: setattr(third, "method", lambda: 3))
    yield case(lambda x: x * local.shared, lambda: setattr(type(local), "shared", 3))
    yield case(lambda x: x * child.method(), lambda: setattr(Parent, "method", lambda _: 3))
    yield case(lambda x: x * bound(), lambda: bound.keywords.update(by=3))
    yield case(lambda x: x * helper(), lambda: setattr(helper, "__defaults__", (3,)))
    yield case(
        lambda x: x * replaced(), lambda: setattr(replaced, "__code__", (lambda: 3).__code__)
    )
    yield case(lambda x: x * len(hr.one_hot(0, depth)), lambda: depth.fill(3))
    yield case(lambda x: x * keys[x * 0], lambda: keys.update({0: 3}))


@pytest.mark.parametrize(("function", "change"), list(changing_cases()))
def test_a_change_is_seen_in_the_next_pass(function, change):
    mapped = NUMBERS.map(function, native=True)
    assert values(mapped) == [0, 2, 4, 6]
    change()
    assert values(mapped) == [0, 3, 6, 9]


def test_a_global_that_changes_type_is_seen(monkeypatch):
    mapped = NUMBERS.map(lambda x: x * FACTOR, native=True)
    assert mapped[1].dtype == np.int64
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    assert mapped[1].dtype == np.float64


@pytest.mark.parametrize("size", [1, 200_000], ids=["quick guard", "slow guard"])
def test_a_change_is_seen_within_a_pass(size):
    settings = [0] * size
    iterator = iter(hr.Dataset.range(10**12).map(lambda x: x * 0 + settings[0]).batch(64))
    assert next(iterator).max() == 0
    settings[0], deadline = 1, time.monotonic() + 20
    while next(iterator).min() == 0:
        assert time.monotonic() < deadline


def test_a_function_that_turns_impure_runs_one_call_at_a_time():
    inside, overlaps, hooks = [], [], [lambda x: x]

    def watched(x):
        inside.append(x)
        time.sleep(0.002)
        overlaps.append(len(inside))
        return inside.pop()

    mapped = hr.Dataset.range(60).map(lambda x: hooks[0](x)).with_options(hr.Options(threads=4))
    assert is_native(mapped)
    hooks[0] = watched
    assert values(mapped) == list(range(60))
    assert set(overlaps) == {1}
    assert "one at a time" in mapped.explain()


def test_a_helper_may_be_defined_after_the_map():
    mapped = NUMBERS.map(lambda x: later(x))

    def later(x):
        return x + 1

    assert values(mapped) == [1, 2, 3, 4]
    assert is_native(mapped)


def test_a_compiled_function_is_never_called():
    def function(x):
        return x + 1

    called = []

    # These run on the thread that makes the element, before and after the step between them.
    def watch(x):
        sys.setprofile(lambda frame, *_: called.append(frame.f_code))
        return x

    def stop_watching(x):
        sys.setprofile(None)
        return x

    watched = NUMBERS.map(watch)
    assert [watched.map(f).map(stop_watching)[3] for f in (function, interpreted(abs))] == [4, 3]
    assert interpreted(abs).__code__ in called
    assert function.__code__ not in called


def test_sources_and_constants_stay_as_they_were():
    source, constant = np.zeros((4, 3)), np.zeros(3)

    def function(x):
        x += 1
        return x, constant, constant[1:]

    for element in hr.Dataset.from_tensor_slices(source).map(function, native=True):
        assert values(element) == [[1, 1, 1], [0, 0, 0], [0, 0]]
        for array in element:
            array += 5
    assert not source.any()
    assert not constant.any()


def test_a_large_captured_array_is_indexed_in_place(tmp_path):
    table = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (2**20, 2**10))
    table[3] = 7
    assert values(NUMBERS.map(lambda i: table[i, :2], native=True)) == [[0, 0]] * 3 + [[7, 7]]


def test_elements_of_many_types_each_get_their_own_trace():
    items = [np.uint8(200), np.float32(1.5), np.ones((2, 2), np.int16), np.ones(3), "a", b"b"] * 3
    assert is_native(compare(elements(items), lambda x: x + x))


def test_python_objects_pass_through():
    things = [(object(), index) for index in range(3)]
    mapped = elements(things).map(lambda thing, index: (index + 1, thing), native=True)
    assert list(mapped) == [(index + 1, thing) for thing, index in things]


def test_a_python_object_is_not_mistaken_for_an_array():
    source = elements([Image.new("L", (2, 2)), np.zeros(2), {1: 2}])
    assert values(source.map(lambda x: isinstance(x, np.ndarray | dict))) == [False, True, True]


def refuse_odd(x):
    if x % 2:
        raise KeyError(x)
    return x


def grow_in_place(x):
    small = np.zeros(1)
    small += np.ones(int(x) + 1)
    return small


FAILING = {
    "index": lambda x: np.arange(3)[x],
    "list": lambda x: [1, 2][x],
    "dict": lambda x: {0: 1, 3: 2}[x],
    "reshape": lambda x: np.zeros(6).reshape(x, -1),
    "zero division": lambda x: (6 // (int(x) - 2), 6 / (int(x) - 3), 6.0 % (float(x) - 1)),
    "overflow": lambda x: np.uint8(1) + int(x) * 100,
    "nan": lambda x: (int(np.float64(1) / (x - 2)), np.int8(float(x) * 40)),
    "domain": lambda x: math.sqrt(3 - int(x)),
    "raise": refuse_odd,
    "insert": lambda x: np.insert(np.arange(2), x, 7),
    "weights": lambda x: np.average(np.ones((2, 4 - x)), 1, [1, 2, 3, 4]),
    "no weight": lambda x: np.average(np.arange(2), 0, np.array([x, -3])),
    "in place": grow_in_place,
    "one_hot": lambda x: hr.one_hot(x, 3),
    "first": lambda x: hr.one_hot(4 - x, 3),
    "not a number": lambda x: int(("1", "x", "1_0", "٣", "5")[x]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FAILING)
def test_errors_are_those_that_python_gives(name):
    source = hr.Dataset.range(5)
    expected = outcomes(source.map(interpreted(FAILING[name])))
    assert 0 < sum(isinstance(outcome, type) for outcome in expected) < 5
    mapped = source.map(FAILING[name], native=True)
    assert_same(outcomes(mapped), expected)
    assert is_native(mapped)


def test_an_error_comes_after_the_elements_before_it():
    seen = []
    with pytest.raises(IndexError, match="index 70 is out of bounds"):
        for element in hr.Dataset.range(100).map(lambda x: np.arange(70)[x]):
            seen.append(element)
    assert seen == list(range(70))


def test_large_python_integers_stay_exact():
    function = lambda x: (int(x) * 2**62 * 4 // 2**63, (2**53 + int(x)) > 2.0**53)  # noqa: E731
    compare(NUMBERS, function)


def test_try_catches_an_image_that_fails_late():
    whole = jpeg(64, 64)

    def load(data):
        try:
            return hr.image.decode_image(data)[:8, :8]
        except hr.Error:
            return np.zeros((8, 8, 3), np.uint8)

    mapped = compare(hr.Dataset.from_tensor_slices([whole, whole[:900], b"no", whole]), load)
    assert [element.any() for element in mapped] == [True, False, False, True]
    assert is_native(mapped)


def test_images_stay_lazy_through_shapes_and_branches():
    def load(data):
        image = hr.image.decode_image(data, channels=3)
        h, w, _ = image.shape
        if h > w:
            image = image[:w]
        side = min(h, w) // 2
        return hr.image.resize(image, (side, side))[:8, :8] / np.float32(255)

    source = hr.Dataset.from_tensor_slices([jpeg(40, 24), jpeg(20, 30), jpeg(33, 32)])
    mapped = compare(source.with_options(hr.Options(exact=True)), load)
    assert is_native(mapped)
    assert "fused into one pass: decode JPEG" in mapped.batch(3).explain()


def test_draws_do_not_depend_on_threads_or_on_compiling():
    def augment(x):
        if hr.random.uniform() < 0.3:
            return np.kron(x, hr.random.normal())  # Interpreted, after a native draw.
        return x * hr.random.normal() if hr.random.integers(0, 2) else hr.random.uniform(seed=3) * x

    def run(function, threads):
        mapped = hr.Dataset.range(3000).map(function, seed=1).batch(500)
        return np.concatenate(list(mapped.with_options(hr.Options(threads=threads))))

    expected = run(interpreted(augment), 1)
    assert len(set(expected)) > 2900
    for threads in (1, 2, 8):
        np.testing.assert_array_equal(run(augment, threads), expected)


def test_exact_leaves_transcendentals_to_numpy():
    source = hr.Dataset.from_tensor_slices(np.random.default_rng(0).random((50, 9), np.float32))
    mapped = source.map(lambda x: np.exp(x))
    assert is_native(mapped)
    exact = mapped.with_options(hr.Options(exact=True))
    assert_same(list(exact), [np.exp(x) for x in source])
    assert any("exact=True" in line for line in how_it_ran(exact))


def test_too_many_paths_fall_back_to_python():
    mapped = compare(hr.Dataset.range(100), lambda x: sum(x for _ in range(x)) + x)
    assert "too many different paths" in how_it_ran(mapped)[-1]


def test_only_the_branch_without_a_native_form_is_interpreted():
    mapped = compare(NUMBERS, lambda x: np.kron(x, 2) if x == 0 else x + 1)
    assert [line.split(":")[0] for line in how_it_ran(mapped)] == ["native", "Python"]


def test_filter_is_compiled():
    kept = hr.Dataset.range(20).filter(lambda x: x % 3 == 0 and x not in (6, 9))
    assert values(kept) == [0, 3, 12, 15, 18]
    assert is_native(kept)


def test_the_spec_has_the_sizes_that_are_sure():
    source = hr.Dataset.from_tensor_slices((np.zeros((4, 6, 6), np.uint8), np.arange(4)))
    padded, label = source.map(lambda x, y: (np.pad(x, 1) / 255, hr.one_hot(y, 4))).element_spec
    assert (padded.shape, padded.dtype, label.shape) == ((8, 8), np.float64, (4,))
    assert source.map(lambda x, y: x[:2] if y < 2 else x).element_spec.shape[0] is None
    assert source.map(lambda x, y: x[y:]).element_spec.shape == (None, 6)


def test_explain_names_the_kernels_or_the_line():
    def noisy(x):
        x = x / 255
        return x + np.random.uniform()

    assert how_it_ran(NUMBERS.map(lambda x: hr.one_hot(x + 1, 9))) == ["native: add -> one_hot"]
    place = f"{__file__}:{noisy.__code__.co_firstlineno + 2}"
    assert how_it_ran(NUMBERS.map(noisy)) == [
        f"Python: {place}: it calls np.random.uniform; "
        "draw with hr.random.uniform, normal or integers instead"
    ]
    assert "up to 3 threads" in NUMBERS.map(noisy, num_parallel_calls=3).explain()
    (line,) = how_it_ran(NUMBERS.map(lambda x: np.asarray(Image.new("L", (2, 2)))))
    assert "PIL.Image.new; use hr.image" in line


def test_native_refuses_python():
    with pytest.raises(hr.PipelineError, match=r"py:\d+: it calls print"):
        NUMBERS.map(lambda x: print(x), native=True)
    with pytest.raises(hr.PipelineError, match=r"py:\d+: np.kron has no native form"):
        list(NUMBERS.map(lambda x: np.kron(x, x), native=True))


def test_a_compiled_dataset_pickles_and_is_collected():
    holder = Holder()
    mapped = NUMBERS.map(lambda x, holder=holder: x * holder.own)
    assert values(mapped) == values(pickle.loads(pickle.dumps(mapped))) == [0, 2, 4, 6]
    holder.dataset, alive = mapped, weakref.ref(holder)
    del holder, mapped
    gc.collect()
    assert alive() is None
