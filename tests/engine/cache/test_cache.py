import contextlib
import itertools
import os
import pickle
import pty
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from PIL import Image

import headrace as hr

Dataset = hr.Dataset


class Counter:
    """The identity, which counts its calls."""

    def __init__(self):
        self.calls = []

    def __call__(self, x):
        self.calls.append(None)
        return x

    @property
    def total(self):
        return len(self.calls)


@pytest.fixture(params=["memory", "files"])
def where(request, tmp_path):
    return {} if request.param == "memory" else {"path": tmp_path / "cache", "key": "v1"}


def stream(count):
    return Dataset.from_generator(lambda: iter(range(count)))


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def python(script, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, text=True, **options)


@pytest.mark.parametrize("source", [Dataset.range, stream])
@pytest.mark.parametrize("threads", [None, 3])
def test_each_element_is_made_once(source, threads, where):
    counter = Counter()
    ds = source(50).map(counter, threads).cache(**where).repeat(3)
    assert list(ds) == list(ds) == list(range(50)) * 3
    assert counter.total == 50


def test_it_fills_in_any_order_and_stays_indexed(where):
    counter = Counter()
    cached = Dataset.range(500).map(counter).cache(**where)
    assert (cached[7], cached[7], len(cached), counter.total) == (7, 7, 500, 1)
    assert list(cached.shuffle(2, seed=1)) == list(Dataset.range(500).shuffle(seed=1))
    assert all(a == b for a, b in Dataset.zip(cached, cached))
    assert counter.total == 500


@pytest.mark.parametrize("size", [None, 2])
def test_a_shuffle_after_a_cached_stream_is_global_from_the_first_pass(size, where):
    ds = stream(300).cache(**where).shuffle(size, seed=3)
    filling = list(ds)
    ds.set_epoch(0)
    assert filling == list(ds) == list(Dataset.range(300).shuffle(seed=3))
    assert list(ds) != filling


def test_a_state_resumes_whether_or_not_the_cache_is_complete(where):
    def make():
        return stream(40).cache(**where).shuffle(5, seed=1).batch(4)

    whole = [list(batch) for batch in make()]
    iterator = iter(make())
    next(iterator)
    resumed = iter(stream(40).cache().shuffle(5, seed=1).batch(4))
    resumed.load_state_dict(iterator.state_dict())
    assert [list(batch) for batch in resumed] == whole[1:]


def test_skipping_a_stream_still_fills_the_cache():
    counter = Counter()
    ds = stream(20).map(counter).cache().skip(15)
    assert list(ds) == list(ds) == [15, 16, 17, 18, 19]
    assert counter.total == 20


def test_a_shuffle_ahead_of_a_cache_still_reshuffles(where):
    counter = Counter()
    ds = Dataset.range(30).shuffle(30, seed=1).map(counter).cache(**where).repeat(3)
    assert list(ds) == list(Dataset.range(30).shuffle(30, seed=1).repeat(3))
    assert counter.total == 30


@pytest.mark.parametrize("source", [Dataset.range, stream])
def test_it_reshuffles_through_filter_and_batch(source, where):
    counter = Counter()
    odd = source(40).shuffle(40).map(counter).filter(lambda x: x % 2)
    ds = odd.batch(5).map(lambda x: -x).cache(**where)
    first, second = ({frozenset(batch) for batch in ds} for _ in range(2))
    assert first != second
    assert frozenset.union(*first) == frozenset.union(*second) == set(range(-39, 0, 2))
    assert counter.total == 40


def test_shuffled_branches_stay_paired(where):
    shuffled = Dataset.range(30).shuffle()
    ds = Dataset.zip(shuffled.map(lambda x: x + 100), shuffled.map(lambda x: -x)).cache(**where)
    first, second = list(ds), list(ds)
    assert first != second
    assert sorted(first) == sorted(second) == [(n + 100, -n) for n in range(30)]


def test_freeze_keeps_one_order_even_if_filled_over_several_passes(where):
    ds = Dataset.range(5000).shuffle().cache(freeze=True, **where)
    start = list(ds.take(10))
    whole = list(ds)
    assert whole[:10] == start
    assert whole == list(ds) != sorted(whole) == list(range(5000))


