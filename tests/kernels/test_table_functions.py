"""What tables need of NumPy, and `summarize`."""

import collections

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from compiler_support import assert_same, compare, elements, is_native

D = hr.Dataset
ODD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 2.5, -3, 0.1, 7]
EDGES = np.array([-3, 0, 0, 0.1, 2.5])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint64])
@pytest.mark.parametrize("shape", [(-1,), (-1, 2)])
def test_searches_and_nan_to_num_equal_numpys(dtype, shape):
    def function(x):
        return (
            *(np.digitize(x, bins, right) for bins in (EDGES, EDGES[::-1]) for right in (0, 1)),
            *(np.searchsorted([0, 1, np.nan], x, side) for side in ("left", "right")),
            np.digitize(x, [1, 2]),
            np.digitize(x, []),
            np.searchsorted(EDGES, x, side="right"),
            np.nan_to_num(x),
            np.nan_to_num(x, True, -1, posinf=9),
        )

    values = np.array(ODD if np.dtype(dtype).kind == "f" else range(10), dtype)
    assert is_native(compare(D.from_tensor_slices(values.reshape(shape)), function))


def test_an_elements_own_array_is_searched_whether_or_not_it_is_sorted():
    rows = np.random.default_rng(0).integers(9, size=(40, 5))
    rows[:30].sort()
    assert is_native(compare(D.from_tensor_slices(rows), lambda x: np.searchsorted(x, [3, 7])))


def test_wide_integers_divide_as_in_numpy():
    edges = [0, 1, -1, 7, -7, 2**50 - 1, -(2**50), 2**50, 2**53 + 1, 2**63 - 1, -(2**63)]
    rng = np.random.default_rng(0)
    large = rng.integers(-(2**50), 2**50, (5000, 2)) >> rng.integers(50, size=(5000, 2))
    with np.errstate(all="ignore"):
        for pairs in ([[a, b] for a in edges for b in edges], large[large[:, 1] != 0]):
            a, b = np.array(pairs).T
            for op in (np.floor_divide, np.remainder):
                assert_same(hr._kernel.apply("ufunc", a, b, op=op.__name__), op(a, b))


VIEWS = {
    "transposed": lambda a: a.T,
    "columns": lambda a: a[:, 3:30],
    "backwards": lambda a: a[::-1],
    "picked": lambda a: a[:, np.arange(40)[::-1]],
    "computed": lambda a: np.swapaxes(a, 0, 1) * 3 + 1,
    "converted": lambda a: a.T.astype(np.float64),
    "copied": lambda a: np.copy(a.T),
    "broadcast": lambda a: np.broadcast_to(a[0], (40, 40)),
}
IN_ORDER = {
    "rows": lambda a: a[3:30] * 2,
    "made contiguous": lambda a: np.ascontiguousarray(a.T),
    "copy method": lambda a: a.T.copy(),
}


@pytest.mark.parametrize("name", [*VIEWS, *IN_ORDER])
def test_exact_totals_follow_numpys_order_in_memory(name):
    view = (VIEWS | IN_ORDER)[name]

    def totals(a):
        a = view(a)
        return a.sum(), a.sum(axis=0), a.sum(axis=1), a.mean(axis=1), a.std(axis=0)

    arrays = np.random.default_rng(0).normal(size=(4, 40, 40)).astype(np.float32)
    found = D.from_tensor_slices(arrays).map(totals).with_options(hr.Options(exact=True))
    assert_same(list(found), [totals(a) for a in arrays])
    assert is_native(found) or name in VIEWS


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:, :2], lambda x: x[:1], lambda x: x.T])
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ascontiguousarray,
        np.ravel,
        lambda x: np.asarray(x, order="C"),
        lambda x: np.array(x, copy=None, order="C"),
        lambda x: x.astype(x.dtype, order="C", copy=False),
    ],
)
def test_a_conversion_copies_just_where_numpys_does(view, convert):
    def double(x):
        part = convert(view(x))
        part *= 2
        return x, part

    compare(elements(np.ones(shape) for shape in [(2, 3), (1, 3), (2, 2)]), double)


