"""`hr.random`: the distributions against SciPy's, and how draws depend on seeds and elements."""

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

import headrace as hr


def epoch(dataset):
    return np.concatenate(list(dataset.batch(500)))


@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("uniform", (), stats.uniform()),
        ("uniform", (-3, 5), stats.uniform(-3, 8)),
        ("normal", (), stats.norm()),
        ("normal", (10, 0.5), stats.norm(10, 0.5)),
        ("beta", (0.4, 0.7), stats.beta(0.4, 0.7)),
        ("beta", (5, 2), stats.beta(5, 2)),
        ("gamma", (0.3,), stats.gamma(0.3)),
        ("gamma", (4, 2.5), stats.gamma(4, scale=2.5)),
    ],
)
def test_distributions(name, parameters, reference):
    draw = getattr(hr.random, name)
    within = hr.Dataset.range(1).map(lambda _: draw(*parameters, size=20_000, seed=3))
    across = hr.Dataset.range(5000).map(lambda _: draw(*parameters, seed=3))
    for draws in (epoch(within)[0], epoch(across)):
        assert draws.dtype == np.float32
        assert stats.kstest(draws, reference.cdf).pvalue > 1e-4


def test_integers():
    draws = hr.random.integers(-2, 5, 14_000)
    assert draws.dtype == np.int64
    assert stats.chisquare(np.bincount(draws + 2, minlength=7)).pvalue > 1e-6
    assert set(hr.random.integers(3, size=500).tolist()) == {0, 1, 2}
    assert set(hr.random.integers(254, 256, 500, np.uint8).tolist()) == {254, 255}
    assert set(hr.random.integers(1, 2, 500, endpoint=True).tolist()) == {1, 2}
    assert set(hr.random.integers(2, size=500, dtype=bool).tolist()) == {False, True}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_rounding_never_reaches_the_upper_bound(dtype):
    high = 1 + 4 * float(ml_dtypes.finfo(dtype).eps)
    draws = hr.random.uniform(1, high, 2000, dtype=dtype)
    assert draws.dtype == dtype
    assert len(set(draws.tolist())) == 4
    assert draws.min() == 1


def test_shapes_are_numpys():
    rng = np.random.default_rng(0)
    for low, high, size in [
        (0, 1, None),
        (0, 1, ()),
        (0, 1, 3),
        (0, 1, [2, 0]),
        ([0, 10], 20, None),
        ([[0], [10]], [11, 12, 13], (4, 2, 3)),
    ]:
        draws = hr.random.uniform(low, high, size)
        assert draws.shape == np.shape(rng.uniform(low, high, size))
        assert np.all((draws >= low) & (draws < high))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: hr.random.uniform(2, 1), "in order, but they are 2 and 1"),
        (lambda: hr.random.uniform(0, np.inf), "finite"),
        (lambda: hr.random.uniform(size=-1), "size must be"),
        (lambda: hr.random.uniform(size=1.5), "size must be"),
        (lambda: hr.random.uniform([0, 0], 1, 3), "cannot broadcast"),
        (lambda: hr.random.uniform(dtype=np.int32), "Use random.integers"),
        (lambda: hr.random.normal(0, -1), "must not be negative"),
        (lambda: hr.random.normal(size=(2**40, 2**40)), "too large"),
        (lambda: hr.random.integers(3, 3), "below high"),
        (lambda: hr.random.integers(0, 257, dtype=np.uint8), "must fit"),
        (lambda: hr.random.integers(0, 2.5), "expected integers"),
        (lambda: hr.random.beta(0, 1), "positive"),
        (lambda: hr.random.gamma(np.nan), "positive"),
        (lambda: hr.random.gamma(-1, 0), "positive"),
    ],
)
def test_bad_arguments(draw, message):
    with pytest.raises(hr.Error, match=message):
        draw()


def noisy(x):
    size = hr.random.integers(1, 4)
    return hr.random.normal(x, 1, 2)[0] + hr.random.uniform(size=(size, 2)).sum()


def test_draws_differ_by_element_and_epoch_but_not_by_threads():
    def run(threads):
        hr.set_seed(5)
        dataset = hr.Dataset.from_tensor_slices(np.zeros(2000)).map(noisy)
        dataset = dataset.with_options(hr.Options(threads=threads))
        return np.stack([epoch(dataset), epoch(dataset)])

    alone = run(1)
    np.testing.assert_array_equal(alone, run(8))
    assert len(np.unique(alone)) > 0.99 * alone.size


def test_compiled_and_interpreted_functions_draw_the_same():
    seen = []

    def interpreted(x):
        seen.append(x)
        return noisy(x)

    def run(function, native):
        hr.set_seed(5)
        function.__name__ = "noisy"
        return epoch(hr.Dataset.range(700).map(function, native=native))

    np.testing.assert_array_equal(run(noisy, True), run(interpreted, False), strict=True)
    assert len(seen) >= 700


def test_a_seed_is_shared_within_an_element():
    def draws(_):
        return np.stack([hr.random.uniform(seed=seed) for seed in (7, 7, 8, None, None)])

    first, same, *others = epoch(hr.Dataset.range(1000).map(draws)).T
    np.testing.assert_array_equal(first, same)
    assert np.abs(np.corrcoef([first, *others]) - np.eye(4)).max() < 0.15
