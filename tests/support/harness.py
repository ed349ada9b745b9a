"""A small pipeline for every operator, and the checks that all of them must pass.

To add an operator, add a function under `@case("its_name")`. It gets an `Inputs`, and is called
once with indexed inputs and once with streams. It must build the same pipeline each time.
"""

import contextlib
import functools
import gc
import gzip
import io
import itertools
import json
import pickle
import tarfile
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from benchmarks import records

Dataset = hr.Dataset
CASES = {}
#: Operators that need a cluster, and so have tests of their own.
ELSEWHERE = {"on_ray": "test_ray.py", "serve": "test_ray.py"}
#: Endless pipelines are read this far.
MOST = 40


def case(name):
    def add(build):
        CASES.setdefault(name, []).append(build)
        return build

    return add


def plain(value):
    """An element in a form that `==` compares exactly, dtypes and shapes included."""
    if isinstance(value, Dataset):
        return ["dataset", [plain(item) for item in value]]
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        items = [plain(item) for item in value.flat] if value.dtype == object else value.tolist()
        return [value.dtype.name, value.shape, items]
    return value


def read(iterable, most=MOST):
    return [plain(element) for element in itertools.islice(iterable, most)]


def stream_of(items):
    return Dataset.from_generator(functools.partial(iter, list(items)))


@dataclass
class Inputs:
    indexed: bool
    folder: Path

    def numbers(self, *bounds):
        return Dataset.range(*bounds) if self.indexed else stream_of(range(*bounds))

    def sequences(self, count=11):
        return self.numbers(count).map(lambda x: np.arange(1 + x * 3 % 5) + 10 * x)

    def file(self, name, make):
        """The path of a file with the bytes that `make` gives. It is written once."""
        path = self.folder / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(make())
        return path

    def shards(self, suffix, encode):
        """Three files, of 4, 1 and 6 records, which `encode` makes of their numbers."""
        parts = [range(4), range(4, 5), range(5, 11)]
        return [self.file(f"{i}.{suffix}", lambda p=p: encode(p)) for i, p in enumerate(parts)]


def fail_on_thirds(x):
    if x % 3 == 0:
        raise ValueError(x)
    return x