def test_a_summary_has_numpys_figures_and_counts_words(tmp_path):
    rng, rows = np.random.default_rng(0), 5000
    price = 1e9 + rng.normal(size=rows)
    missing, towns = rng.random(rows) < 0.1, [f"t{n}" for n in rng.zipf(2, rows) % 50]
    ids = [rng.integers(9, size=n) for n in rng.integers(4, size=rows)]
    columns = {"price": pa.array(price, mask=missing), "town": towns, "ids": ids}
    columns["shop"] = [{"name": None if n % 5 else "a", "size": n} for n in range(rows)]
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=2000)
    table, shares = hr.ParquetDataset(tmp_path / "t.parquet"), [0, 0.1, 0.5, 0.999, 1]
    summary = table.summarize(shares, count_integers=True)

    for found, values in [(summary["price"], price[~missing]), (summary["ids"], np.hstack(ids))]:
        assert (found.count, found.min, found.max) == (len(values), values.min(), values.max())
        assert found.mean == pytest.approx(values.mean(), rel=1e-14)
        assert found.std == pytest.approx(values.std(), rel=1e-6)
        np.testing.assert_allclose(found.quantiles, np.quantile(values, shares), rtol=1e-15)
    for found, values in [(summary["town"], towns), (summary["ids"], np.hstack(ids).tolist())]:
        ranked = sorted(collections.Counter(values).items(), key=lambda pair: (-pair[1], pair[0]))
        assert list(zip(found.vocabulary, found.counts, strict=True)) == ranked
    assert (summary["price"].nulls, summary["price"].vocabulary) == (missing.sum(), None)
    assert (summary["shop"]["name"].nulls, summary["town"].mean) == (4000, None)
    numbered = table.map(lambda row: hr.text.lookup(row["town"], summary["town"].vocabulary))
    assert np.bincount(list(numbered)).tolist() == summary["town"].counts.tolist()
    assert is_native(numbered)
    assert table.summarize(max_distinct=9)["town"].vocabulary is None

    by_row = table.map(lambda row: row).with_options(hr.Options(optimize=False))
    assert_same(by_row.summarize(shares, count_integers=True), summary)


def test_quantiles_of_many_values_are_close_and_the_same_in_any_chunks():
    values = np.sort(np.random.default_rng(0).exponential(size=400_000))
    shares = np.linspace(0, 1, 11)
    found = D.from_tensor_slices(values).summarize(shares)
    np.testing.assert_allclose(
        np.searchsorted(values, found.quantiles) / len(values), shares, atol=0.005
    )
    assert_same(D.from_tensor_slices(values).batch(777).summarize(shares), found)


def test_a_summary_by_the_last_axis_describes_each_channel():
    images = np.random.default_rng(0).integers(256, size=(9, 4, 5, 3), dtype=np.uint8)
    found, labels = D.from_tensor_slices((images, np.arange(9))).summarize([0.5], by_last_axis=True)
    np.testing.assert_allclose(found.mean, images.mean((0, 1, 2)))
    np.testing.assert_allclose(found.std, images.std((0, 1, 2)))
    np.testing.assert_allclose(found.quantiles, np.quantile(images, [0.5], (0, 1, 2)))
    assert labels.mean == 4


def test_what_cannot_be_summarized_is_refused():
    with pytest.raises(hr.PipelineError, match="never ends"):
        D.range(3).repeat().summarize()
    with pytest.raises(hr.PipelineError, match="from 0 to 1, not 50"):
        D.range(3).summarize([50])
    with pytest.raises(hr.DataError, match="last axis of the element differs"):
        elements([np.ones(2), np.ones(3)]).summarize(by_last_axis=True)
    with pytest.raises(hr.DataError, match="same structure"):
        elements([{"a": 1}, {"b": 1}]).summarize()
    with pytest.raises(ZeroDivisionError):
        D.range(3).map(lambda n: 1 / int(n)).summarize()
    assert D.range(0).summarize().count == 0


def test_a_vocabulary_of_bytes_can_be_looked_up():
    words = D.from_tensor_slices([b"dog", b"cat", b"dog"])
    vocabulary = words.summarize().vocabulary
    assert vocabulary == [b"dog", b"cat"]
    assert list(words.map(lambda word: hr.text.lookup(word, vocabulary))) == [0, 1, 0]
