"""A cache in files is made again when anything that its elements depend on changes."""

import dataclasses
import functools
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import Dataset
from places import DATA


@dataclasses.dataclass
class Sample:
    size: int


class Scaled:
    def __init__(self, function, by):
        functools.update_wrapper(self, function)
        self.by = by

    def __call__(self, x):
        return self.__wrapped__(x) * self.by


def times(x, by=1):
    return x * by


def noisily(x, *, by):
    print(end="")
    return x * by


def with_attribute(by):
    def function(x):
        return x * function.by

    function.by = by
    return function


ONE = Dataset.range(1, 2)
GIVING = {
    "paths": lambda n: Dataset.from_tensor_slices([Path(str(n))]).map(lambda p: int(p.name)),
    "mixed rows": lambda n: Dataset.from_tensor_slices([[n, "cat"]]).map(lambda row: row[0]),
    "objects": lambda n: Dataset.from_tensors({"a": Sample(n)}).map(lambda x: x["a"].size),
    "images": lambda n: Dataset.from_tensors(Image.new("L", (1, 1), n)).map(np.sum),
    "a state": lambda n: ONE.scan(Sample(n), lambda state, _: (state, state.size)),
    "a named partial": lambda n: ONE.map(
        functools.update_wrapper(functools.partial(times, by=n), times)
    ),
    "a decorator": lambda n: ONE.map(Scaled(times, n)),
    "an attribute": lambda n: ONE.map(with_attribute(n)),
}


@pytest.mark.parametrize("name", GIVING)
def test_contents_count(name, tmp_path):
    for n in (1, 2, 1):
        assert list(GIVING[name](n).cache(tmp_path)) == [n]
    assert len(list(tmp_path.iterdir())) == 2


def test_bound_arguments_count_beside_a_key(tmp_path):
    for n in (1, 2):
        assert list(ONE.map(functools.partial(noisily, by=n)).cache(tmp_path, key=1)) == [n]
        by_default = ONE.map(lambda x, *, by=n: noisily(x, by=by))
        assert list(by_default.cache(tmp_path, key=1)) == [n]


def test_an_object_that_cannot_be_read_needs_a_key(tmp_path):
    locks = Dataset.from_tensors(threading.Lock()).map(lambda lock: lock.locked())
    with pytest.raises(hr.PipelineError, match=r"a lock changes.*key="):
        list(locks.cache(tmp_path))
    assert list(locks.cache(tmp_path, key=1)) == [False]


def test_a_vocabulary_counts_even_if_it_was_loaded_before(tmp_path):
    path = tmp_path / "words.txt"
    for words, expected in [("a\nb\n", [0, 1]), ("c\nb\na\n", [2, 1])]:
        path.write_text(words)
        ids = Dataset.from_tensor_slices(["a", "b"]).map(lambda word: hr.text.lookup(word, path))
        assert list(ids) == list(ids.cache(tmp_path / "cache")) == expected


def test_a_file_that_an_element_names_in_bytes_counts(tmp_path):
    path = tmp_path / "a.bin"
    for contents in (b"old", b"newer"):
        path.write_bytes(contents)
        sizes = Dataset.from_tensors(bytes(path)).map(lambda p: Path(p.decode()).stat().st_size)
        assert list(sizes.cache(tmp_path / "cache")) == [len(contents)]


def test_an_index_that_is_built_meanwhile_does_not_count(tmp_path):
    path, made = tmp_path / "a.txt", []
    path.write_text("1\n2\n3\n")

    def mixed(path):
        return hr.TextLineDataset(path).shuffle(seed=1, reshuffle_each_iteration=False)

    for _ in range(2):
        lines = Dataset.from_tensors(str(path)).flat_map(mixed)
        rows = lines.map(lambda line: made.append(line) or int(line))
        assert sorted(rows.cache(tmp_path / "cache", key=1)) == [1, 2, 3]
    assert len(made) == 3


@pytest.mark.parametrize("read", [lambda _: os.getenv("SIDE"), lambda _: os.environ["SIDE"]])
def test_an_environment_variable_counts(read, tmp_path, monkeypatch):
    for side in ("32", "64", "32"):
        monkeypatch.setenv("SIDE", side)
        assert list(ONE.map(read).cache(tmp_path)) == [side]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.framework
def test_a_torch_tensor_counts_by_its_contents(tmp_path):
    torch = pytest.importorskip("torch")

    def scaled(by):
        return ONE.map(lambda x: int(x * by.item()))

    for n in (1, 2, 1):
        assert list(scaled(torch.tensor(n)).cache(tmp_path)) == [n]
    assert len(list(tmp_path.iterdir())) == 2


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_cache_of_format_1_that_may_be_anothers_is_kept_but_not_used(tmp_path):
    folder = shutil.copytree(DATA / "cache-format-1", tmp_path / "cache")
    before = contents_of(folder)
    other = hr.Dataset.from_generator(lambda: iter([7]))
    assert list(other.batch(2).cache(folder, key="v1").unbatch()) == [7]
    assert before.items() < contents_of(folder).items()


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="its name is a hash of bytecode")
def test_a_cache_of_format_1_that_is_surely_this_pipelines_is_used(tmp_path):
    folder = shutil.copytree(DATA / "cache-format-1-pure", tmp_path / "cache")
    before = contents_of(folder)
    squares = Dataset.range(5).map(lambda n: n * n).batch(2).cache(folder)
    assert list(squares.unbatch()) == [0, 1, 4, 9, 16]
    assert contents_of(folder) == before
