import decimal
import io
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import headrace as hr
from tables import plain, reference


@pytest.fixture
def write(tmp_path):
    def write(columns, name="table.parquet", **options):
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return write


def assert_matches_pyarrow(path):
    dataset, expected = hr.ParquetDataset(path), reference(pq.read_table(path))
    assert len(dataset) == len(expected)
    assert plain(list(dataset)) == expected, path
    order = hr.Dataset.range(len(expected)).shuffle(seed=1)
    assert plain(list(dataset.shuffle(seed=1))) == [expected[position] for position in order], path


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_every_kind_of_column_matches_pyarrow(write, compression):
    columns = {
        "int": pa.array([1, None, -3, 4], pa.int8()),
        "big": pa.array([2**64 - 1, 0, 1, 2], pa.uint64()),
        "half": np.array([1, 2, 3, np.nan], np.float16),
        "bool": [True, False, None, True],
        "text": pa.array(["é", "", None, "007"], pa.large_string()),
        "category": pa.array(["a", "b", "a", None]).dictionary_encode(),
        "bytes": [b"\0", b"", b"a\0", None],
        "when": pa.array([1, 2, 3, None], pa.timestamp("us")),
        "day": pa.array([1, 2, 3, None], pa.date32()),
        "price": [decimal.Decimal(text) for text in ["1.10", "-0.05", "3.00", "4.25"]],
        "ragged": [[1, 2], [], None, [3, None]],
        "boxes": [[[1.0, 2.0]], [], [[1.0], [2.0, 3.0]], [[4.0, 5.0], None]],
        "words": [["a"], ["b", None], [], None],
        "struct": [{"a": 1, "b": [{"c": "x"}]}, None, {"a": None, "b": []}, {"a": 2, "b": None}],
        "map": pa.array([[("a", 1)], [], None, [("b", 2)]], pa.map_(pa.string(), pa.int32())),
        "nothing": [None] * 4,
    }
    assert_matches_pyarrow(write(columns, compression=compression, row_group_size=3))


def test_batches_are_dense_and_the_consumers_own(write):
    vectors = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    fixed = pa.array(vectors.tolist(), pa.list_(pa.list_(pa.float32(), 3), 2))
    path = write({"x": fixed, "y": [1, None, 3, 4]}, row_group_size=3)
    dataset = hr.ParquetDataset(path, record_defaults={"y": -1}).batch(4)
    for batch in [*dataset, dataset[0], dataset[0]]:
        np.testing.assert_array_equal(batch["x"], vectors, strict=True)
        assert batch["y"].tolist() == [1, -1, 3, 4]
        batch["x"][:] = 0
    with pytest.raises(hr.PipelineError, match="default for column 'y' is not int64"):
        hr.ParquetDataset(path, record_defaults={"y": 0.5})


def test_a_hugging_face_image_column_holds_the_encoded_image(write):
    file = io.BytesIO()
    Image.new("RGB", (3, 2), "red").save(file, "PNG")
    path = write({"image": [{"bytes": file.getvalue(), "path": None}] * 2, "label": [0, 1]})
    pixels = hr.ParquetDataset(path).map(
        lambda row: np.array(Image.open(io.BytesIO(row["image"]["bytes"])))
    )
    assert next(iter(pixels.batch(2))).shape == (2, 2, 3, 3)


