"""TFRecord files: reading, writing, damage and the index."""

import gzip
import os
import pickle
import random
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from crc32c import crc32c

import headrace as hr
from places import DATA

STORED = DATA


def masked(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return struct.pack("<Q", length) + masked(struct.pack("<Q", length))


def framed(records):
    return b"".join(header(len(record)) + record + masked(record) for record in records)


def shards(folder, *lists):
    for number, records in enumerate(lists):
        (folder / f"{number}.tfrecord").write_bytes(framed(records))
    return folder / "*.tfrecord"


def numbered(prefix, count, size=0):
    return [f"{prefix}{i}".encode().ljust(size, b".") for i in range(count)]


def outcomes(dataset):
    """Each element, or the error that took its place."""
    found, iterator = [], iter(dataset)
    while len(found) < 10_000:
        try:
            found.append(next(iterator))
        except StopIteration:
            return found
        except hr.Error as error:
            found.append(error)
    raise AssertionError(found[-1])


@pytest.mark.parametrize("seed", range(4))
def test_every_way_of_reading_gives_the_same_records(tmp_path, seed):
    rng = random.Random(seed)
    sizes = [0, 1, 50, 700, 5000, 16_368, 16_384, 70_000, 300_000]
    lists = [[rng.randbytes(rng.choice(sizes)) for _ in range(rng.randrange(40))] for _ in range(4)]
    records = [record for one in lists for record in one]
    indexed = hr.TFRecordDataset(shards(tmp_path, *lists))
    streamed = hr.TFRecordDataset(tmp_path / "*.tfrecord", index=False)
    assert list(indexed) == list(streamed) == records
    assert [indexed[i] for i in range(len(indexed))] == records
    assert sorted(indexed.shuffle()) == sorted(streamed.shuffle(5)) == sorted(records)
    count = rng.randrange(len(records))
    assert list(indexed.skip(count)) == list(streamed.skip(count)) == records[count:]
    assert streamed.cardinality() == hr.UNKNOWN_CARDINALITY
    assert list(pickle.loads(pickle.dumps(indexed))) == records


def test_files_can_be_named_in_any_way(tmp_path):
    pattern = shards(tmp_path, [b"a"], [b"b"], [b"c"])
    listing = hr.Dataset.list_files(pattern)
    assert list(hr.TFRecordDataset([tmp_path / "2.tfrecord", pattern])) == [b"c", b"a", b"b", b"c"]
    assert list(hr.TFRecordDataset(filenames=os.fsencode(pattern))) == [b"a", b"b", b"c"]
    assert len(hr.TFRecordDataset(listing.skip(1))) == 2
    assert list(hr.TFRecordDataset(listing.repeat()).take(4)) == [b"a", b"b", b"c", b"a"]
    shuffled = hr.TFRecordDataset(listing.shuffle(seed=1))
    orders = {tuple(shuffled) for _ in range(8)}
    assert len(orders) > 1
    assert all(sorted(order) == [b"a", b"b", b"c"] for order in orders)
    with pytest.raises(hr.PipelineError, match="empty"):
        hr.TFRecordDataset([])


@pytest.mark.parametrize("size", [20, 40_000])
@pytest.mark.parametrize("index", [None, False])
def test_a_flipped_byte_costs_one_record(tmp_path, size, index):
    lists = [numbered(prefix, 8, size) for prefix in "abc"]
    pattern, offset = shards(tmp_path, *lists), 5 * (size + 16)
    data = bytearray(framed(lists[1]))
    data[offset + 15] ^= 1
    (tmp_path / "1.tfrecord").write_bytes(data)
    found = outcomes(hr.TFRecordDataset(pattern, index=index))
    error = found.pop(13)
    assert found == lists[0] + lists[1][:5] + lists[1][6:] + lists[2]
    assert isinstance(error, hr.DataError)
    assert f"{tmp_path}/1.tfrecord, record 5: " in str(error)
    assert f"byte {offset}" in str(error)


@pytest.mark.parametrize("size", [20, 40_000])
@pytest.mark.parametrize("kept", [1, 11, 12, 25, -1, "length"])
def test_a_cut_file_is_an_error_however_it_is_read(tmp_path, size, kept):
    lists = [numbered(prefix, 8, size) for prefix in "abc"]
    pattern, rest = shards(tmp_path, *lists), framed(lists[1][5:6])
    rest = b"\xff" + rest[1:] if kept == "length" else rest[:kept]
    (tmp_path / "1.tfrecord").write_bytes(framed(lists[1][:5]) + rest)
    indexed, streamed = hr.TFRecordDataset(pattern), hr.TFRecordDataset(pattern, index=False)
    assert isinstance(outcomes(streamed)[13], hr.DataError)
    for dataset in [streamed, streamed.shuffle(4), indexed, indexed.shuffle()]:
        found = outcomes(dataset)
        (error,) = [one for one in found if isinstance(one, Exception)]
        found.remove(error)
        assert sorted(found) == lists[0] + lists[1][:5] + lists[2]
        assert (error.file, error.place) == (f"{tmp_path}/1.tfrecord", "record 5")
        assert f"byte {5 * (size + 16)}" in str(error)
    for dataset in [streamed, indexed]:
        for passing in [dataset.skip(15), dataset.batch(100, drop_remainder=True)]:
            with pytest.raises(hr.DataError, match="record 5"):
                next(iter(passing))


@pytest.mark.parametrize("compress", [lambda data: data, gzip.compress])
def test_a_huge_length_allocates_nothing(tmp_path, compress):
    for length in [2**64 - 1, 2**40, 2**30 - 100]:
        (tmp_path / "a").write_bytes(compress(header(length) + b"short"))
        with pytest.raises((hr.DataError, hr.LimitError), match=r"cut|limit"):
            list(hr.TFRecordDataset(tmp_path / "a"))


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_compression_is_detected(tmp_path, compress):
    records, path = numbered("r", 3000), tmp_path / "a.tfrecord"
    path.write_bytes(compress(framed(records[:10])) + compress(framed(records[10:])))
    assert list(hr.TFRecordDataset(path)) == records
    name = compress.__module__
    with pytest.raises(hr.DataError, match=f"{name}.*compression_type"):
        list(hr.TFRecordDataset(path, compression_type=""))
    with pytest.raises(hr.DataError, match=f"says zstd, but the file is {name}"):
        list(hr.TFRecordDataset(path, compression_type="ZSTD"))
    with pytest.raises(hr.PipelineError, match=r"cannot be indexed.*compressed"):
        len(hr.TFRecordDataset(path, index=True))


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB", "ZSTD"])
def test_compressed_files_cut_anywhere_are_errors(tmp_path, compression):
    records, path = numbered("r", 12), tmp_path / "a"
    with hr.io.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    whole = path.read_bytes()
    assert list(hr.TFRecordDataset(path)) == records
    for cut in range(1, len(whole)):
        path.write_bytes(whole[:cut])
        *found, error = outcomes(hr.TFRecordDataset(path))
        assert found == records[: len(found)]
        assert isinstance(error, hr.DataError), cut


def test_a_length_that_looks_like_gzip(tmp_path):
    record = bytes(0x088B1F)
    assert list(hr.TFRecordDataset(shards(tmp_path, [record]))) == [record]


@pytest.mark.parametrize("index", [None, False])
def test_empty_files(tmp_path, caplog, index):
    pattern = shards(tmp_path, [b"a", b"b"], [], [b"c", b"d"])
    assert len(list(hr.TFRecordDataset(pattern, index=index).shuffle(9))) == 4
    assert not caplog.text
    assert list(hr.TFRecordDataset(shards(tmp_path, [], [], []), index=index)) == []
    assert f"no records in {tmp_path}/0.tfrecord" in caplog.text


def test_a_streamed_shuffle_mixes_files_and_ignores_threads(tmp_path):
    pattern = shards(tmp_path, *(numbered(prefix, 500) for prefix in "abcdefgh"))

    def order(threads):
        records = hr.TFRecordDataset(pattern, index=False).shuffle(10, seed=3)
        return list(records.with_options(hr.Options(threads=threads)))

    first = order(1)
    assert first == order(8)
    assert len({record[0] for record in first[:300]}) == 8


@pytest.mark.parametrize("index", [None, False])
@pytest.mark.parametrize("shuffled", [False, True])
def test_resuming(tmp_path, index, shuffled):
    pattern = shards(tmp_path, numbered("a", 9000), [], numbered("b", 9000))

    def start():
        records = hr.TFRecordDataset(pattern, index=index)
        return iter((records.shuffle(100, seed=1) if shuffled else records).batch(3000))

    whole, iterator = [list(batch) for batch in start()], start()
    for done in range(len(whole)):
        resumed = start()
        resumed.load_state_dict(iterator.state_dict())
        assert [list(batch) for batch in resumed] == whole[done:]
        next(iterator)
    state = iterator.state_dict()
    shards(tmp_path, numbered("c", 9000))
    with pytest.raises(hr.StateError, match="other data"):
        start().load_state_dict(state)


def test_the_index_is_made_on_first_need_and_follows_changes(tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("HEADRACE_CACHE", str(cache))
    pattern, path = shards(tmp_path, [b"x" * 16]), tmp_path / "0.tfrecord"
    records = hr.TFRecordDataset(pattern)
    assert outcomes(records.batch(1).repeat(2))
    assert not cache.exists()
    assert len(records) == 1
    (index,) = cache.rglob("*.index")
    made = index.stat().st_ino
    assert len(hr.TFRecordDataset(pattern)) == 1
    assert index.stat().st_ino == made
    index.write_bytes(index.read_bytes()[:-9] + bytes(9))
    assert hr.TFRecordDataset(pattern)[0] == b"x" * 16

    # The same size and the same time of writing.
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        shards(tmp_path, [b"", b""])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(hr.TFRecordDataset(pattern)) == 2
    shards(tmp_path, [b"y"])
    with pytest.raises(hr.StorageError, match="has changed"):
        records[0]


def test_the_index_needs_no_writable_cache(tmp_path, monkeypatch):
    pattern = shards(tmp_path, [b"a", b"b"])
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "0.tfrecord" / "cache"))
    assert len(hr.TFRecordDataset(pattern)) == 2


