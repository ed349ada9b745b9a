"""Arrow's files, and Arrow data to and from other libraries."""

import json
import pickle
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import headrace as hr
from tables import every_kind, plain, reference

WRITERS = [pa.ipc.new_file, pa.ipc.new_stream]


def write(path, batches, writer=pa.ipc.new_stream, **options):
    with writer(path, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
        for batch in batches:
            file.write(batch)
    return path


def assert_gives(dataset, expected):
    assert len(dataset) == len(expected)
    assert plain(list(dataset)) == expected
    order = hr.Dataset.range(len(expected)).shuffle(seed=1)
    assert plain(list(dataset.shuffle(seed=1))) == [expected[position] for position in order]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_every_layout_in_a_file_matches_pyarrow(tmp_path, writer, compression):
    table = every_kind().append_column("when", pa.array([1, 2, None, 4], pa.timestamp("s")))
    path = write(tmp_path / "a", table.to_batches(3), writer, compression=compression)
    assert_gives(hr.ArrowDataset(path), reference(table))
    for name in table.column_names:
        assert plain(list(hr.ArrowDataset(path, [name]))) == reference(table.select([name]))


@pytest.mark.parametrize("deltas", [False, True])
def test_a_stream_may_change_its_dictionary(tmp_path, deltas):
    parts = [([0, 1], "ab"), ([2, 0], "abc"), ([3, 1], "abcd"), ([0], "z")]
    arrays = [pa.DictionaryArray.from_arrays(keys, list(words)) for keys, words in parts]
    batches = [pa.record_batch({"x": array}) for array in arrays]
    path = write(tmp_path / "a", batches, emit_dictionary_deltas=deltas)
    assert_gives(hr.ArrowDataset(path), [{"x": letter} for letter in "abcadbz"])


def test_a_folder_has_partitions_and_filters(tmp_path):
    import pyarrow.dataset

    table = pa.table({"x": range(6), "day": [1, 2] * 3})
    options = {"partitioning": ["day"], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(table, tmp_path, format="feather", **options)
    dataset = hr.ArrowDataset(tmp_path, filters=[("day", "=", 2), ("x", ">", 1)])
    assert_gives(dataset, [{"x": 3, "day": 2}, {"x": 5, "day": 2}])
    command = [sys.executable, "-m", "headrace", "inspect", tmp_path, "--json"]
    report = json.loads(subprocess.check_output(command))
    assert (report["format"], report["records"], report["reader"]) == ("arrow", 6, "ArrowDataset")


def test_a_column_that_cannot_be_read_can_be_left_out(tmp_path):
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])
    path = write(tmp_path / "a", [pa.record_batch({"odd": union, "x": [5]})])
    with pytest.raises(hr.WrongTypeError, match=r"'odd' is Union.*columns="):
        list(hr.ArrowDataset(path))
    assert list(hr.ArrowDataset(path).map(lambda row: row["x"])) == [5]


