"""Draws from `np.random` are split off where that is sound, and the numbers stay the same."""

import itertools
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import headrace as hr
from headrace._compiler.analysis import hoisting

ROWS = np.random.default_rng(0).integers(0, 256, (300, 4), np.uint8)
SPLIT = "only its draws are interpreted"
scale = 0.5
generator = np.random.default_rng()


def noise(x):
    x = x.astype(np.float32) / 255
    x += np.random.uniform(0, scale)
    return x


def several(x, offset=3):
    shift = np.random.randint(0, 3)
    return {"a": x[shift : shift + 2] * np.random.normal(), "b": np.random.rand(2, 2) + offset}


def flip(x):
    if np.random.rand() < 0.5:
        x = x[::-1]
    return x + generator.normal(size=4, scale=2 * scale)


def with_closure(low):
    return lambda x: x * np.float32(low) + np.random.uniform(low, 9)


def sometimes(x):
    return x + np.random.rand() if x[0] > 99 else x * 1.0


def after_return(x):
    if x[0] > 99:
        return x * 1.0
    return x + np.random.rand()


def in_loop(x):
    for _ in range(2):
        x = x + np.random.rand()
    return x


def by_element(x):
    return x + np.random.uniform(0, x[0])


def short_circuit(x):
    return x[0] > 99 and np.random.rand() > 0.5


SIDE_BY_SIDE = (lambda x: x + np.random.rand(), lambda x: x - np.random.rand())


def reseed():
    np.random.seed(1)
    generator.bit_generator.state = np.random.default_rng(1).bit_generator.state


@pytest.mark.parametrize(
    ("function", "is_split"),
    [(f, True) for f in (noise, several, flip, with_closure(2), *SIDE_BY_SIDE)]
    + [(f, False) for f in (sometimes, after_return, in_loop, by_element, short_circuit)],
)
def test_results_are_those_of_calling_the_function(function, is_split):
    dataset = hr.Dataset.from_tensor_slices(ROWS).map(function)
    reseed()
    found = list(dataset)
    reseed()
    expected = [function(row.copy()) for row in ROWS]
    np.testing.assert_equal(found, expected)
    assert repr(found[0]) == repr(expected[0])
    assert (SPLIT in dataset.explain()) == is_split
    assert "Python: " in dataset.explain()


config = SimpleNamespace(width=np.float32(0.1), shape=(2, 3), generator=generator)
IN_BULK = (
    lambda: np.random.uniform(-scale, high=config.width * 3),
    lambda: (np.random.rand(), np.random.uniform(2, 5, config.shape), np.random.random(0)),
    lambda: (np.random.random_sample(), np.random.rand(2, 2)),
    lambda: np.random.randn(3),
    lambda: (np.random.standard_normal(), np.random.normal(1, scale, size=2)),
    lambda: np.random.randint(5),
    lambda: (np.random.randint(-4, 5), np.random.randint(1), np.random.randint(0, 70_000, 3)),
    lambda: (np.random.beta(scale, 0.2), np.random.beta(2, 3)),
    lambda: (np.random.gamma(scale), np.random.gamma(3, 2)),
    lambda: (np.random.exponential(), np.random.exponential(4, 2)),
    lambda: np.random.lognormal(sigma=scale),
    lambda: (generator.random(), config.generator.uniform(1, 2, 2)),
    lambda: (generator.standard_normal(2), generator.normal(3)),
    lambda: (generator.beta(scale, 0.2), generator.beta(2, 3)),
    lambda: generator.gamma(scale),
    lambda: generator.exponential(),
    lambda: generator.lognormal(),
)
ONE_BY_ONE = (
    lambda: (np.random.rand(), np.random.randn()),
    lambda: (np.random.rand(), generator.random()),
    lambda: np.random.randint(0, 5, 3, np.uint8),
    lambda: np.random.randint(0, 1099511627776),
    lambda: generator.random(dtype=np.float32),
    lambda: np.random.uniform((0, 1), (2, 3)),
)