for name, build in [
    ("batch", lambda i: i.numbers(11).batch(3)),
    ("batch", lambda i: i.numbers(11).shuffle(4).batch(3, drop_remainder=True).repeat(2)),
    ("batch", lambda i: i.sequences().batch(3, collate_fn=np.concatenate)),
    ("batch_by_size", lambda i: i.sequences().batch_by_size(len, 10)),
    ("batch_by_size", lambda i: i.sequences(17).batch_by_size(len, 16, window=4, multiple_of=2)),
    ("batch_by_size", lambda i: i.sequences(17).batch_by_size(len, 12).distribute(1, 2, "pad")),
    (
        "bucket_by_sequence_length",
        lambda i: i.sequences().bucket_by_sequence_length(len, [3], [2, 3]),
    ),
    ("cache", lambda i: i.numbers(7).map(lambda x: x * 2).cache().shuffle(9).repeat(2)),
    ("cache", lambda i: i.numbers(7).cache(i.folder / f"cache-{i.indexed}", key="1")),
    (
        "choose_from_datasets",
        lambda i: Dataset.choose_from_datasets(
            [i.numbers(3), i.numbers(10, 17)], i.numbers(2).repeat(), False
        ),
    ),
    ("concatenate", lambda i: i.numbers(4).concatenate(i.numbers(10, 15))),
    ("concatenate", lambda i: i.numbers(4).concatenate(i.numbers(10, 15)).shuffle(4).batch(2)),
    ("distribute", lambda i: i.numbers(15).shuffle(5).batch(4).distribute(1, 2, "pad")),
    ("distribute", lambda i: i.numbers(23).shuffle(5).batch(4).distribute(1, 2, "pad", lanes=4)),
    ("distribute", lambda i: i.numbers(9).shuffle(3).repeat().batch(4).distribute(0, 2, lanes=2)),
    ("enumerate", lambda i: i.numbers(10, 17).enumerate(3)),
    ("filter", lambda i: i.numbers(15).filter(lambda x: x % 3 > 0).shuffle(4)),
    ("flat_map", lambda i: i.numbers(5).flat_map(lambda x: Dataset.range(x).shuffle())),
    ("flat_map", lambda i: i.numbers(4).flat_map(lambda x: stream_of(range(x))).batch(2)),
    ("from_tensor_slices", lambda i: Dataset.from_tensor_slices({"a": np.eye(3), "b": [*"xyz"]})),
    ("from_tensors", lambda i: Dataset.from_tensors((np.eye(2), b"x")).repeat(3)),
    (
        "group_by_window",
        lambda i: i.numbers(13).group_by_window(
            lambda x: x % 3, lambda _, w: w.batch(2), window_size_func=lambda key: key + 2
        ),
    ),
    ("ignore_errors", lambda i: i.numbers(11).map(fail_on_thirds).ignore_errors()),
    (
        "interleave",
        lambda i: i.numbers(6).interleave(lambda x: Dataset.range(9 * x, 10 * x).shuffle(), 3, 2),
    ),
    ("interleave", lambda i: i.numbers(5).interleave(lambda x: stream_of(range(x)), 2).batch(3)),
    ("map", lambda i: i.numbers(7).map(lambda x: (x * 2, {"half": x / 2}))),
    ("map", lambda i: i.numbers(7).map(lambda x: str(x).encode(), num_parallel_calls=3)),
    ("pack", lambda i: i.sequences().pack(4)),
    ("pack", lambda i: i.sequences().map(lambda x: {"x": x, "y": -x}).pack(7, split=True)),
    ("pack", lambda i: i.sequences(17).pack(4, strategy="best_fit", window=4, split=True)),
    ("padded_batch", lambda i: i.sequences().padded_batch(3, padding_values=-1)),
    ("prefetch", lambda i: i.numbers(5).prefetch(2)),
    ("random", lambda i: Dataset.random().take(5)),
    ("range", lambda i: Dataset.range(9, -3, -2)),
    ("range", lambda i: Dataset.counter().batch(3)),
    ("rebatch", lambda i: i.numbers(14).batch(4).rebatch([1, 2, 3])),
    (
        "rejection_resample",
        lambda i: i.numbers(24).rejection_resample(lambda x: x % 3, [0.2, 0.2, 0.6]),
    ),
    ("repeat", lambda i: i.numbers(4).shuffle(3).repeat(3)),
    ("repeat", lambda i: i.numbers(5).repeat().batch(3).take(7)),
    (
        "sample_from_datasets",
        lambda i: Dataset.sample_from_datasets([i.numbers(4), i.numbers(10, 19)], [2, 1]),
    ),
    (
        "sample_from_datasets",
        lambda i: Dataset.sample_from_datasets([i.sequences(4), i.sequences()], size_func=len),
    ),
    ("scan", lambda i: i.numbers(7).scan(1, lambda total, x: (total + x, total * x))),
    ("shard", lambda i: i.numbers(20).shuffle(6).map(lambda x: x + 1).shard(3, 1)),
    ("shard", lambda i: i.numbers(23).batch(2).shard(3, 2)),
    ("shuffle", lambda i: i.numbers(13).shuffle(5)),
    ("shuffle", lambda i: i.numbers(9).shuffle(4, reshuffle_each_iteration=False)),
    ("skip", lambda i: i.numbers(9).skip(3)),
    ("sliding_window", lambda i: i.numbers(14).sliding_window(3, 2, 2)),
    ("sliding_window", lambda i: i.numbers(14).map(str).sliding_window(2, 3).shuffle(3)),
    ("split", lambda i: Dataset.range(20).split([0.4, 0.6])[1].shuffle()),
    ("split", lambda i: Dataset.range(20).split([12, 8], stratify=np.arange(20) % 4)[1]),
    (
        "summarize",
        lambda i: i.numbers(9)._then("summarize").map(lambda *fields: fields[:7]).repeat(2),
    ),
    ("take", lambda i: i.numbers(9).shuffle(9).take(5)),
    ("take_while", lambda i: i.numbers(20).take_while(lambda x: x != 7)),
    ("unbatch", lambda i: i.sequences(5).unbatch()),
    ("unbatch", lambda i: i.numbers(11).batch(3, drop_remainder=True).unbatch()),
    ("unbatch", lambda i: Dataset.from_tensor_slices(np.arange(12).reshape(4, 3)).unbatch()),
    ("unique", lambda i: i.numbers(20).map(lambda x: x * x % 11).unique()),
    ("weighted_shuffle", lambda i: Dataset.range(9).map(abs).shuffle(weights=range(9)).batch(2)),
    ("window", lambda i: i.numbers(9).enumerate().window(3, 2)),
    ("window", lambda i: i.numbers(14).window(2, 3).flat_map(lambda w: w.batch(2))),
    ("with_options", lambda i: i.numbers(5).with_options(hr.Options(memory=1 << 20))),
    ("zip", lambda i: Dataset.zip(i.numbers(7), {"b": Dataset.range(10, 17)}).shuffle(4)),
]:
    case(name)(build)


@case("load")
def saved(inputs):
    path = inputs.folder / "saved"
    if not path.exists():
        stream_of(np.arange(n) for n in range(9)).save(path)
    return Dataset.load(path).shuffle()


