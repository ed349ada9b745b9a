"""Arrays, tables, generators and sequences as sources."""

import sqlite3
import threading

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import headrace as hr
from headrace import Dataset


def whole(data):
    return next(iter(Dataset.from_tensor_slices(data).batch(1000)))


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd", ">i4", ">f8", ml_dtypes.bfloat16])
def test_every_dtype_and_layout_comes_back(dtype):
    array = np.arange(24).reshape(4, 3, 2).astype(dtype)
    for data in (array, np.asfortranarray(array), array[::-1, ::2], array[:, 0, 0], array[:, :0]):
        batch = whole(data)
        assert batch.dtype == data.dtype.newbyteorder("=")
        assert batch.shape == data.shape
        assert (batch == data).all()
    assert (
        type(next(iter(Dataset.from_tensor_slices(array[:, 0, 0])))) is np.dtype(batch.dtype).type
    )


def test_arrays_and_memory_maps_are_not_copied(tmp_path):
    for array in (np.zeros(4, np.int32), np.memmap(tmp_path / "m", np.int32, "w+", shape=4)):
        dataset = Dataset.from_tensor_slices(array)
        array[2] = 9
        assert list(dataset) == [0, 0, 9, 0]


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, dict])
def test_tables_give_dicts(table):
    batch = whole(table({"n": [2**60 + 1, 2], "s": ["a", "é"], "v": [[1.5, 2], [3, 4]]}))
    assert batch["n"].tolist() == [2**60 + 1, 2]
    assert batch["s"].tolist() == ["a", "é"]
    assert batch["v"].dtype == np.float64
    assert batch["v"].tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"c": [[1, 2], None, [3, 4]]}),
        pd.DataFrame({"c": [[1, 2], np.nan, [3, 4]]}),
        pd.DataFrame({"c": ["a", None, "b"]}),
        pd.DataFrame({"c": [1, "two", 3]}),
        pd.DataFrame({"c": pd.array([1, None, 3], "Int64")}),
        {"c": np.ma.array([1, 2, 3], mask=[0, 1, 0])},
        {"c": [1, "two", 3]},
        {"c": ["one", 2, "three"]},
    ],
)
def test_a_missing_or_odd_cell_is_named(data):
    with pytest.raises(hr.DataError, match=r"column \['c'\], row 1"):
        Dataset.from_tensor_slices(data)


def test_lists_of_unequal_length_stay_apart():
    assert [row.tolist() for row in Dataset.from_tensor_slices([[1], [2, 3], []])] == [
        [1],
        [2, 3],
        [],
    ]


def test_parts_of_unequal_length_are_refused():
    with pytest.raises(hr.DataError, match=r"\['x'\] has 3 rows but \['y'\] has 2"):
        Dataset.from_tensor_slices({"x": np.zeros(3), "y": np.zeros(2)})
    with pytest.raises(hr.WrongTypeError, match="from_tensors"):
        Dataset.from_tensor_slices(3)


def test_a_generator_may_reuse_its_array():
    def refill():
        row = np.zeros(3)
        for value in range(4):
            row[:] = value
            yield row

    (batch,) = Dataset.from_generator(refill).prefetch(4).batch(4)
    assert batch[:, 0].tolist() == [0, 1, 2, 3]


def test_a_generator_stays_on_one_thread():
    def query():
        rows = "with recursive n(i) as (select 0 union select i + 1 from n limit 9000) "
        rows += "select i from n"
        yield from sqlite3.connect(":memory:").execute(rows)

    assert [i for (i,) in Dataset.from_generator(query)] == list(range(9000))


def test_a_generator_may_wait_for_its_consumer():
    answered = threading.Semaphore(0)

    def converse():
        for value in range(200):
            yield value
            assert answered.acquire(timeout=10)

    for expected, value in enumerate(Dataset.from_generator(converse).map(lambda x: x + 1), 1):
        assert value == expected
        answered.release()


def test_an_abandoned_generator_is_closed():
    closed = threading.Event()

    def endless():
        try:
            while True:
                yield 0
        finally:
            closed.set()

    next(iter(Dataset.from_generator(endless)))
    assert closed.wait(10)


def test_a_signature_casts_and_checks():
    signature = (hr.TensorSpec([None], np.float32), {"n": hr.TensorSpec([], np.int8)})
    elements = [([1, 2], {"n": 3}), ([1], {"n": 300})]
    dataset = Dataset.from_generator(iter, signature, args=[elements])
    assert dataset.element_spec == signature
    iterator = iter(dataset)
    values, extra = next(iterator)
    assert (values.dtype, extra["n"].dtype) == (np.float32, np.int8)
    with pytest.raises(hr.DataError, match=r"element 1\[1\]\['n'\] is 300.*int8"):
        next(iterator)


def test_a_generator_object_is_refused():
    with pytest.raises(hr.WrongTypeError, match="only once"):
        Dataset.from_generator(i for i in range(3))


def test_a_generator_that_passes_share_never_ends_quietly():
    for earlier in (list, lambda dataset: dataset.element_spec):
        once = (i for i in range(5))
        dataset = Dataset.from_generator(lambda once=once: once)
        earlier(dataset)
        with pytest.raises(hr.PipelineError, match="elements are missing"):
            list(dataset)


def test_integers_beyond_int64_stay_exact():
    hashes = [[2**63 + 1, 1], [3, 2**64 - 1]]
    assert (whole(hashes).dtype, whole(hashes).tolist()) == (np.uint64, hashes)
    assert Dataset.from_tensors([1, 2**63 + 1])[0].tolist() == [1, 2**63 + 1]
    assert [int(x) for x in Dataset.from_tensor_slices([2**63 + 1, -1])] == [2**63 + 1, -1]
    assert whole([1, 2.0**64]).dtype == np.float64


def test_from_source_reads_only_what_is_asked_for():
    class Squares:
        def __init__(self):
            self.asked = []

        def __len__(self):
            return 10**9

        def __getitem__(self, index):
            self.asked.append(index)
            return index, index * index

    source = Squares()
    ((indices, squares),) = Dataset.from_source(source).shuffle(seed=3).batch(4).take(1)
    assert source.asked == indices.tolist()
    assert all(type(index) is int for index in source.asked)
    assert (squares == indices**2).all()
