import collections
import os
import random
import shutil
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from places import DATA

Dataset = hr.Dataset
Pair = collections.namedtuple("Pair", "left right")
STORED = DATA / "saved-format-1"
KILLS = int(os.environ.get("HEADRACE_KILLS", "5"))
DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, text=True, stdout=subprocess.PIPE)


def exactly(value):
    """A form of an element that compares equal only if every type, shape and bit is."""
    if isinstance(value, dict):
        return [(key, exactly(item)) for key, item in value.items()]
    if isinstance(value, tuple):
        return type(value).__name__, [exactly(item) for item in value]
    if isinstance(value, (np.ndarray, np.generic)):
        items = value.tolist() if value.dtype == object else value.tobytes()
        return value.dtype.name, value.shape, items
    return value


def one_of_each_kind(n):
    return {
        "scalars": tuple(np.dtype(dtype).type(n) for dtype in DTYPES),
        "text": Pair("é猫" * n, b"\x00\xff\x00" * n),
        "words": np.array([["a", ""], ["b", "c"]], dtype=object),
        "nothing": (None, (), np.zeros((0, 3), np.float32)),
        "plain": np.arange(5.0) / (n + 1),
        "tokens": np.arange(20) * 500 - 100,
        "image": (np.arange(300).reshape(10, 10, 3) % (7 + n) / 8).astype(np.float32),
    }


def test_the_stored_sample_of_format_1_still_loads():
    loaded = Dataset.load(STORED)
    assert [exactly(x) for x in loaded] == [exactly(one_of_each_kind(n)) for n in range(3)]
    assert loaded.element_spec["plain"] == hr.TensorSpec((None,), np.float64)


def of_new_kinds(n):
    return {
        "list": [n, n + 1],
        "parts": [np.int8(n), "a"],
        "flag": n > 0,
        "image": Image.new("P", (2, 1), n),
    }


def test_the_stored_samples_of_format_2_still_load(tmp_path):
    def types_and_values(row):
        return repr(row | {"image": (row["image"].mode, row["image"].tobytes())})

    expected = Dataset.from_source([of_new_kinds(n) for n in range(2)]).map(types_and_values)
    assert list(Dataset.load(DATA / "saved-format-2").map(types_and_values)) == list(expected)
    folder = shutil.copytree(DATA / "cache-format-2", tmp_path / "cache")
    assert list(Dataset.range(5).cache(folder)) == list(range(5))
    assert os.listdir(folder) == os.listdir(DATA / "cache-format-2")


def random_array(rng):
    dtype = np.dtype(rng.choice(DTYPES))
    shape = [(), (0,), (17,), (300,), (20, 20, 3), (2, 4, 12, 12), (150, 2), (3, 500, 1)][
        rng.integers(8)
    ]
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    values = np.frombuffer(rng.bytes(8 * rng.choice([1, 5, 256, 257, 2000])), dtype)
    if dtype.kind != "f" and rng.random() < 0.6:
        spread = rng.choice([1, 255, 256, 65535, 65536, 2**32 - 1, 2**32])
        values = values[:1] + rng.integers(0, spread, 50, endpoint=True).astype(dtype)
    return rng.choice(values[: rng.choice([256, 257, 10_000])], shape)


def test_any_array_comes_back_bit_for_bit(tmp_path):
    rng = np.random.default_rng(0)
    elements = [(random_array(rng), random_array(rng)) for _ in range(600)]
    ds = Dataset.from_generator(lambda: elements)
    ds.save(tmp_path)
    expected, cached = [exactly(x) for x in ds], ds.cache()
    for copy in (Dataset.load(tmp_path), cached, cached):
        assert [exactly(x) for x in copy] == expected


def test_a_saved_stream_loads_indexed_and_with_its_spec(tmp_path):
    ds = Dataset.from_generator(lambda: ({"n": n, "s": str(n)} for n in range(500)))
    ds.save(tmp_path / "new" / "folder")
    loaded = Dataset.load(tmp_path / "new" / "folder")
    assert (len(loaded), loaded[-1]) == (500, {"n": 499, "s": "499"})
    assert loaded.element_spec == ds.element_spec
    assert [x["n"] for x in loaded.shuffle(2, seed=1)] == list(Dataset.range(500).shuffle(seed=1))


def test_an_empty_dataset_keeps_its_spec(tmp_path):
    Dataset.range(0).batch(2).save(tmp_path)
    assert list(Dataset.load(tmp_path)) == []
    assert Dataset.load(tmp_path).element_spec == hr.TensorSpec((None,), np.int64)


def test_a_dataset_can_be_saved_over_its_own_source(tmp_path):
    Dataset.range(5).save(tmp_path)
    old = Dataset.load(tmp_path)
    state = iter(old).state_dict()
    old.map(lambda x: x * 2).save(tmp_path)
    assert (list(old), list(Dataset.load(tmp_path))) == ([0, 1, 2, 3, 4], [0, 2, 4, 6, 8])
    with pytest.raises(hr.StateError):
        iter(Dataset.load(tmp_path)).load_state_dict(state)


