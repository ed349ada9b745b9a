"""Random pipelines of the deterministic operators, built twice and compared with tf.data.

HEADRACE_DIFFERENTIAL_PIPELINES sets how many, and HEADRACE_DIFFERENTIAL_FIRST the first seed.
"""

import functools
import os
import random

import numpy as np
import pytest

import headrace as hr
from harness import assert_fits, plain

pytestmark = pytest.mark.framework

tf = pytest.importorskip("tensorflow")

PIPELINES = int(os.environ.get("HEADRACE_DIFFERENTIAL_PIPELINES", "300"))
FIRST = int(os.environ.get("HEADRACE_DIFFERENTIAL_FIRST", "0"))
GROUP = 100
MOST = 60


class Ours:
    Dataset = hr.Dataset
    arange, total, stack = np.arange, np.sum, np.stack

    @staticmethod
    def cast(x, dtype):
        return x.astype(dtype)

    @staticmethod
    def function(call):
        return call


class Theirs:
    Dataset = tf.data.Dataset
    arange, total, stack, cast = tf.range, tf.reduce_sum, tf.stack, tf.cast
    function = tf.autograph.experimental.do_not_convert


def first_leaf(element):
    """The first leaf, which is always of integers."""
    while isinstance(element, (tuple, dict)):
        element = element[0] if isinstance(element, tuple) else element["a"]
    return element


def on_element(lib, call):
    """A function that gets the element whole, and a number made of it."""

    def function(*parts):
        element = parts[0] if len(parts) == 1 else parts
        return call(element, lib.cast(lib.total(first_leaf(element)), "int64"))

    return lib.function(function)


def draw_source(rng):
    count, kind = rng.choice([0, 1, 2, 5, 7, 12, 13, 20, 30]), rng.randrange(6)
    numbers = np.array([rng.randrange(12) for _ in range(count)], rng.choice(["int32", "int64"]))
    if kind == 0:
        start, step = rng.randrange(-3, 4), rng.choice([1, 2, -1, -3])
        bounds = start, start + count * step, step
        return f"range{bounds}", lambda lib: lib.Dataset.range(*bounds)
    if kind == 1:
        spec = tf.TensorSpec((), numbers.dtype)
        items = functools.partial(iter, numbers)
        return f"generator({numbers!r})", lambda lib: lib.Dataset.from_generator(
            items, output_signature=spec
        )
    grid = np.arange(count * 6, dtype=rng.choice(["uint8", "float32", "float64"]))
    words = np.array([b"w" * (n % 3) + b"\0" for n in numbers], object)
    data = [
        numbers,
        np.outer(numbers, [1, 2, 3]),
        (numbers, grid.reshape(count, 2, 3)),
        {"a": numbers, "b": (words, numbers > 4)} if count else numbers,
    ][kind - 2]
    return f"slices({kind}, {numbers!r})", lambda lib: lib.Dataset.from_tensor_slices(data)


def method(name, *arguments, **keywords):
    text = f"{name}{arguments} {keywords or ''}"
    return text, lambda lib, ds: getattr(ds, name)(*arguments, **keywords)


def zip_windows(lib, size, parts):
    nest = parts[0] if len(parts) == 1 else parts
    return lib.Dataset.zip(nest).padded_batch(size)