@pytest.mark.parametrize("function", IN_BULK + ONE_BY_ONE)
def test_draws_in_bulk_are_the_single_draws_and_leave_the_same_state(function, monkeypatch):
    in_bulk, outcomes = hoisting.draw_in_bulk, []
    monkeypatch.setattr(
        hoisting, "draw_in_bulk", lambda *args: outcomes.append(in_bulk(*args)) or outcomes[-1]
    )
    reseed()
    found = [values for values, _ in hoisting.split(function, True).draw(101).columns]
    found.append(np.array([np.random.randn(), generator.random()]))
    reseed()
    rounds = [function() for _ in range(101)]
    expected = list(zip(*rounds, strict=True)) if type(rounds[0]) is tuple else [rounds]
    expected.append([np.random.randn(), generator.random()])
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, np.array(theirs), strict=True)
    assert (outcomes[0] is not None) == (function in IN_BULK)


def fails_first(x):
    share = 1 // int(x[0] % 16)
    return share + np.random.uniform(0, scale) + np.random.normal()


def fails_between(x):
    first = generator.random()
    first //= int(x[0] % 16)
    return first + generator.uniform(1, 2)


def fails_last(x):
    return np.random.randn() + 1 // int(x[0] % 16)


def fails_to_draw(x):
    return x + np.random.rand() + np.random.normal(0, -scale)


def outcomes_and_next_draws(produce, count):
    reseed()
    outcomes = []
    for number in range(count):
        try:
            outcomes.append(produce(number))
        except (ZeroDivisionError, ValueError) as error:
            outcomes.append(type(error).__name__)
    return outcomes, np.random.randn(2), generator.random()


@pytest.mark.parametrize("count", [300, 77])
@pytest.mark.parametrize("function", [noise, fails_first, fails_last, fails_to_draw, fails_between])
def test_a_pass_that_fails_or_is_cut_short_draws_what_its_calls_would(function, count):
    dataset = hr.Dataset.from_tensor_slices(ROWS).map(function).take(count)
    elements = iter(dataset)
    np.testing.assert_equal(
        outcomes_and_next_draws(lambda _: next(elements), count),
        outcomes_and_next_draws(lambda number: function(ROWS[number].copy()), count),
    )
    assert function is fails_to_draw or SPLIT in dataset.explain()


def test_draws_are_not_taken_back_once_the_program_has_used_the_generator():
    draws = hoisting.split(noise, True).draw(50)
    np.random.seed(5)
    assert not draws.keep_only(3)
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_an_argument_is_computed_ahead_only_if_that_has_no_effect():
    class Schedule:
        steps, start = itertools.count(1), 1
        limit = property(lambda self: next(self.steps))
        fixed = property(lambda self: self.start + 1)

    schedule = Schedule()
    dataset = hr.Dataset.range(300).map(lambda x: x + np.random.uniform(0, schedule.limit))
    reseed()
    found = list(dataset)
    reseed()
    assert found == [x + np.random.uniform(0, x + 1) for x in range(300)]
    assert SPLIT not in dataset.explain()
    assert hoisting.split(lambda x: x + np.random.uniform(0, schedule.fixed), True)


def test_changed_arguments_are_seen_and_errors_are_the_functions(monkeypatch):
    dataset = hr.Dataset.from_tensor_slices(ROWS * 0).map(noise).batch(300)
    assert next(iter(dataset)).max() <= 0.5
    monkeypatch.setitem(globals(), "scale", 50)
    assert next(iter(pickle.loads(pickle.dumps(dataset)))).max() > 25
    assert next(iter(dataset)).max() > 25
    monkeypatch.setitem(globals(), "scale", "wide")
    with pytest.raises((TypeError, ValueError)) as caught:
        next(iter(dataset))
    assert caught.traceback[-1].name != "draw"
    assert caught.value.__notes__ == ["Raised in map(noise), element 0"]


def test_a_source_that_has_been_edited_is_not_trusted(tmp_path):
    path, scope = tmp_path / "edited.py", {"np": np}
    exec(compile("f = lambda x: x + np.random.rand()", str(path), "exec"), scope)
    path.write_text("f = lambda x: x - np.random.rand()")
    dataset = hr.Dataset.range(1).map(scope["f"])
    assert next(iter(dataset)) > 0
    assert SPLIT not in dataset.explain()
