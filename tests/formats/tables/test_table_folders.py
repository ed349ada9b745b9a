"""Tables of many files: folders, partitions, and files that differ."""

import datetime
import decimal
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from servers import bucket, s3_servers  # noqa: F401
from tables import plain, reference


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, columns, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def shards(*columns):
    return [write(f"{n}.parquet", {"x": column}) for n, column in enumerate(columns)]


def rows(*args, **options):
    dataset = hr.ParquetDataset(*args, **options)
    found = plain(list(dataset))
    order = hr.Dataset.range(len(found)).shuffle(seed=1)
    assert plain(list(dataset.shuffle(seed=1))) == [found[position] for position in order]
    return found


def values(*args, **options):
    return [row["x"] for row in rows(*args, **options)]


def test_partitions_are_columns_as_in_pyarrow():
    frame = {"x": [1, 2, 3], "month": ["01", "12", "01"], "city": ["a b/c", "é=1", None]}
    pd.DataFrame(frame).to_parquet("run=7/t", partition_cols=["month", "city"])
    files = sorted(map(str, Path().rglob("*.parquet")))
    for named in ["run=7/t", "run=7/t/", "run=7/t/month=01", files, files[0]]:
        assert rows(named) == reference(pq.read_table(named)), named
    assert rows("run=7/t/**/*.parquet") == rows(files)
    assert list(rows(files[:1])[0]) == ["x", "run", "month", "city"]
    assert list(rows(files, partitioning=None)[0]) == ["x"]
    (batch,) = hr.ParquetDataset("run=7/t", ["month"]).shuffle().batch(3)
    assert (batch["month"].dtype, sorted(batch["month"])) == (np.int32, [1, 1, 12])


def test_a_partition_that_is_a_code_stays_text_unless_its_type_is_given():
    for code in ("02134", "94107"):
        write(f"t/x={code}/0.parquet", {"n": [1]})
    assert values("t") == ["02134", "94107"]
    assert values("t", record_defaults={"x": float}) == [2134.0, 94107.0]
    with pytest.raises(hr.PipelineError, match="'02134', which is not bool"):
        values("t", record_defaults={"x": bool})


def test_a_partition_that_the_files_hold_too_has_their_type():
    polars = pytest.importorskip("polars")
    polars.DataFrame({"x": ["1", "2"], "n": [1, 2]}).write_parquet("t", partition_by="x")
    assert values("t") == ["1", "2"]
    assert values("t", filters=[("x", ">", "10")]) == ["2"]


def test_what_jobs_leave_behind_is_not_read():
    write("t/000000_0", {"x": [1]})
    write("t/_k=a/000001_0", {"x": [2]})
    write("t/_temporary/0/000000_0", {"x": [1]})
    for name in ["_SUCCESS", "_committed_1", ".000000_0.crc", "README.md", "k_$folder$"]:
        Path("t", name).write_text("no table")
    assert values("t") == [1, 2]
    Path("t/README.md").unlink()
    assert values("t/**/*") == [1, 2]
    assert values("t/_temporary/*/*") == [1]
    for path in ["c/part-0.csv", "c/_temporary/part-0.csv"]:
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text("x\n1\n")
    assert len(hr.CsvDataset("c/**/*.csv")) == 1


def test_a_folder_in_a_bucket(bucket):  # noqa: F811
    for path in ["day=1/0.parquet", "day=2/0.parquet", "_temporary/day=2/0.parquet"]:
        write(bucket.folder / "t" / path, {"x": range(500)}, row_group_size=5)
    for folder in (f"{bucket.s3}/t", f"{bucket.s3}/t/"):
        found = rows(folder, filters=[("day", "=", 2), ("x", ">", 2)])
        assert found == [{"x": x, "day": 2} for x in range(3, 500)]
    with pytest.raises(hr.NotFoundError):
        rows(f"{bucket.s3}/other")


def test_a_folder_that_is_no_plain_table_is_refused():
    write("t/_temporary/0.parquet", {"x": [1]})
    with pytest.raises(hr.NotFoundError, match=r"holds no \.parquet file"):
        rows("t")
    write("t/0.parquet", {"x": [1]})
    Path("t/_delta_log").mkdir()
    with pytest.raises(hr.PipelineError, match=r"Delta.*deleted rows"):
        rows("t")