def test_a_save_that_fails_changes_nothing(tmp_path):
    Dataset.range(2).save(tmp_path)
    with pytest.raises(ZeroDivisionError):
        Dataset.range(9).map(lambda x: 1 // (int(x) - 5)).save(tmp_path)
    with pytest.raises(hr.WrongTypeError, match="object cannot be stored"):
        Dataset.from_tensors(object()).save(tmp_path)
    with pytest.raises(hr.PipelineError, match="endless"):
        Dataset.range(2).repeat().save(tmp_path)
    assert list(Dataset.load(tmp_path)) == [0, 1]


def test_what_is_not_a_saved_dataset_is_named(tmp_path):
    with pytest.raises(hr.NotFoundError, match="no dataset is saved here"):
        Dataset.load(tmp_path)
    (tmp_path / "dataset_spec.pb").touch()
    with pytest.raises(hr.DataError, match=r"saved by tf\.data"):
        Dataset.load(tmp_path)
    data = (STORED / "dataset.headrace").read_bytes()
    (tmp_path / "dataset.headrace").write_bytes(data[:8] + b"\x03" + data[9:])
    with pytest.raises(hr.DataError, match=r"format 3.*Upgrade"):
        Dataset.load(tmp_path)


def test_no_flipped_bit_or_cut_gives_wrong_data(tmp_path):
    Dataset.from_tensor_slices({"n": [1, 2], "s": ["a", "b"]}).save(tmp_path)
    file, expected = tmp_path / "dataset.headrace", list(Dataset.load(tmp_path))
    data = file.read_bytes()
    flips = [data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :] for i in range(len(data))]
    unnoticed = 0
    for broken in flips + [data[:i] for i in range(len(data))]:
        file.write_bytes(broken)
        try:
            assert list(Dataset.load(tmp_path)) == expected
            unnoticed += 1
        except hr.DataError as error:
            assert error.file == str(file)
    assert unnoticed < 16, "only the padding between blocks has no checksum"


def test_a_file_that_shrinks_while_it_is_open_is_an_error(tmp_path):
    Dataset.range(1000).save(tmp_path)
    iterator = iter(Dataset.load(tmp_path))
    os.truncate(tmp_path / "dataset.headrace", 5000)
    received = []
    with pytest.raises(hr.DataError, match=r"at byte \d+.*shrunk"):
        for x in iterator:
            received.append(x)
    assert received == list(range(len(received)))
    assert len(received) > 100


@pytest.mark.parametrize("write", ["ds.save(sys.argv[1])", "list(ds.cache(sys.argv[1]))"])
def test_a_full_disk_is_a_clear_error_and_leaves_nothing(write, tmp_path):
    script = f"""
        import resource, sys, headrace as hr
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        ds = hr.Dataset.range(100_000)
        try:
            {write}
        except hr.StorageError as error:
            print(error)
    """
    message = python(script, tmp_path).communicate()[0]
    assert "no room on the disk" in message
    assert str(tmp_path) in message
    assert os.listdir(tmp_path) == []


def test_ctrl_c_stops_a_save_and_publishes_nothing(tmp_path):
    script = """
        import sys, time, headrace as hr
        def slow(x):
            if x == 2:
                print(flush=True)
            time.sleep(0.01)
            return x
        try:
            hr.Dataset.range(50).map(slow).save(sys.argv[1])
        except KeyboardInterrupt:
            time.sleep(1)
    """
    child = python(script, tmp_path)
    child.stdout.readline()
    child.send_signal(signal.SIGINT)
    child.communicate()
    assert (child.returncode, os.listdir(tmp_path)) == (0, [])


@pytest.mark.parametrize("kind", ["cache", "save"])
def test_a_writer_killed_at_any_moment_leaves_all_or_nothing(kind, tmp_path):
    """The child writes one version after another, so kills land in every phase."""
    script = """
        import itertools, sys, headrace as hr
        kind, folder = sys.argv[1:]
        for version in itertools.count():
            ds = hr.Dataset.range(version, version + 3000).batch(100)
            print(version, flush=True)
            ds.save(folder) if kind == "save" else list(ds.cache(folder))
    """
    rng = random.Random(0)
    for attempt in range(KILLS):
        folder = tmp_path / str(attempt)
        Dataset.range(-1, 2999).batch(100).save(folder)
        child = python(script, kind, folder)
        first = child.stdout.readline()
        time.sleep(rng.random() * 0.03)
        child.kill()
        last = int((first + child.stdout.read()).split()[-1])
        child.communicate()
        if kind == "save":
            found = np.concatenate(list(Dataset.load(folder)))
            assert found[0] in (last - 1, last)
            assert np.array_equal(found, found[0] + np.arange(3000))
            Dataset.range(1).save(folder)
        else:
            for version in range(max(last - 1, 0), last + 1):
                ds = Dataset.range(version, version + 3000).batch(100).cache(folder)
                assert np.array_equal(np.concatenate(list(ds)), version + np.arange(3000))
        assert all(name.endswith(".headrace") for name in os.listdir(folder))
