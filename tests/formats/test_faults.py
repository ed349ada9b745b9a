"""Killed writers, full disks, files that change under a reader, and servers that stall.

`HEADRACE_KILLS` sets how many times each writer is killed.
"""

# ruff: noqa: F811

import os
import random
import shutil
import socket
import subprocess
import sys
import textwrap
import time

import pytest

import headrace as hr
from places import DATA
from readers import READERS, WIDTH, write_lines, write_tfrecord
from servers import point_at, web  # noqa: F401

KILLS = int(os.environ.get("HEADRACE_KILLS", "5"))
TEXTS = ["x" + random.Random(n).randbytes(WIDTH // 2).hex()[1:] for n in range(2048)]
each_reader = pytest.mark.parametrize("reader", READERS.values(), ids=READERS)


def python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen(command, text=True, stdout=subprocess.PIPE)


def last_words(child, seconds):
    """Kills a child this long after its first line, and gives the last number that it printed."""
    first = child.stdout.readline()
    time.sleep(seconds)
    child.kill()
    with child:
        return int((first + child.stdout.read()).split()[-1])


def visible(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("."))


def test_an_index_killed_at_any_moment_is_whole_or_absent(tmp_path):
    script = """
        import itertools, sys, headrace as hr
        for version in itertools.count():
            print(version, flush=True)
            len(hr.TextLineDataset(sys.argv[1], index=f"{sys.argv[2]}/{version}"))
    """
    rng, lines = random.Random(0), tmp_path / "lines"
    write_lines(lines, range(500))
    assert len(hr.TextLineDataset(lines, index=tmp_path / "whole")) == 500
    (whole,) = (tmp_path / "whole").iterdir()
    for attempt in range(KILLS):
        last = last_words(python(script, lines, tmp_path / str(attempt)), rng.random() * 0.02)
        for index in (tmp_path / str(attempt)).glob("*/[!.]*"):
            assert (index.name, index.read_bytes()) == (whole.name, whole.read_bytes())
        again = hr.TextLineDataset(lines, index=(folder := tmp_path / str(attempt) / str(last)))
        assert (len(again), again[-1], visible(folder)) == (500, b"499", [whole.name])


def records_after_finishing(pattern):
    try:
        return sorted(hr.TFRecordDataset(pattern))
    except hr.DataError as error:
        assert "shards are unfinished" in str(error)
        hr.io.finish_shards(error.file)
    return sorted(hr.TFRecordDataset(pattern))


@pytest.mark.parametrize("place", ["a new folder", "the same folder"])
def test_shards_killed_at_any_moment_are_never_lost_or_read_in_part(tmp_path, place):
    script = """
        import itertools, sys, headrace as hr
        for version in itertools.count():
            print(version, flush=True)
            with hr.io.TFRecordWriter(sys.argv[1].format(version), num_shards=16) as writer:
                for number in range(64):
                    writer.write(f"{version} {number}")
    """
    rng = random.Random(0)
    for attempt in range(KILLS):
        path = f"{tmp_path}/{attempt}/{'{}' if place == 'a new folder' else ''}/train"
        last = last_words(python(script, path), rng.random() * 0.1)
        try:
            found = records_after_finishing(path.format(last) + "*")
        except hr.NotFoundError:
            assert last == 0 or place == "a new folder"
        else:
            version = int(found[0].split()[0])
            assert version in (last - 1, last)
            assert found == sorted(b"%d %d" % (version, number) for number in range(64))


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_shards_of_which_one_cannot_be_put_in_place_are_refused(tmp_path, compression):
    path = tmp_path / "train"
    writer = hr.io.TFRecordWriter(path, compression, num_shards=3)
    for number in range(9):
        writer.write(str(number))
    os.mkdir(writer.paths[2])
    with pytest.raises(hr.StorageError, match="train-00002-of-00003"):
        writer.close()
    with pytest.raises(hr.DataError, match="shards are unfinished"):
        list(hr.TFRecordDataset(f"{path}*", compression or None))
    with pytest.raises(hr.StorageError, match="train-00002-of-00003"):
        hr.io.finish_shards(writer.paths[0])
    os.rmdir(writer.paths[2])
    assert records_after_finishing(f"{path}*") == [b"%d" % number for number in range(9)]
    assert sorted(map(str, tmp_path.iterdir())) == writer.paths
    with pytest.raises(hr.DataError, match="no first shard of an unfinished set"):
        hr.io.finish_shards(writer.paths[0])


def test_stored_unfinished_shards_can_be_finished(tmp_path):
    shutil.copytree(DATA / "unfinished-format-1", tmp_path / "a")
    assert records_after_finishing(tmp_path / "a/train*") == [b"0", b"1", b"2"]


@pytest.mark.parametrize("drafts", ["", "drafts, format 1:\n../other\n.headrace-b.tmp\n"])
def test_finishing_shards_moves_only_drafts(tmp_path, drafts):
    (tmp_path / "other").write_text("precious")
    (first := tmp_path / "out/a-00000-of-00002").parent.mkdir()
    first.write_text(f"headrace has not finished writing these shards\n{drafts}")
    with pytest.raises(hr.DataError, match=r"not the name of a draft|Write them again"):
        hr.io.finish_shards(first)
    assert (tmp_path / "other").read_text() == "precious"


WRITERS = {
    "one file": "write()",
    "shards": "write(num_shards=2)",
    "gzip": "write(compression_type='GZIP')",
    "zlib": "write(compression_type='ZLIB')",
    "zstd": "write(compression_type='ZSTD')",
    "index": "len(hr.TextLineDataset(lines, index=folder))",
    "convert": "sys.stderr = sys.stdout; os.dup2(1, 2); "
    "main(['convert', lines, '-o', folder + '/a', '--overwrite'])",
}
FULL_DISK = """
import os, resource, sys, headrace as hr
from headrace.__main__ import main
folder, lines, size = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
def write(**options):
    with hr.io.TFRecordWriter(folder + "/a", **options) as writer:
        for _ in range(int(size) // 1000):
            writer.write(os.urandom(1000))
try:
    {}
except hr.StorageError as error:
    print(error)
"""


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_is_a_clear_error_and_leaves_the_older_file(tmp_path, writer):
    """The smaller size fills the disk only as the writer closes."""
    write_lines(lines := tmp_path / "lines.txt", ["some words"] * 20_000)
    write_tfrecord((folder := tmp_path / "out") / "a", ["older"])
    for size in [110_000, 2_000_000]:
        message = python(FULL_DISK.format(WRITERS[writer]), folder, lines, size).communicate()[0]
        assert "no room on the disk" in message
        assert str(folder) in message
        assert os.listdir(folder) == ["a"]
        assert list(hr.TFRecordDataset(folder / "a")) == [b"older"]


def test_an_index_with_no_room_in_the_cache_is_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    write_lines(lines := tmp_path / "lines", range(20_000))
    script = FULL_DISK.format("print(hr.TextLineDataset(lines)[-1])")
    assert python(script, tmp_path, lines, 0).communicate()[0] == "b'19999'\n"
    assert os.listdir(tmp_path / "cache/indexes") == []


def halve(path):
    """At the end of a record, for the formats in which a cut there leaves a sound file."""
    data = path.read_bytes()
    is_text = data.endswith(b"\n")
    os.truncate(path, data.index(b"\n", len(data) // 2) + 1 if is_text else len(data) // 2)


def overwrite(path):
    path.write_bytes(path.read_bytes().replace(b"x", b"y"))


CHANGES = {
    "halved": halve,
    "emptied": lambda path: os.truncate(path, 0),
    "removed": os.remove,
    "overwritten": overwrite,
}


@each_reader
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("way", ["in order", "shuffled", "mixed"])
def test_a_file_that_changes_during_a_pass_is_read_whole_or_is_an_error(
    tmp_path, reader, change, way
):
    """The budget keeps read-ahead short. A file that is open outlives its name."""
    reader.write(tmp_path / "whole", TEXTS)
    contents, paths = (tmp_path / "whole").read_bytes(), [tmp_path / "0", tmp_path / "1"]
    for victim in paths[: 1 if change == "overwritten" else 2]:
        for path in paths:
            path.write_bytes(contents)
        ds = reader.open(paths, index=False if way == "mixed" else None)
        ds = ds if way == "in order" else ds.shuffle(8, seed=0)
        budget = None if reader.name == "ParquetDataset" else 1 << 20
        elements, found = iter(ds.with_options(hr.Options(memory=budget))), []
        try:
            found.append(reader.text(next(elements)))
            # A file's time of change may lag by a tick of the kernel's clock.
            time.sleep(0.02)
            CHANGES[change](victim)
            found.extend(map(reader.text, elements))
        except hr.StorageError as error:
            assert error.file == str(victim)
            assert set(found) <= set(TEXTS)
        else:
            assert sorted(found) == sorted(TEXTS * 2)


def test_a_file_may_shrink_between_passes(tmp_path):
    write_lines(tmp_path / "a", "abc")
    ds = hr.TextLineDataset(tmp_path / "a", index=False)
    assert list(ds) == [b"a", b"b", b"c"]
    write_lines(tmp_path / "a", "d")
    assert list(ds) == [b"d"]


@pytest.fixture
def served(web, tmp_path, reader, scheme):
    reader.write(tmp_path / "a", TEXTS[:100])
    web.files["/b/a"] = (tmp_path / "a").read_bytes()
    return f"{web.url}/b/a" if scheme == "http" else "s3://b/a"


@each_reader
@pytest.mark.parametrize("stall", ["silence", "headers"])
@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_server_that_stays_stalled_is_an_error(web, served, monkeypatch, reader, stall):
    ds, found = reader.open(served), []
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.1")
    web.faults, web.lasting_fault = ["stall"], stall
    with pytest.raises(hr.StorageError, match=served):
        found.extend(map(reader.text, ds))
    assert found == TEXTS[: len(found)]


@pytest.mark.parametrize("reader", [READERS["csv"], READERS["parquet"]], ids=["csv", "parquet"])
@pytest.mark.parametrize("stall", ["silence", "stall"])
@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_one_stall_is_ridden_out(web, served, monkeypatch, reader, stall):
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "2")
    web.faults = [stall]
    assert [reader.text(row) for row in reader.open(served)] == TEXTS[:100]
    assert not web.faults


@pytest.mark.parametrize("scheme", ["http", "s3", "gs"])
def test_a_server_that_never_answers_is_an_error(tmp_path, monkeypatch, scheme):
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "0.02")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        point_at(monkeypatch, tmp_path, url := f"http://127.0.0.1:{listener.getsockname()[1]}")
        folder = f"{url}/b" if scheme == "http" else f"{scheme}://b"
        for attempt in [
            lambda: hr.io.read_file(f"{folder}/a"),
            lambda: hr.TFRecordDataset(f"{folder}/a"),
            lambda: hr.Dataset.list_files(f"{folder}/*"),
            lambda: write_tfrecord(f"{folder}/a", ["record"]),
        ]:
            with pytest.raises(hr.StorageError, match=folder):
                attempt()