def test_columns_and_fields_that_come_and_go():
    write("0.parquet", {"a": [1], "s": [{"p": 1}], "h": pa.array([[]])})
    write("1.parquet", {"w": [0.5], "s": [{"q": "x", "p": 2}], "h": [[7]]})
    write("2.parquet", {"a": [None], "w": [None]})
    assert rows("*.parquet") == [
        {"a": 1, "s": {"p": 1, "q": None}, "h": [], "w": None},
        {"a": None, "s": {"p": 2, "q": "x"}, "h": [7], "w": 0.5},
        {"a": None, "s": None, "h": None, "w": None},
    ]
    assert hr.ParquetDataset("*.parquet")[0]["h"].dtype == np.int64
    defaults = {"a": np.nan, "s": {"p": 0}, "h": [9, 9], "w": 1}
    last = rows("*.parquet", record_defaults=defaults)[-1]
    assert last == {"a": "nan", "s": {"p": 0, "q": None}, "h": [9, 9], "w": 1.0}
    with pytest.raises(hr.PipelineError, match="default for column 'h' is not a list of int64"):
        rows("*.parquet", record_defaults={"h": ["a"]})


NUMBERS = ["int8", "uint8", "int32", "uint32", "int64", "float16", "float32", "float64"]


def test_numbers_of_different_widths_widen_as_in_numpy():
    for pair in itertools.combinations(NUMBERS, 2):
        ends = [np.array([0, np.iinfo(t).max >> 12 if "int" in t else 0.1], t) for t in pair]
        (batch,) = hr.ParquetDataset(shards(*ends)).batch(4)
        expected = np.concatenate(ends)
        assert batch["x"].tolist() == expected.tolist()
        assert batch["x"].dtype == (np.float32 if expected.dtype == "float16" else expected.dtype)


@pytest.mark.parametrize(
    "columns",
    [([-1], np.array([2**63], np.uint64)), ([0.5], [2**53 + 1]), ([[0.5]], [[2**60 + 1]])],
)
def test_a_number_that_the_common_type_would_change_is_an_error(columns):
    with pytest.raises(hr.PipelineError, match=r"1\.parquet.*would change"):
        list(hr.ParquetDataset(shards(*columns)).ignore_errors())


def test_other_types_that_differ_harmlessly():
    assert values(shards(["a"], [b"b"])) == [b"a", b"b"]
    assert values(shards([decimal.Decimal(3)], [decimal.Decimal("0.25")])) == ["3.00", "0.25"]
    pd.DataFrame({"x": [np.nan]}).to_parquet("empty.parquet")
    assert values(["empty.parquet", *shards(["a"])]) == [None, "a"]


@pytest.mark.parametrize("kind", [pa.timestamp, pa.duration])
def test_times_take_the_finest_unit_or_the_one_asked_for(kind):
    paths = shards(pa.array([[-1500]], pa.list_(kind("ms"))), pa.array([[7]], pa.list_(kind("us"))))
    assert values(paths) == [[-1_500_000], [7]]
    assert values(paths, time_unit="s") == [[-2], [0]]


