"""ArrayRecord files, against their own library."""

import gzip
import random

import pytest

import headrace as hr
from places import DATA

array_record = pytest.importorskip("array_record.python.array_record_module")


def write(path, records, options):
    writer = array_record.ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()


@pytest.mark.parametrize("codec", ["uncompressed", "zstd:1", "brotli:1", "snappy"])
@pytest.mark.parametrize("options", ["group_size:1", "group_size:7,pad_to_block_boundary", ""])
def test_every_option_of_the_writer(tmp_path, codec, options):
    rng = random.Random(codec + options)
    sizes = [0, 1, 900, 65_400, 140_000]
    records = [rng.randbytes(rng.choice(sizes) + rng.randrange(2) * 60) for _ in range(40)]
    write(tmp_path / "a", records, f"{codec},{options}".strip(","))
    write(tmp_path / "empty", [], codec)
    dataset = hr.ArrayRecordDataset(tmp_path / "*")
    assert list(dataset) == [dataset[i] for i in range(len(dataset))] == records
    assert sorted(dataset.shuffle()) == sorted(records)
    assert sorted(hr.ArrayRecordDataset(tmp_path / "*", index=False).shuffle(3)) == sorted(records)


def test_a_footer_of_many_blocks(tmp_path):
    records = [b"%d" % i for i in range(12_000)]
    write(tmp_path / "a", records, "group_size:1,uncompressed")
    assert list(hr.ArrayRecordDataset(tmp_path / "a")) == records


def test_damage(tmp_path):
    path = tmp_path / "a"
    write(path, [b"first", b"second", b"third"], "group_size:1,uncompressed")
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"second", b"sec0nd"))
    dataset = hr.ArrayRecordDataset(path)
    assert (dataset[0], dataset[2]) == (b"first", b"third")
    with pytest.raises(hr.DataError, match=r"record 1: the chunk at byte \d+ is damaged"):
        list(dataset)
    for cut in [1, 65_536, len(whole) - 1]:
        path.write_bytes(whole[:cut])
        with pytest.raises(hr.DataError, match="or it is cut"):
            list(hr.ArrayRecordDataset(path))
    write(path, [b"\x08\x01"], "transpose")
    with pytest.raises(hr.DataError, match="transpose"):
        list(hr.ArrayRecordDataset(path))


def test_real_files(samples):
    paths = list(samples.glob("corpus/array_record/*/*"))
    assert paths
    for path in paths:
        assert (
            list(hr.ArrayRecordDataset(path))
            == array_record.ArrayRecordReader(str(path)).read_all()
        )


def test_a_footer_whose_chunks_are_out_of_order_is_damage(tmp_path):
    """Its hashes are right."""
    packed = DATA / "fuzzed/footer-out-of-order.array_record.gz"
    (tmp_path / "a").write_bytes(gzip.decompress(packed.read_bytes()))
    for index in [False, None]:
        with pytest.raises(hr.DataError, match="record 0: the chunk at byte 282"):
            next(iter(hr.ArrayRecordDataset(tmp_path / "a", index=index)))