def test_a_stored_index_serves_a_copy_of_its_file(tmp_path):
    records, folder = numbered("stored", 20), tmp_path / "indexes"
    folder.mkdir()
    (stored,) = (STORED / "index-1").iterdir()
    (folder / stored.name).write_bytes(stored.read_bytes())
    made = (folder / stored.name).stat().st_ino
    assert hr.TFRecordDataset(shards(tmp_path, records), index=folder)[13] == records[13]
    assert [path.stat().st_ino for path in folder.iterdir()] == [made]


def test_a_file_that_shrinks_or_vanishes_is_an_error(tmp_path):
    records = hr.TFRecordDataset(shards(tmp_path, numbered("a", 9), numbered("b", 9)))
    assert len(records) == 18
    os.truncate(tmp_path / "0.tfrecord", 30)
    (tmp_path / "1.tfrecord").unlink()
    with pytest.raises(hr.NotFoundError):
        records[9]
    with pytest.raises(hr.StorageError, match="has changed"):
        list(records.shuffle().ignore_errors())


def test_shards_appear_only_when_whole(tmp_path, caplog):
    with hr.io.TFRecordWriter(tmp_path / "new/train", num_shards=3) as writer:
        for record in numbered("r", 7, 100_000):
            writer.write(record)
        assert not list(tmp_path.glob("new/train*"))
    names = [f"train-0000{shard}-of-00003" for shard in range(3)]
    assert sorted(os.listdir(tmp_path / "new")) == names
    assert Path(writer.paths[1]).read_bytes() == framed(numbered("r", 7, 100_000)[1::3])
    with pytest.raises(hr.PipelineError, match="closed"):
        writer.write(b"late")

    with (
        pytest.raises(KeyError),
        hr.io.TFRecordWriter(tmp_path / "new/train", num_shards=3) as writer,
    ):
        writer.write(b"lost")
        raise KeyError
    hr.io.TFRecordWriter(tmp_path / "new/forgotten").write(b"lost")
    assert "forgotten was not written" in caplog.text
    assert sorted(os.listdir(tmp_path / "new")) == names
    assert len(hr.TFRecordDataset(tmp_path / "new/*")) == 7