@pytest.mark.parametrize("source", [Dataset.range, stream])
@pytest.mark.parametrize(
    "draw", [lambda x: x + hr.random.uniform(), lambda x: x + np.random.rand()]
)
def test_a_random_step_ahead_of_a_cache_must_be_moved_or_frozen(source, draw, where):
    with pytest.raises(hr.PipelineError, match=r"after the cache.*freeze=True"):
        list(source(8).map(draw).cache(**where).repeat(3))
    frozen = list(source(8).map(draw).cache(freeze=True, **where).repeat(2))
    assert frozen[:8] == frozen[8:]
    assert len(set(source(8).cache(**where).map(draw).repeat(2))) == 16


def test_the_draws_of_other_libraries_are_not_frozen_either():
    frame = pd.DataFrame({"sample": range(9), "x": range(9)})
    drawing = [
        lambda i: frame.sample(frac=1)["x"].iloc[i],
        lambda i: pd.Series(range(9)).sample(1).item() + i,
        lambda i: scipy.stats.norm.rvs(loc=i),
    ]
    for draw in drawing:
        with pytest.raises(hr.PipelineError, match=r"uses (pandas's sample|np.random)"):
            list(Dataset.range(9).map(draw).cache())

    class Rows:
        def sample(self, i):
            return frame["x"].iloc[i]

    rows = Rows()
    for steady in [
        lambda i: rows.sample(i),
        lambda i: frame.sample(frac=1, random_state=0)["x"].iloc[i],
        lambda i: frame["sample"].iloc[i],
    ]:
        assert sorted(Dataset.range(9).map(steady).cache()) == list(range(9))


@pytest.mark.parametrize("source", [Dataset.range, stream])
def test_draws_after_a_cache_are_those_without_it(source, where):
    def noisy(ds):
        return ds.map(lambda x: hr.random.uniform(), seed=5)

    base = source(40).skip(3)
    plain, cached = noisy(base), noisy(base.cache(**where))
    for _ in range(2):
        assert list(plain) == list(cached)