@case("list_files")
def listing(inputs):
    inputs.shards("bin", bytes)
    return Dataset.list_files(inputs.folder / "*.bin", shuffle=True)


@case("image_folder")
def image_folder(inputs):
    for name in ["cat/a.jpg", "cat/b.jpg", "dog/a.png"]:
        inputs.file(f"images/{name}", bytes)
    return hr.ImageFolderDataset(inputs.folder / "images")


@case("class_folders")
def class_folders(inputs):
    for name in ["cat/a.npy", "cat/b.npy", "dog/a.npy"]:
        inputs.file(f"arrays/{name}", bytes)
    return hr.FolderDataset(inputs.folder / "arrays", extensions="npy")


@case("coco")
def coco(inputs):
    images = [{"id": n, "file_name": f"{n}.jpg", "height": 4, "width": 5} for n in range(7)]
    shape = {"category_id": 1, "bbox": [0, 0, 3, 3], "segmentation": [[0, 0, 3, 0, 3, 3]]}
    objects = [{"image_id": n % 5, **shape} for n in range(8)]
    text = json.dumps({"images": images, "annotations": objects})
    for image in images:
        inputs.file(image["file_name"], bytes)
    return hr.CocoDataset(inputs.file("coco.json", text.encode), inputs.folder)


@case("group_by_aspect_ratio")
def aspect_ratios(inputs):
    sizes = {"height": np.arange(23) * 7 % 5 + 1, "width": np.arange(23) % 3 + 1}
    rows = Dataset.from_tensor_slices(sizes)
    rows = rows.shuffle(seed=1) if inputs.indexed else stream_of(rows)
    return rows.batch_by_aspect_ratio(2, window=3)


def file_case(name, source, encode, **arguments):
    """Adds a record format: read in order, and shuffled."""

    def in_order(inputs):
        return source(inputs.shards(name, encode), index=inputs.indexed, **arguments)

    case(name)(in_order)
    case(name)(lambda inputs: in_order(inputs).shuffle(4))


def lines(template, header=""):
    return lambda numbers: (header + "".join(template % (n, n) + "\n" for n in numbers)).encode()


def tar(numbers):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for n, key in itertools.product(numbers, ["a", "b"]):
            member = tarfile.TarInfo(f"{n}.{key}")
            member.size = n
            archive.addfile(member, io.BytesIO(key.encode() * n))
    return file.getvalue()


def parquet(numbers):
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = io.BytesIO()
    pq.write_table(pa.table({"n": numbers, "s": map(str, numbers)}), file, row_group_size=4)
    return file.getvalue()


def arrow(numbers):
    import pyarrow as pa

    file, table = io.BytesIO(), pa.table({"n": numbers, "s": map(str, numbers)})
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, 4)
    return file.getvalue()


def array_records(numbers):
    library = pytest.importorskip("array_record.python.array_record_module")
    with tempfile.TemporaryDirectory() as folder:
        writer = library.ArrayRecordWriter(f"{folder}/file", "group_size:2")
        for n in numbers:
            writer.write(b"x" * n)
        writer.close()
        return Path(folder, "file").read_bytes()


def tfrecords(numbers):
    with tempfile.TemporaryDirectory() as folder:
        records.write(Path(folder, "file"), ({"n": [n]} for n in numbers))
        return Path(folder, "file").read_bytes()


file_case("array_record", hr.ArrayRecordDataset, array_records)
file_case("arrow", hr.ArrowDataset, arrow)
file_case("csv", hr.CsvDataset, lines("%d,x%d", "a,b\n"))
file_case("fixed_length_records", hr.FixedLengthRecordDataset, lines("%02d%02d"), record_bytes=5)
file_case("json_lines", hr.JsonLinesDataset, lines('{"a": %d, "b": [%d]}'))
file_case("parquet", hr.ParquetDataset, parquet)
file_case("text_lines", hr.TextLineDataset, lines("line %d %d"))
file_case("tfrecord", hr.TFRecordDataset, tfrecords)
file_case("tokens", hr.TokenDataset, lines("%02d%02d"), length=5, dtype=np.uint8)
file_case("webdataset", hr.WebDataset, tar)


@case("arrow_batches")
def arrow_batches(inputs):
    import pyarrow as pa

    rows = hr.ArrowDataset(inputs.shards("arrow", arrow), index=inputs.indexed)
    return rows._then("arrow_batches", batch_size=3).map(lambda it: pa.table(it)["n"].to_numpy())


@case("text_lines")
def compressed_lines(inputs):
    paths = inputs.shards("gz", lambda numbers: gzip.compress(lines("%d %d")(numbers)))
    return Dataset.from_tensor_slices(list(map(str, paths))).interleave(hr.TextLineDataset, 2)


def _with_draw(*element):
    return element, hr.random.integers(0, 1 << 60)