def test_many_files_need_few_descriptors(tmp_path):
    script = f"""
import resource, headrace as hr
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
with hr.io.TFRecordWriter("{tmp_path}/a", num_shards=200) as writer:
    for i in range(400):
        writer.write(bytes(20_000))
for index in [True, False]:
    assert len(list(hr.TFRecordDataset("{tmp_path}/a*", index=index).shuffle(9).batch(400))) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def aged(folder, seconds):
    """Only files that are not new are read by blocks the second time."""
    for path in folder.glob("*.tfrecord"):
        os.utime(path, (seconds, seconds))


def evict(folder):
    for path in folder.glob("*.tfrecord"):
        with open(path) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="files cannot be evicted")
def test_large_records_are_the_same_from_the_disk_and_from_memory(tmp_path):
    rng = random.Random(0)
    records = [rng.randbytes(rng.choice([9, 20_000, 300_000])) for _ in range(30)]
    pattern = shards(tmp_path, records[:20])
    (tmp_path / "1.tfrecord").write_bytes(framed([*records[20:], bytes(300_000)])[:-9])
    aged(tmp_path, 1000)
    dataset = hr.TFRecordDataset(pattern, index=False)
    for prepare in [evict, lambda folder: None, evict]:
        prepare(tmp_path)
        *found, error = outcomes(dataset)
        assert found == records and "record 10: the file is cut inside" in str(error)
        prepare(tmp_path)
        assert list(dataset.take(30).shard(3, 1)) == records[1::3]
        prepare(tmp_path)
        assert list(dataset.skip(17).take(13)) == records[17:]


@pytest.mark.parametrize("index", [None, False])
@pytest.mark.parametrize("sizes", [[0, 1, 50, 700, 2000], [0, 700, 9000, 30_000]])
def test_later_passes_give_what_the_first_gave(tmp_path, sizes, index):
    rng = random.Random(0)
    lists = [[rng.randbytes(rng.choice(sizes)) for _ in range(count)] for count in [700, 1, 300]]
    pattern, records = shards(tmp_path, *lists), [record for one in lists for record in one]
    data = bytearray(framed(lists[0]))
    offset = len(framed(lists[0][:600]))
    data[len(framed(lists[0][:601])) - 1] ^= 1
    (tmp_path / "0.tfrecord").write_bytes(data)
    aged(tmp_path, 1000)
    for _ in range(3):
        dataset = hr.TFRecordDataset(pattern, index=index)
        found = outcomes(dataset)
        assert f"record 600: the checksum of the record at byte {offset}" in str(found.pop(600))
        assert found == records[:600] + records[601:]
        assert list(dataset.skip(650)) == records[650:]
        assert sorted(dataset.shuffle(9).ignore_errors()) == sorted(found)
        batches = dataset.skip(601).batch(77, collate_fn=list)
        assert [record for batch in batches for record in batch] == records[601:]
        iterator = iter(dataset)
        assert [next(iterator) for _ in range(333)] == records[:333]
        resumed = iter(dataset)
        resumed.load_state_dict(iterator.state_dict())
        assert next(resumed) == records[333]


def test_a_later_pass_follows_a_file_that_was_written_again(tmp_path):
    for seconds, records in enumerate([[b"a", b"bcd"], [b"abc", b"d"]]):
        pattern = shards(tmp_path, records)
        aged(tmp_path, seconds)
        assert list(hr.TFRecordDataset(pattern, index=False).repeat(3)) == records * 3
    with pytest.raises(hr.DataError, match="compression_type says"):
        list(hr.TFRecordDataset(pattern, "GZIP"))
