import datetime
import decimal
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from tables import plain, reference

START = datetime.datetime(2024, 1, 1)
KINDS = {
    "int": (pa.int16(), lambda n: n - 5),
    "big": (pa.uint64(), lambda n: n * 2**59),
    "float": (pa.float64(), lambda n: n / 4),
    "text": (pa.string(), lambda n: "é" * (n // 8) + chr(97 + n)),
    "bytes": (pa.binary(), lambda n: bytes([17 * n])),
    "price": (pa.decimal128(6, 2), lambda n: decimal.Decimal(7 * n - 50) / 4),
    "when": (pa.timestamp("ms"), lambda n: START + datetime.timedelta(hours=n)),
    "day": (pa.date32(), lambda n: START.date() + datetime.timedelta(n)),
    "flag": (pa.bool_(), lambda n: n > 7),
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Values rise through each file, so that some row groups pass whole and some not at all."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("table")
    for part in range(3):
        columns = {"row": np.arange(60) + 60 * part}
        for name, (kind, value) in KINDS.items():
            numbers = [min(15, row // 4 + rng.randrange(2)) for row in range(60)]
            columns[name] = pa.array(
                [None if rng.random() < 0.05 else value(n) for n in numbers], kind
            )
        (folder / f"part={part}").mkdir()
        pq.write_table(pa.table(columns), folder / f"part={part}/0.parquet", row_group_size=7)
    return folder


def condition(rng):
    name = rng.choice([*KINDS, "part"])
    value = KINDS[name][1] if name in KINDS else lambda n: n % 4
    operator = rng.choice(["==", "!=", "<", "<=", ">", ">=", "in", "not in"])
    if "in" not in operator:
        return name, operator, value(rng.randrange(16))
    return name, operator, [value(rng.randrange(16)) for _ in range(rng.randrange(1, 5))]


def test_random_filters_match_pyarrow(table):
    rng, whole = random.Random(1), pq.read_table(table)
    for _ in range(200):
        filters = [
            [condition(rng) for _ in range(rng.randint(1, 2))] for _ in range(rng.randint(1, 2))
        ]
        expected = reference(whole.filter(pq.filters_to_expression(filters)))
        dataset = hr.ParquetDataset(table, filters=filters)
        assert (len(dataset), plain(list(dataset))) == (len(expected), expected), filters
        numbers = [row["row"] for row in expected]
        for index in (True, False):
            some = hr.ParquetDataset(table, ["row"], filters=filters, index=index)
            assert sorted(row["row"] for row in some.shuffle(10)) == numbers, filters


def test_nulls_nan_and_defaults(tmp_path):
    pq.write_table(pa.table({"x": [1.0, np.nan, None]}), tmp_path / "a")

    def passing(*condition):
        dataset = hr.ParquetDataset(tmp_path / "a", filters=[("x", *condition)], record_defaults=7)
        return plain([row["x"] for row in dataset])

    assert passing("!=", 1) == ["nan"]
    assert passing("not in", {1}) == ["nan", 7]
    assert passing("in", [None]) == [7]
    assert passing("in", np.array([np.nan])) == ["nan"]
    assert passing("==", 7) == []


def test_files_and_row_groups_that_cannot_match_are_not_read(tmp_path):
    for day in (1, 2):
        (tmp_path / f"day={day}").mkdir()
    (tmp_path / "day=1/0.parquet").write_text("not a table")
    path = tmp_path / "day=2/0.parquet"
    pq.write_table(pa.table({"x": range(9)}), path, row_group_size=3)
    chunk = pq.read_metadata(path).row_group(0).column(0)
    with open(path, "r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    dataset = hr.ParquetDataset(tmp_path, filters=[("day", "=", 2), ("x", ">", 3)])
    assert [row["x"] for row in dataset] == [4, 5, 6, 7, 8]
    assert "skip 1 files by their folders, and look at the rows of 1 row" in dataset.explain()


@pytest.mark.parametrize("index", [True, False])
def test_a_filtered_shuffle_resumes(table, index):
    source = hr.ParquetDataset(table, ["row"], filters=[("int", "!=", 0)], index=index)
    iterator = iter(dataset := source.shuffle(20, seed=1))
    for _ in range(50):
        next(iterator)
    resumed = iter(dataset)
    resumed.load_state_dict(iterator.state_dict())
    assert list(resumed) == list(iterator)
    assert list(source.skip(77)) == list(source)[77:]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("Int", "=", 1)], "no column 'Int'"),
        ([("int", "~", 1)], "not an operator"),
        ([("text", "=", 1)], "'text' is str"),
        ([("int", "in", 1)], "a list"),
        ([("int", "=", None)], r"\[None\]"),
        ([("when", ">", "2024-01-01")], "datetime module"),
        ([("when", ">", START.replace(tzinfo=datetime.UTC))], "no time zone"),
        ([], "list of conditions"),
        ("int > 1", "list of conditions"),
    ],
)
def test_a_doubtful_filter_is_refused(table, filters, message):
    with pytest.raises(hr.Error, match=message):
        hr.ParquetDataset(table, filters=filters)