@pytest.mark.parametrize("source", [Dataset.range, stream])
def test_a_failed_element_is_not_kept(source, where):
    failures = iter([True])

    def flaky(x):
        if x == 3 and next(failures, False):
            raise OSError("once")
        return x

    ds = source(6).map(flaky).cache(**where)
    iterator = iter(ds)
    assert [next(iterator) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(OSError, match="once"):
        next(iterator)
    assert list(iterator) == [4, 5]
    assert list(ds) == list(range(6))


def test_nothing_that_is_handed_out_can_change_the_cache(where):
    rows = np.random.default_rng(0).random((4, 3000))
    cached = Dataset.from_tensor_slices(rows).cache(**where)

    def spoil(x):
        x[...] = 0
        return x

    for ds in (cached, cached.batch(2), cached.map(spoil), cached):
        for array in ds:
            array[...] = 0
    assert np.array_equal(list(cached), rows)


def test_objects_are_copied_out_of_memory_and_refused_by_files(tmp_path):
    sets = Dataset.range(3).map(lambda x: {int(x)})
    cached = sets.cache()
    for _ in range(2):
        for element in cached:
            element.clear()
    assert list(cached) == [{0}, {1}, {2}]
    with pytest.raises(hr.WrongTypeError, match="a set cannot be stored"):
        list(sets.cache(tmp_path, key=1))


def test_pillow_images_stay_images(tmp_path):
    images = Dataset.range(2).map(lambda x: Image.new("RGB", (3, 2), (int(x), 0, 0)))
    in_memory, in_files = images.cache(), images.cache(tmp_path, key=1)
    for _ in range(2):
        assert [image.size for image in in_memory] == [(3, 2)] * 2
        assert [(x.size, x.getpixel((0, 0))[0]) for x in in_files] == [((3, 2), 0), ((3, 2), 1)]


def test_a_cache_that_will_not_fit_says_so_early():
    counter = Counter()
    ds = Dataset.range(10**7).map(counter).map(lambda x: bytes(1_000_000)).cache()
    with pytest.raises(hr.OutOfMemoryError, match=r"10000000 elements needs .*TiB.*cache\(path\)"):
        list(ds)
    assert counter.total < 500
    endless = Dataset.from_generator(lambda: itertools.repeat(bytes(100_000))).cache()
    with pytest.raises(hr.OutOfMemoryError, match=r"cache\(path\)"):
        list(endless.with_options(hr.Options(memory=5_000_000)))


def test_endless_and_empty_inputs(where):
    counter = Counter()
    assert list(Dataset.range(3).map(counter).repeat().cache(**where).take(7)) == [0, 1, 2] * 2 + [
        0
    ]
    assert counter.total == 3
    with pytest.raises(hr.PipelineError, match="endless"):
        Dataset.counter().cache(**where)
    for source in (Dataset.range(0), stream(0)):
        assert list(source.cache(**where).shuffle(3)) == list(source.cache(**where)) == []


def test_a_pickled_copy_uses_the_same_files(tmp_path):
    log = tmp_path / "log"
    ds = Dataset.range(5).map(lambda x: (log.touch(), x)[1]).cache(tmp_path / "cache", key=1)
    assert list(ds) == list(range(5))
    log.unlink()
    assert list(pickle.loads(pickle.dumps(ds))) == list(range(5))
    assert not log.exists()


def test_a_changed_array_function_or_constant_is_never_served_stale(tmp_path):
    def total(array, function):
        return sum(Dataset.from_tensor_slices(array).map(function).cache(tmp_path))

    scale, array = 2, np.arange(1000)
    assert total(array, lambda x: x * scale) == total(array, lambda x: x * scale) == 999_000
    assert len(os.listdir(tmp_path)) == 1
    assert total(array, lambda x: x + scale) == 501_500
    array[501] += 1
    assert total(array, lambda x: x * scale) == 999_002
    ds = Dataset.range(4).map(lambda x: x * scale).cache(tmp_path)
    assert sum(ds) == 12
    scale = 3
    assert sum(ds) == 18


@pytest.mark.parametrize("processes", [None, 1])
@pytest.mark.parametrize("read", [hr.io.read_file, lambda path: Path(path).read_bytes()])
def test_a_file_that_a_function_reads_counts(read, processes, tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]
    for path in paths:
        with open(path, "wb") as file:
            file.write(b"old")

    def make():
        contents = Dataset.from_tensor_slices(paths).map(
            lambda path: read(os.path.normpath(path)), processes=processes
        )
        return contents.cache(tmp_path / "cache")

    ds = make()
    assert list(ds) == [b"old", b"old"]
    (tmp_path / "b").write_bytes(b"newer")
    assert list(make()) == list(ds) == [b"old", b"newer"]
    assert len(os.listdir(tmp_path / "cache")) == 1


def test_changed_record_files_are_read_again(tmp_path):
    for text in ("a\nb\n", "c\nd\ne\n"):
        (tmp_path / "lines").write_text(text)
        for _ in range(2):
            plain = hr.TextLineDataset(tmp_path / "lines")
            assert list(plain.cache(tmp_path / "cache")) == list(plain)
            assert list(plain.cache().shuffle(seed=1)) == list(plain.shuffle(seed=1))


def test_it_asks_for_a_key_where_it_cannot_tell(tmp_path):
    with pytest.raises(hr.PipelineError, match=r"from_generator.*key="):
        list(stream(3).cache(tmp_path))
    assert list(stream(3).cache(tmp_path, key="a")) == [0, 1, 2]
    assert list(stream(4).cache(tmp_path, key="b")) == [0, 1, 2, 3]


@pytest.mark.parametrize("source", [Dataset.range, stream])
def test_a_pass_that_stops_early_is_not_taken_for_a_whole_one(source, tmp_path):
    for x in source(100_000).cache(tmp_path, key=1):
        if x == 10:
            break
    assert list(source(100_000).cache(tmp_path, key=1).take(5)) == [0, 1, 2, 3, 4]
    batches = source(100_000).cache(tmp_path, key=1).batch(10_000)
    assert np.array_equal(np.concatenate(list(batches)), np.arange(100_000))


def test_passes_that_leave_elements_out_share_what_they_made(tmp_path):
    def calls(then):
        log = tmp_path / "log"
        log.write_text("")

        def note(x):
            with log.open("a") as file:
                file.write(".")
            return x

        list(then(Dataset.range(103).map(note).cache(tmp_path / "cache", key=1)))
        return len(log.read_text())

    assert calls(lambda ds: ds.take(50)) == 50
    assert calls(lambda ds: ds.batch(10, drop_remainder=True)) == 50
    assert calls(lambda ds: ds) == 3
    assert calls(lambda ds: ds) == 0


def test_processes_can_build_one_cache_at_once(tmp_path):
    script = """
        import sys, headrace as hr
        ds = hr.Dataset.range(20_000).cache(sys.argv[1]).shuffle()
        assert sorted(ds) == sorted(ds) == list(range(20_000))
    """
    assert [child.wait() for child in [python(script, tmp_path) for _ in range(3)]] == [0] * 3
    assert len(os.listdir(tmp_path)) == 1


def test_a_forked_child_leaves_the_parents_unfinished_file_alone(tmp_path):
    script = """
        import os, sys, headrace as hr
        ds = hr.Dataset.range(3000).cache(sys.argv[1])
        ds[5]
        if os.fork() == 0:
            os._exit(sorted(ds.shuffle()) != list(range(3000)))
        assert os.wait()[1] == 0 and list(ds) == list(range(3000))
    """
    assert python(script, tmp_path).wait() == 0


@pytest.mark.parametrize("offset", [40, -30])
def test_a_damaged_file_is_an_error_once(offset, tmp_path):
    assert sum(Dataset.range(100).cache(tmp_path)) == 4950
    (file,) = tmp_path.iterdir()
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)
    ds = Dataset.range(100).cache(tmp_path)
    with pytest.raises(hr.DataError, match=rf"{file.name}.*damaged.*removed"):
        list(ds)
    assert sum(ds) == 4950