@pytest.mark.parametrize("old", [False, True])
def test_a_far_date_never_wraps(old):
    dates = pa.array([datetime.datetime(9999, 12, 31), None], pa.timestamp("us"))
    paths = [write("far.parquet", {"x": dates}, use_deprecated_int96_timestamps=old)]
    paths += shards(pa.array([1000], pa.timestamp("ns")))
    with pytest.raises(hr.PipelineError, match=r"far\.parquet.*8029 years.*time_unit='us'"):
        values(paths)
    assert values(paths, time_unit="us") == [dates[0].value, None, 1]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"x": pa.array([1], pa.duration("ns"))}, "duration in .s, but duration in .s"),
        ({"x": pa.array([1], pa.duration("ms")), "y": [1]}, "column 'y'"),
        ({"x": [1]}, "int64"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_with_computed_paths_files_must_agree_whichever_comes_first(other, message, seed):
    shards([None], pa.array([1], pa.duration("ms")))
    write("2.parquet", other)
    paths = hr.Dataset.list_files("*.parquet", shuffle=True, seed=seed)
    with pytest.raises(hr.PipelineError, match=message):
        list(hr.ParquetDataset(paths).ignore_errors())


def test_computed_paths_have_partitions_and_filters():
    for day in (1, 2, 3):
        write(f"t/day={day}/0.parquet", {"x": [day, 10 * day]})
    paths = hr.Dataset.list_files("t/*/*", shuffle=True)
    dataset = hr.ParquetDataset(paths, filters=[("day", ">", 1), ("x", "!=", 3)])
    assert sorted((row["day"], row["x"]) for row in dataset) == [(2, 2), (2, 20), (3, 30)]


def test_extension_types_mean_what_they_say():
    arrays = np.arange(48, dtype=np.float32).reshape(2, 2, 3, 4)
    tensors, turned = pa.FixedShapeTensorArray.from_numpy_ndarray, arrays.transpose(0, 3, 1, 2)
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=[2, 0, 1])
    stored = pa.ExtensionArray.from_storage(kind, tensors(arrays).storage)
    flags = pa.array([0, 5], pa.int8()).cast(pa.bool8())
    path = write("a.parquet", {"plain": tensors(arrays), "turned": stored, "flag": flags})
    (batch,) = hr.ParquetDataset(path).batch(2)
    np.testing.assert_array_equal(batch["plain"], arrays, strict=True)
    np.testing.assert_array_equal(batch["turned"], turned, strict=True)
    np.testing.assert_array_equal(batch["flag"], np.array([False, True]), strict=True)
    some = tensors(arrays).take(pa.array([None, 1]))
    assert values(write("b.parquet", {"x": some})) == [None, arrays[1].tolist()]


def test_strings_keep_their_values_when_row_groups_have_other_dictionaries():
    rng = np.random.default_rng(0)
    words = [None if n % 7 == 0 else f"w{n}" for n in rng.integers(0, 90, 3000)]
    write("0.parquet", {"x": words[:2000]}, row_group_size=130)
    write("1.parquet", {"x": words[2000:]}, row_group_size=500, dictionary_pagesize_limit=64)
    assert values("*.parquet") == words
    dataset = hr.ParquetDataset("*.parquet", record_defaults={"x": "?"})
    buckets = dataset.map(lambda row: hr.text.hash_bucket(row["x"], 1000)).shuffle(seed=2)
    order = hr.Dataset.range(3000).shuffle(seed=2)
    assert list(buckets) == [hr.text.hash_bucket(words[at] or "?", 1000) for at in order]


@pytest.mark.parametrize("odd", ["nothing", "missing column", "large rows", "lists of words"])
def test_a_shuffle_of_many_small_row_groups_gives_each_row_whole(odd):
    rng, rows = np.random.default_rng(0), []
    for file in range(6):
        new = [
            {
                "n": n,
                "price": None if file % 2 and n % 5 == 0 else n / 4,
                "word": f"w{rng.integers(9 + file)}" + "x" * 5000 * (odd == "large rows"),
                "items": [f"i{n}" if odd == "lists of words" else n] * (n % 4),
            }
            for n in range(100 * file, 100 * file + 100)
        ]
        table = pa.Table.from_pylist(new)
        if odd == "missing column" and file == 2:
            table, new = table.drop_columns("price"), [row | {"price": None} for row in new]
        is_varied = odd == "large rows"
        write(f"{file}.parquet", table, row_group_size=7, use_dictionary=not is_varied)
        rows += [row for row in new if not 20 < row["n"] < 50 and row["n"] != 333]
    filters = [[("n", "<=", 20)], [("n", ">=", 50), ("n", "!=", 333)]]
    dataset = hr.ParquetDataset("*.parquet", filters=filters).shuffle(seed=2)
    order = hr.Dataset.range(len(rows)).shuffle(seed=2)
    assert [plain(row) for row in dataset] == [rows[at] for at in order]


def test_a_wide_table_is_read_whole():
    table = pa.table({f"c{n}": np.arange(40) * n for n in range(3000)})
    (batch,) = hr.ParquetDataset(write("a.parquet", table, row_group_size=25)).batch(40)
    assert list(batch) == table.column_names
    assert np.array_equal(list(batch.values()), np.outer(range(3000), range(40)))