@pytest.mark.parametrize("writer", WRITERS)
def test_damage_is_an_error_and_never_a_crash(tmp_path, writer):
    sound = write(tmp_path / "a", every_kind().to_batches(3), writer).read_bytes()
    for cut in (9, 30, len(sound) // 2):
        (tmp_path / "cut").write_bytes(sound[:-cut])
        with pytest.raises(hr.DataError, match="cut"):
            list(hr.ArrowDataset(tmp_path / "cut"))
    rng, refused = random.Random(0), 0
    for _ in range(300):
        changed = bytearray(sound)
        changed[rng.randrange(len(sound))] = rng.choice([0, 1, 127, 255])
        (tmp_path / "changed").write_bytes(changed)
        try:
            list(hr.ArrowDataset(tmp_path / "changed").take(10))
        except hr.Error as error:
            assert not isinstance(error, hr.InternalError)
            refused += 1
    assert refused > 30


def test_a_buffer_is_held_to_the_limit_before_it_is_expanded(tmp_path):
    path = write(tmp_path / "a", [pa.record_batch({"x": np.zeros(9999)})], compression="zstd")
    size = np.int64(8 * 9999).tobytes() + b"\x28\xb5"
    path.write_bytes(path.read_bytes().replace(size, np.int64(2**40).tobytes() + size[8:]))
    with pytest.raises(hr.LimitError, match="decompressed_bytes"):
        list(hr.ArrowDataset(path))


@pytest.mark.framework
def test_hugging_face_datasets_on_disk_and_in_memory(tmp_path):
    datasets = pytest.importorskip("datasets")
    grids = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
    source = datasets.Dataset.from_dict({"n": range(10), "text": list("abcdefghij"), "grid": grids})
    source = source.cast_column("grid", datasets.Array2D((2, 3), "float32"))
    datasets.DatasetDict(train=source).save_to_disk(tmp_path, num_shards={"train": 3})
    saved = datasets.load_from_disk(tmp_path / "train")
    saved.map(lambda row: {"n": -1})
    assert list(tmp_path.glob("train/cache-*.arrow"))
    assert_gives(hr.ArrowDataset(tmp_path / "train"), source.to_list())
    assert hr.ArrowDataset(tmp_path / "train")[0]["grid"].shape == (2, 3)
    with pytest.raises(hr.PipelineError, match=r"several splits.*'train'"):
        hr.ArrowDataset(tmp_path)

    some = saved.shuffle(seed=0).filter(lambda row: row["n"] % 3).select(range(5))
    dataset = hr.Dataset.from_tensor_slices(some)
    assert_gives(dataset, list(some))
    assert_gives(pickle.loads(pickle.dumps(dataset)), list(some))
    assert list(hr.Dataset.from_tensor_slices(saved.with_format("numpy", ["n"]))[0]) == ["n"]
    with pytest.raises(hr.PipelineError, match="from_source"):
        hr.Dataset.from_tensor_slices(saved.with_transform(dict))


class Streamed:
    def __init__(self, data):
        self.__arrow_c_stream__ = data.__arrow_c_stream__


@pytest.mark.parametrize("form", [pa.table, Streamed, pa.Table.to_reader])
def test_every_layout_in_memory_matches_pyarrow(form):
    table = pa.concat_tables([every_kind(), every_kind().slice(1), every_kind().slice(0, 0)])
    dataset = hr.Dataset.from_tensor_slices(form(table))
    assert_gives(dataset, reference(table))
    assert_gives(pickle.loads(pickle.dumps(dataset)), reference(table))


def test_arrow_columns_go_with_arrays():
    words = pa.array(["a", None, "c"])
    dataset = hr.Dataset.from_tensor_slices(({"w": words}, np.arange(3)))
    assert_gives(dataset, [[{"w": "a"}, 0], [{"w": None}, 1], [{"w": "c"}, 2]])
    with pytest.raises(hr.DataError, match=r"\[0\] has 3 rows but \[1\] has 2"):
        hr.Dataset.from_tensor_slices((words, np.arange(2)))


def test_polars_frames():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(
        {"n": [1, 2], "f": [0.5, None], "s": ["a", "b" * 20], "h": [[1], []], "d": [{"k": 1}] * 2}
    ).with_columns(c=polars.col("s").cast(polars.Categorical))
    assert_gives(hr.Dataset.from_tensor_slices(frame), frame.to_dicts())
    assert polars.DataFrame(hr.Dataset.from_tensor_slices(frame).to_arrow()).rows() == frame.rows()


def test_arrow_data_passes_through_without_a_copy():
    table = pa.table({"s": ["a", "bc"] * 500, "h": [[1.5], [2, 3]] * 500, "n": [1, None] * 500})
    before = pa.total_allocated_bytes()
    (batch,) = hr.Dataset.from_tensor_slices(table).to_arrow()
    assert pa.total_allocated_bytes() < before + 4000
    assert batch.to_pylist() == table.to_pylist()
    for name in table.column_names:
        assert batch[name].buffers()[-1].address == table[name].chunk(0).buffers()[-1].address


def test_a_cache_of_arrow_data_follows_its_contents(tmp_path):
    for words in (["a", "b"], ["a", "c"]):
        assert list(hr.Dataset.from_tensor_slices(pa.array(words)).cache(tmp_path)) == words


def test_rows_from_python_become_arrow_columns():
    def row(n):
        name = None if n == 1 else f"row {n}"
        return {
            "n": int(n),
            "name": name,
            "ids": np.arange(n),
            "at": {"xy": np.eye(2), "ok": n > 1},
        }

    rows = hr.Dataset.from_generator(lambda: map(row, range(5)))
    reader = rows.to_arrow(batch_size=3)
    assert reader.schema.field("ids").type == pa.large_list(pa.int64())
    batches = list(reader)
    assert [len(batch) for batch in batches] == [3, 2]
    assert pa.Table.from_batches(batches).to_pylist() == plain(list(map(row, range(5))))


def test_batches_that_disagree_are_refused_unless_a_schema_holds_them():
    rows = hr.Dataset.from_generator(lambda: ({"x": x} for x in [None, "a"]))
    with pytest.raises(Exception, match="schema="):
        rows.to_arrow(1).read_all()
    assert rows.to_arrow(1, pa.schema({"x": pa.string()})).read_all()["x"].to_pylist() == [
        None,
        "a",
    ]
    with pytest.raises(hr.WrongTypeError, match="a dict"):
        hr.Dataset.range(3).to_arrow()