def build(make, inputs, seed=1, **options):
    """The case, with a random draw for each element, which shows its identity and its epoch."""
    hr.set_seed(seed)
    try:
        dataset = make(inputs).map(_with_draw)
    finally:
        hr.set_seed(None)
    return dataset.with_options(hr.Options(**options))


def epochs(dataset, count=2):
    return [read(dataset) for _ in range(count)]


def check_resuming(make, inputs):
    """From every position of the second epoch, in a pipeline that was built with other seeds."""
    dataset = build(make, inputs)
    _, expected, following = epochs(dataset, 3)
    dataset.set_epoch(1)
    iterator, states = iter(dataset), []
    for _ in range(len(expected) + 1):
        states.append(json.dumps(iterator.state_dict()))
        next(iterator, None)
    for position, state in enumerate(states):
        assert len(state) < 1500
        rebuilt = build(make, inputs, seed=None)
        resumed = iter(rebuilt)
        resumed.load_state_dict(json.loads(state))
        assert resumed.state_dict() == json.loads(state)
        assert read(resumed, MOST - position) == expected[position:], f"from {position}"
        if position in (0, 1, len(expected)):
            assert read(rebuilt) == following, f"the epoch after resuming from {position}"


def check_resuming_held(make, inputs):
    """From every position of passes that were resumed, while a later step holds some elements."""

    def shuffled(inputs):
        dataset = make(inputs)
        # `take_while` makes a stream of it, but is refused after `distribute`.
        with contextlib.suppress(hr.PipelineError):
            dataset = dataset.take_while(lambda *_: True)
        return dataset.take(12).shuffle(4)

    def held(seed):
        return build(shuffled, inputs, seed)

    expected, state = read(held(1)), iter(held(1)).state_dict()
    for position in range(len(expected) + 1):
        resumed = iter(held(None))
        resumed.load_state_dict(state)
        assert read(resumed, 1) == expected[position : position + 1], f"at {position}"
        state = resumed.state_dict()
        assert read(resumed) == expected[position + 1 :], f"from {position}"


def check_execution(make, inputs):
    """Threads, the optimizer and a small memory budget change nothing."""
    expected = epochs(build(make, inputs, threads=1))
    assert len(expected[0]) > 1
    for options in [{"threads": 2}, {"threads": 8}, {"optimize": False}, {"memory": 1 << 20}]:
        assert epochs(build(make, inputs, **options)) == expected, options


def check_early_drop(make, inputs):
    """An abandoned pass leaves nothing that changes a later one or keeps the dataset alive."""
    expected, dataset = read(build(make, inputs)), build(make, inputs)
    for count in (0, 1, 3):
        assert read(dataset, count) == expected[:count]
        dataset.set_epoch(0)
    assert read(dataset) == expected
    alive = weakref.ref(dataset)
    del dataset
    if alive() is not None:
        gc.collect()
    assert alive() is None


def check_pickling(make, inputs):
    dataset = build(make, inputs, seed=None)
    read(dataset)
    copy = pickle.loads(pickle.dumps(dataset))
    assert epochs(copy) == epochs(dataset)
    iterator = iter(dataset)
    next(iterator)
    assert read(pickle.loads(pickle.dumps(iterator))) == read(iterator)


def check_claims(make, inputs):
    """The length, the spec and the elements at positions are those of a pass."""
    dataset = make(inputs)
    length, spec = dataset.cardinality(), dataset.element_spec
    at_positions = None
    if dataset._plan.is_indexed():
        at_positions = [plain(dataset[i]) for i in range(MOST if length < 0 else length)]
    elements = list(itertools.islice(dataset, MOST))
    if length != hr.UNKNOWN_CARDINALITY:
        assert len(elements) == (MOST if length == hr.INFINITE_CARDINALITY else length)
    assert at_positions in (None, list(map(plain, elements)))
    for element in elements:
        assert_fits(element, spec)


def assert_fits(value, spec):
    if isinstance(spec, tuple):
        for pair in zip(value, spec, strict=True):
            assert_fits(*pair)
    elif isinstance(spec, dict):
        assert value.keys() == spec.keys()
        for key in spec:
            assert_fits(value[key], spec[key])
    elif isinstance(spec, hr.DatasetSpec):
        for item in value:
            assert_fits(item, spec.element_spec)
    else:
        assert spec.admits_shape(np.shape(value)), (value, spec)
        if isinstance(spec.dtype, np.dtype):
            assert value.dtype == spec.dtype
        elif spec.dtype is not None:
            assert all(isinstance(item, spec.dtype) for item in np.asarray(value, object).flat)


CHECKS = [
    check_resuming,
    check_resuming_held,
    check_execution,
    check_early_drop,
    check_pickling,
    check_claims,
]