def test_a_path_that_cannot_be_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(hr.StorageError, match="a file is in the way"):
        list(Dataset.range(3).cache(tmp_path / "file"))
    with pytest.raises(hr.PipelineError, match="local or mounted"):
        Dataset.range(3).cache("gs://bucket/cache")


@pytest.mark.parametrize("channels_first", [False, True])
def test_float_images_made_from_bytes_take_a_byte_a_value(channels_first, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (100, 32, 32, 3), np.uint8)
    images = (pixels / np.float32(255) - np.float32([0.4, 0.5, 0.6])) / np.float32([0.2, 0.3, 0.25])
    images = images.transpose(0, 3, 1, 2) if channels_first else images
    for _ in range(2):
        (batch,) = Dataset.from_tensor_slices(images).cache(tmp_path).batch(100)
        assert batch.tobytes() == images.tobytes()
    assert size_of(tmp_path) < pixels.nbytes * 1.05


def test_a_terminal_shows_a_progress_bar():
    script = """
        import time, headrace as hr
        list(hr.Dataset.range(40).map(lambda x: time.sleep(0.025)).cache())
    """
    ours, theirs = pty.openpty()
    child = python(script, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while part := os.read(ours, 4096):
            shown += part
    os.close(ours)
    assert child.wait() == 0
    assert re.search(rb"Caching .* \d+/40", shown)


@pytest.mark.parametrize(
    "inner",
    [
        lambda x: Dataset.range(5).shuffle(),
        lambda x: Dataset.range(5).map(lambda n: hr.random.uniform()),
    ],
)
def test_randomness_within_a_nested_dataset_counts(inner):
    with pytest.raises(hr.PipelineError, match=r"flat_map.*freeze=True"):
        list(Dataset.range(3).flat_map(inner).cache())


def test_a_key_stands_for_a_tally_but_not_for_code_or_constants(tmp_path, caplog):
    calls, scale = 0, 2

    def work(x):
        nonlocal calls
        calls += 1
        return x * scale

    def total(function, **key):
        return sum(Dataset.range(4).map(function).cache(tmp_path, **key))

    assert (total(work), os.listdir(tmp_path)) == (12, [])
    assert "pass key=" in caplog.text
    assert (total(work, key=1), total(work, key=1), calls) == (12, 12, 8)
    scale = 3
    assert total(work, key=1) == 18
    assert total(lambda x: work(x) + 1, key=1) == 22


def test_a_file_that_a_library_opens_by_itself_is_watched_too(tmp_path):
    import pyarrow as pa

    def read(path):
        return pa.memory_map(path).read()

    source = tmp_path / "a.bin"
    for contents in (b"old", b"newer"):
        source.write_bytes(contents)
        paths = hr.Dataset.from_tensor_slices([str(source)])
        assert list(paths.map(read).cache(tmp_path / "cache")) == [contents]
