"""Text lines, fixed-length records and raw arrays."""

import bz2
import gzip
import random
import zlib

import numpy as np
import pytest

import headrace as hr

LINES = ["x^2 starts like zlib", "", "é猫, NA", "a\rb\u2028c", "last"]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("ending", "last"), [("\n", "\n"), ("\n", ""), ("\r\n", "\r\n")])
def test_text_as_people_save_it(tmp_path, compress, encoding, ending, last):
    path = tmp_path / "a.txt"
    path.write_bytes(compress((ending.join(LINES) + last).encode(encoding)))
    assert list(hr.TextLineDataset(path)) == [line.encode() for line in LINES]
    text = hr.TextLineDataset([path, path], encoding="utf-8")
    assert list(text) == LINES * 2
    assert sorted(text.shuffle(100)) == sorted(LINES * 2)


def test_lines_that_end_in_a_carriage_return(tmp_path):
    (tmp_path / "a").write_bytes(b"a\rb\r\rc")
    lines = hr.TextLineDataset(tmp_path / "a")
    assert list(lines) == [lines[i] for i in range(len(lines))] == [b"a", b"b", b"", b"c"]


def test_lines_of_any_length(tmp_path):
    rng = random.Random(0)
    lines = [b"%d" % i * rng.choice([0, 1, 300, 200_000]) for i in range(60)]
    (tmp_path / "a").write_bytes(b"".join(line + b"\r\n" for line in lines))
    dataset = hr.TextLineDataset(tmp_path / "a")
    assert list(dataset) == [dataset[i] for i in range(len(dataset))] == lines


def test_other_encodings_are_never_guessed(tmp_path):
    (tmp_path / "a").write_bytes("one\ncafé\n".encode("latin-1"))
    assert list(hr.TextLineDataset(tmp_path / "a", encoding="latin-1")) == ["one", "café"]
    for encoding in ["utf8", "shift_jis"]:
        lines = iter(hr.TextLineDataset(tmp_path / "a", encoding=encoding))
        assert next(lines) == "one"
        with pytest.raises(hr.DataError, match=r"record 1: .*encoding="):
            next(lines)


def test_unreadable_compression_is_named(tmp_path):
    (tmp_path / "a").write_bytes(bz2.compress(b"text"))
    with pytest.raises(hr.DataError, match="bzip2"):
        list(hr.TextLineDataset(tmp_path / "a"))


def test_a_line_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(b"short\n" + bytes(1 << 20)))
    hr.set_limits(record_bytes=1000)
    try:
        with pytest.raises(hr.LimitError, match="record 1"):
            list(hr.TextLineDataset(tmp_path / "a"))
    finally:
        hr.set_limits(record_bytes=1 << 30)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("size", [1, 3073, 300_000])
def test_fixed_length_records(tmp_path, compress, size):
    rng, path = random.Random(size), tmp_path / "a.bin"
    records = [rng.randbytes(size) for _ in range(9)]
    path.write_bytes(compress(b"head" + b"".join(records) + b"foot!"))
    dataset = hr.FixedLengthRecordDataset(path, size, header_bytes=4, footer_bytes=5)
    assert list(dataset) == records
    assert sorted(dataset.shuffle(4)) == sorted(records)
    misread = hr.FixedLengthRecordDataset(path, size + 1, 4, 5)
    for wrong in [misread, misread.shuffle(4)]:
        with pytest.raises(hr.DataError, match=r"bytes are left .* Check record_bytes"):
            list(wrong)


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i4", "<f2", ">f4", "<f8", "<u8"])
@pytest.mark.parametrize("count", [0, 3, 5000])
def test_decode_raw_equals_numpy(tmp_path, dtype, count):
    arrays = np.arange(4 * count).astype(dtype).reshape(4, count)
    with hr.io.TFRecordWriter(tmp_path / "a") as writer:
        for array in arrays:
            writer.write(array.tobytes())
    records = hr.TFRecordDataset(tmp_path / "a")

    def decode(record):
        return hr.io.decode_raw(record, dtype)

    for dataset in [records.map(decode).batch(4), records.batch(4).map(decode)]:
        (batch,) = dataset
        np.testing.assert_array_equal(batch, arrays.astype(arrays.dtype.name), strict=True)


def test_decode_raw_lengths():
    assert hr.io.decode_raw([b"\1", b"\1\0\2"], np.uint8, fixed_length=2).tolist() == [[1, 0]] * 2
    assert hr.io.decode_raw(b"\0\2", bool).view(np.uint8).tolist() == [0, 1]
    with pytest.raises(hr.DataError, match="5 bytes are not a whole number of float32"):
        hr.io.decode_raw(bytes(5), np.float32)
    with pytest.raises(hr.DataError, match="fixed_length"):
        hr.io.decode_raw([b"a", b"bc"], np.uint8)