def damage(path, group, column):
    chunk = pq.read_metadata(path).row_group(group).column(column)
    with open(path, "r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)


def test_columns_that_are_not_used_are_not_read(write):
    path = write({"a": range(6), "broken": range(6)})
    damage(path, 0, 1)
    dataset = hr.ParquetDataset(path)
    assert [row["a"] for row in hr.ParquetDataset(path, ["a"])] == list(range(6))
    doubled = pickle.loads(pickle.dumps(dataset.map(lambda row: row["a"] + row["a"])))
    assert sorted(doubled.shuffle()) == list(range(0, 12, 2))
    for whole in [
        lambda row: (row["a"], row),
        lambda row: [row["a"], lambda: row],
        lambda row: len(row),
    ]:
        with pytest.raises(hr.DataError, match="column 'broken'"):
            list(dataset.map(whole))


def test_damage_is_an_error_in_its_place(write):
    path = write({"a": range(9)}, row_group_size=3)
    damage(path, 1, 0)
    iterator = iter(hr.ParquetDataset(path))
    assert [next(iterator)["a"] for _ in range(3)] == [0, 1, 2]
    with pytest.raises(hr.DataError, match=r"table\.parquet, record 3: .*damaged"):
        next(iterator)
    assert [row["a"] for row in iterator] == [6, 7, 8]
    with pytest.raises(hr.DataError, match="record 4"):
        hr.ParquetDataset(path)[4]
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(hr.DataError, match=r"table\.parquet.*does not end as Parquet"):
        hr.ParquetDataset(path)


def test_a_shuffle_loses_only_the_damaged_row_group(write):
    path = write({"a": range(300)}, row_group_size=3)
    damage(path, 40, 0)
    shuffled = hr.ParquetDataset(path).shuffle(seed=1)
    order = [at for at in hr.Dataset.range(300).shuffle(seed=1) if at // 3 != 40]
    assert [row["a"] for row in shuffled.ignore_errors()] == order


def test_files_must_agree_on_types(write):
    paths = [write({"a": [1], "b": ["x"]}, "0.parquet"), write({"b": ["y"], "a": [2]}, "1.parquet")]
    assert list(hr.ParquetDataset(paths)) == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
    shuffled = hr.Dataset.from_tensor_slices([str(path) for path in paths]).shuffle(seed=0)
    assert sorted(row["a"] for row in hr.ParquetDataset(shuffled)) == [1, 2]
    odd = hr.ParquetDataset([*paths, write({"a": ["3"], "b": ["z"]}, "2.parquet")])
    with pytest.raises(hr.DataError, match=r"2\.parquet.*'a' is str, but int64 in .*0\.parquet"):
        list(odd.ignore_errors())
    assert list(odd.map(lambda row: row["b"])) == ["x", "y", "z"]


@pytest.mark.parametrize("index", [None, False])
def test_a_shuffle_mixes_row_groups_and_resumes(write, index):
    source = hr.ParquetDataset(write({"a": range(4000)}, row_group_size=100), index=index)
    dataset = source.shuffle(200, seed=1).batch(100)
    iterator = iter(dataset)
    first = [next(iterator)["a"] for _ in range(7)]
    state, rest = iterator.state_dict(), [batch["a"].tolist() for batch in iterator]
    assert len(dataset) == 40
    assert sorted(np.concatenate([*first, *rest])) == list(range(4000))
    assert len(set(first[0] // 100)) > 10
    assert first[0].max() > 2000
    resumed = iter(dataset)
    resumed.load_state_dict(state)
    assert [batch["a"].tolist() for batch in resumed] == rest
    assert [row["a"] for row in source.skip(3850)] == list(range(3850, 4000))


def test_a_row_group_of_many_slabs_comes_out_whole(write):
    values = np.arange(150_000)
    batches = hr.ParquetDataset(write({"a": values, "b": values / 2})).batch(7001)
    assert np.array_equal(
        np.concatenate([batch["a"] + batch["b"] for batch in batches]), values * 1.5
    )


def test_real_files_match_pyarrow(samples):
    paths = list((samples / "corpus/parquet").rglob("*.parquet"))
    assert len(paths) > 20
    for path in paths:
        assert_matches_pyarrow(path)


def test_a_page_that_fails_its_checksum_is_an_error(tmp_path):
    path, marker = tmp_path / "a.parquet", np.int64(0x1122334455667788)
    table = pa.table({"n": [0, marker, 2**62]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(marker.tobytes(), (marker + 1).tobytes(), 1))
    with pytest.raises(hr.DataError, match="checksum"):
        list(hr.ParquetDataset(path))