def draw_step(rng, theirs, is_endless):
    """A step that suits the dataset so far, with its description."""
    shapes = [spec.shape for spec in tf.nest.flatten(theirs.element_spec)]
    is_leaf = isinstance(theirs.element_spec, tf.TensorSpec)
    is_fixed = all(shape.is_fully_defined() for shape in shapes)
    is_small = all(shape.rank < 3 for shape in shapes)
    a, b, c = (rng.randint(1, 4) for _ in range(3))
    n, drop = rng.randrange(9), rng.random() < 0.5

    def calling(name, call, *arguments, label="", **keywords):
        def step(lib, ds):
            function = on_element(lib, lambda element, number: call(lib, element, number))
            return getattr(ds, name)(function, *arguments, **keywords)

        return f"{name}[{label}]{arguments} {keywords or ''} {a=} {b=} {c=} {n=}", step

    def inner(lib, element, number):
        if drop:
            return lib.Dataset.range(number % 5, number % 5 + number % (a + 1))
        return lib.Dataset.from_tensors(element).repeat(number % (a + 1))

    def windows(lib, ds):
        batch = lib.function(lambda *parts: zip_windows(lib, a, parts))
        return ds.window(a, b, c, drop).flat_map(batch)

    def sliding(lib, ds):
        if lib is Ours:
            return ds.sliding_window(a, b, c)
        batch = lib.function(lambda *parts: zip_windows(lib, a, parts))
        return ds.window(a, b, c, True).flat_map(batch)

    def groups(lib, ds):
        key = on_element(lib, lambda _, number: number % (a + 1) - 1)
        batch = lib.function(lambda _, window: window.padded_batch(c))
        if drop:
            return ds.group_by_window(key, batch, b)
        return ds.group_by_window(key, batch, window_size_func=lib.function(lambda k: k + b + 1))

    def scanning(lib, ds):
        def add(state, element):
            total = state + lib.cast(lib.total(first_leaf(element)), "int64")
            return total, (total % 17, element)

        return ds.scan(np.int64(n), lib.function(add))

    def zipping(lib, ds):
        other = lib.Dataset.range(n * a) if drop else ds.skip(a)
        return lib.Dataset.zip({"a": ds, "z": other}, **({"strict": False} if lib is Ours else {}))

    def choosing(lib, ds):
        choices = lib.Dataset.from_tensor_slices(np.arange(n * 4) * a // c % 3)
        return lib.Dataset.choose_from_datasets([ds, ds.take(b), ds.skip(a)], choices, drop)

    steps = [
        method("take", rng.choice([n, 3 * n, -1])),
        method("skip", n),
        method("repeat", rng.choice([0, 1, 2, 2, 3])),
        method("shard", a, n % a),
        method("enumerate", n - 2),
        method("prefetch", a),
        method("ignore_errors"),
        ("concatenate", lambda lib, ds: ds.concatenate(ds.skip(a) if drop else ds)),
        (f"endless {n}", lambda lib, ds: ds.repeat().take(5 * n)),
        (f"scan {n}", scanning),
        (f"zip {a=} {n=} {drop}", zipping),
        (f"choose {a=} {b=} {c=} {n=} {drop}", choosing),
        calling("map", lambda lib, _, number: number * a % 11, label="number"),
        calling("map", lambda lib, _, number: lib.arange(number % 6), label="ragged"),
        calling(
            "map",
            lambda lib, element, number: (number, {"x": element, "y": lib.cast(number, "float32")}),
            label="nest",
        ),
        calling("flat_map", inner, label=drop),
        calling("interleave", inner, b, c, label=drop),
        calling("interleave", inner, b, c, label=drop, num_parallel_calls=1, deterministic=True),
        calling("take_while", lambda lib, _, number: number % 13 != n),
        calling("filter", lambda lib, _, number: number % (a + 1) != 0),
    ]
    if theirs.cardinality() > 0:
        steps.append(method("repeat"))
    if is_endless:
        steps = [method("take", 4 * n), method("skip", n), method("shard", a, n % a), steps[12]]
    if is_small:
        steps.append(method("padded_batch", a, drop_remainder=drop))
        steps.append((f"window {a, b, c, drop}", windows))
        if not is_endless:
            steps.append((f"group {a, b, c, drop}", groups))
            steps.append(
                calling(
                    "bucket_by_sequence_length",
                    lambda lib, _, number: lib.cast(number % 9, "int32"),
                    [a, a + b],
                    [c, 2, 3],
                    drop_remainder=drop,
                )
            )
    if is_small and is_fixed:
        steps += [method("batch", a, drop), method("batch", b + 1, not drop)]
        steps.append((f"sliding_window {a, b, c}", sliding))
    if all(shape.rank > 0 for shape in shapes) and not is_endless:
        steps += [method("unbatch")] * 3
        if all(shape[1:].is_fully_defined() for shape in shapes):
            steps += [method("rebatch", a, drop), method("rebatch", [a, b, c], drop)]
    if is_leaf and shapes[0].rank == 0 and not is_endless:
        steps += [method("unique")] * 2
    if is_leaf and shapes[0].rank == 1:
        steps += [method("padded_batch", a, [n + 4], np.array(c, theirs.element_spec.dtype.name))]
    return rng.choice(steps)


def outcome(iterator, errors):
    """The first elements, and whether an error came after them."""
    elements = []
    try:
        while len(elements) < MOST:
            elements.append(next(iterator))
    except StopIteration:
        pass
    except errors:
        return elements, True
    return elements, False


def without_optimizations(dataset):
    """Rewriting the graph takes most of tf.data's time on pipelines this small."""
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    return dataset.with_options(options)


def compare(seed, story):
    """Whether there was anything to compare: tf.data cannot start a few of its own pipelines."""
    rng = random.Random(seed)
    text, source = draw_source(rng)
    story.append(text)
    ours, theirs, is_endless = source(Ours), source(Theirs), False
    for _ in range(rng.randint(1, 5)):
        text, step = draw_step(rng, theirs, is_endless)
        story.append(text)
        try:
            theirs = step(Theirs, theirs)
        except ValueError:
            story[-1] += " (left out, since tf.data refuses it)"
        else:
            ours = step(Ours, ours)
            is_endless = text.startswith("repeat()") or (is_endless and not text.startswith("take"))
    ours = ours.with_options(hr.Options(threads=rng.choice([1, 2, 8]), optimize=seed % 4 > 0))
    try:
        reference = without_optimizations(theirs).as_numpy_iterator()
    except tf.errors.InvalidArgumentError:
        return False
    expected, they_fail = outcome(reference, tf.errors.OpError)
    found, we_fail = outcome(iter(ours), hr.Error)
    assert list(map(plain, found)) == list(map(plain, expected))
    assert we_fail == they_fail
    if we_fail:
        return True

    length, their_length = ours.cardinality(), int(theirs.cardinality())
    # Both take an input of unknown length not to be empty when they repeat it for ever.
    repeats_nothing = length == their_length and any(step.startswith("endless") for step in story)
    if length != hr.UNKNOWN_CARDINALITY and not (
        repeats_nothing and len(found) < min(length, MOST)
    ):
        assert len(found) == (MOST if length == hr.INFINITE_CARDINALITY else min(length, MOST))
    they_know = their_length == hr.INFINITE_CARDINALITY or min(their_length, MOST) == len(found)
    if they_know and not any(map(rests_on_tracing, story)):
        assert length == their_length
    for element in found:
        assert_fits(element, ours.element_spec)

    position = rng.randint(0, len(found))
    iterator = iter(ours)
    for _ in range(position):
        next(iterator)
    resumed = iter(ours)
    resumed.load_state_dict(iterator.state_dict())
    rest = outcome(resumed, ())[0][: len(found) - position + (len(found) < MOST)]
    assert list(map(plain, rest)) == list(map(plain, found[position:])), f"from {position}"
    if ours._plan.is_indexed() and position < len(found):
        assert plain(ours[position]) == plain(found[position])
    return True


def rests_on_tracing(step):
    """Whether tf.data may know the step's length from the shapes or the graph of a function."""
    return step.startswith(("unbatch", "rebatch", "flat_map"))


@pytest.mark.parametrize("start", range(FIRST, FIRST + PIPELINES, GROUP))
def test_random_pipelines_agree_with_tf_data(start):
    failures, unstarted = [], []
    for seed in range(start, min(start + GROUP, FIRST + PIPELINES)):
        story = []
        try:
            if not compare(seed, story):
                unstarted.append(seed)
        except Exception as error:
            failures.append(f"seed {seed}: {' | '.join(story)}\n  {error!r:.400}")
    assert not failures, "\n".join(failures)
    print("tf.data could not start:", unstarted)
    assert len(unstarted) <= 3
