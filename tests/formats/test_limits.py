"""Input past a limit is refused, by a process that has little memory and time."""

import gzip
import io
import json
import struct
import subprocess
import sys
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import headrace as hr
from readers import READERS, WIDTH, write_array_record

MIB = 1 << 20
CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
import headrace as hr
path, limits, expression = sys.argv[1:]
hr.set_limits(**json.loads(limits))
contents = hr.io.read_file(path)
try:
    eval(expression)
except hr.Error as error:
    print(type(error).__name__, error)
"""


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """What a capped process says to `expression`, in which `path` holds `contents`."""
    monkeypatch.setenv("HEADRACE_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def refusal(contents, expression, **limits):
        (tmp_path / "file").write_bytes(contents)
        command = [sys.executable, "-c", CAPPED, tmp_path / "file", json.dumps(limits), expression]
        return subprocess.check_output(command, text=True, timeout=120)

    return refusal


@pytest.fixture(autouse=True)
def usual_limits():
    limits = hr.set_limits()
    yield
    hr.set_limits(**limits)


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def parquet(table, **options):
    return written(lambda file: pq.write_table(table, file, **options))


def bomb(start, unit=b"a"):
    """A few MB of gzip that expand to 4 GiB."""
    return gzip.compress(start) + gzip.compress(unit * MIB) * 4096


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def tfrecord_header(length):
    data, crc = struct.pack("<Q", length), 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def tar_header(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("a.jpg")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def npz_claiming(size):
    data = bytearray(written(np.savez_compressed, a=np.zeros(9)))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, size)
    return bytes(data)


def npy(shape, descr="<f4"):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header


def nested_parquet(depth):
    """Only a footer, whose schema is groups within groups."""
    group, leaf = b"\x35\x00\x18\x01a\x15\x02\x00", b"\x15\x02\x25\x00\x18\x01a\x00"
    schema = b"\x19\xfc" + varint(depth + 1) + group * depth + leaf
    footer = b"\x15\x02" + schema + b"\x16\x00\x19\x0c\x00"
    return b"PAR1" + footer + struct.pack("<I", len(footer)) + b"PAR1"


def read(dataset):
    return f"[None for _ in hr.{dataset}]"


CLAIMS = {
    "tfrecord": (bomb(tfrecord_header(1 << 31)), read("TFRecordDataset(path)"), "record_bytes"),
    "tar member": (bomb(tar_header(1 << 31)), read("WebDataset(path)"), "record_bytes"),
    "tar name": (bomb(tar_header(1 << 31, b"L")), read("WebDataset(path)"), "record_bytes"),
    "fixed length": (bomb(b""), read("FixedLengthRecordDataset(path, 1 << 31)"), "record_bytes"),
    "tensor": (
        b"\x08\x01\x12\x09\x12\x07\x08" + varint(1 << 40),
        "hr.io.parse_tensor(contents)",
        "record_bytes",
    ),
    "idx": (
        bomb(b"\0\0\x08\x02" + struct.pack(">II", 1 << 16, 1 << 16)),
        "hr.io.decode_idx(contents)",
        "decompressed_bytes",
    ),
    "npz": (npz_claiming(3 << 30), "hr.io.decode_npz(contents)", "decompressed_bytes"),
    "npy axes": (npy((1,) * 100_000), "hr.io.decode_npy(contents)", "nesting"),
    "tensor axes": (
        b"\x08\x01\x12" + varint(200_000) + b"\x12\x00" * 100_000,
        "hr.io.parse_tensor(contents)",
        "nesting",
    ),
    "json lists": (b'{"a": ' + b"[" * MIB, read("JsonLinesDataset(path)"), "nesting"),
    "json objects": (b'{"a": ' * 100_000, read("JsonLinesDataset(path)"), "nesting"),
    "parquet schema": (nested_parquet(100_000), read("ParquetDataset(path)"), "nesting"),
}


@pytest.mark.parametrize("case", CLAIMS)
def test_what_states_its_size_is_refused_under_the_usual_limits(refusal, case):
    contents, expression, limit = CLAIMS[case]
    said = refusal(contents, expression)
    assert said.startswith("LimitError")
    assert f"set_limits({limit}=" in said


ENDLESS = {
    "line": (bomb(b"a\n"), read("TextLineDataset(path)")),
    "csv header": (bomb(b""), read("CsvDataset(path)")),
    "csv cell": (bomb(b'a,b\n1,"', b"a\n"), read("CsvDataset(path)")),
    "csv blank lines": (bomb(b"a,b\n", b"\n"), read("CsvDataset(path)")),
    "json string": (bomb(b'{"a": "'), read("JsonLinesDataset(path)")),
    "tar zeros": (bomb(b"", b"\0"), read("WebDataset(path)")),
    "gzip": (bomb(b""), "hr.io.decode_compressed(contents)"),
    "zlib": (zlib.compress(bytes(MIB)) * 4096, "hr.io.decode_compressed(contents)"),
    "zstd": (
        pa.compress(bytes(MIB), "zstd", asbytes=True) * 4096,
        "hr.io.decode_compressed(contents)",
    ),
}


@pytest.mark.parametrize("case", ENDLESS)
def test_what_does_not_is_refused_on_reaching_the_limit(refusal, case):
    said = refusal(*ENDLESS[case], record_bytes=4 * MIB, decompressed_bytes=4 * MIB)
    assert said.startswith("LimitError")


def test_a_parquet_page_that_overstates_its_size_takes_no_memory(refusal):
    options = {"compression": "zstd", "use_dictionary": False, "data_page_version": "1.0"}
    sound = parquet(pa.table({"a": [1, 2]}), **options)
    assert sound[4] == sound[6] == sound[8] == 0x15, "a page starts with its kind and two sizes"
    # The page's stored size gives up the four bytes that its longer header takes.
    lying = sound[:7] + varint(2 * (2**31 - 1)) + bytes([0x15, sound[9] - 8]) + sound[10:]
    assert refusal(lying, read("ParquetDataset(path)")).startswith("DataError")


@pytest.mark.parametrize("codec", ["gzip", "brotli"])
def test_a_parquet_page_that_understates_its_size_takes_no_memory(refusal, codec):
    size, options = 320 * MIB, {"use_dictionary": False, "write_statistics": False}
    sound = parquet(
        pa.table({"a": [bytes(size - 6)]}), compression=codec, compression_level=1, **options
    )
    assert sound[6:12] == b"\x15" + varint(2 * size), "a page starts with its kind and its size"
    # A varint may be longer than it need be.
    lying = sound[:7] + b"\x80\x81\x80\x80\0" + sound[12:]
    said = refusal(lying, read("ParquetDataset(path)"), decompressed_bytes=64 * MIB)
    assert "a page's header is wrong" in said


@pytest.mark.parametrize("expand", [False, True])
def test_a_frame_far_larger_than_its_animation_takes_no_memory(refusal, expand):
    sound = written(Image.new("L", (11, 6)).save, "GIF")
    lying = sound.replace(struct.pack("<c4H", b",", 0, 0, 11, 6), b",\0\0\0\0" + b"\0\x80" * 2)
    said = refusal(lying, f"hr.image.decode_image(contents, expand_animations={expand})")
    assert said.startswith("DataError")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP"])
def test_an_image_is_refused_before_it_is_decoded(refusal, kind):
    contents = written(Image.new("L", (300, 200)).save, kind)
    said = refusal(contents, "hr.image.decode_image(contents)", pixels=300 * 200 - 1)
    assert said.startswith("LimitError")
    hr.set_limits(pixels=300 * 200)
    assert hr.image.decode_image(contents).shape[:2] == (200, 300)


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("index", [False, None])
def test_a_later_record_meets_the_limit_too_and_it_can_be_raised(tmp_path, name, index):
    reader = READERS[name]
    texts = ["x" * WIDTH] if name == "fixed_length" else ["a", "b", "x" * WIDTH, "c"]
    reader.write(tmp_path / "a", texts)
    limit = "decompressed_bytes" if name == "parquet" else "record_bytes"
    hr.set_limits(**{limit: WIDTH - 1})
    with pytest.raises(hr.LimitError, match=limit):
        list(reader.open(tmp_path / "a", index=index))
    hr.set_limits(**{limit: 8 * WIDTH})
    assert [reader.text(x) for x in reader.open(tmp_path / "a", index=index)] == texts


def test_a_long_line_is_refused_wherever_it_lies_in_a_block(tmp_path):
    (tmp_path / "a").write_text("a\n" + "x" * 11 + "\nb\n")
    hr.set_limits(record_bytes=10)
    with pytest.raises(hr.LimitError, match="record 1"):
        hr.TextLineDataset(tmp_path / "a")[1]


@pytest.mark.parametrize("codec", ["zstd:1", "brotli:1", "snappy"])
def test_an_array_record_group_meets_the_limit(tmp_path, codec):
    write_array_record(tmp_path / "a", ["x" * 1000] * 100, f"group_size:100,{codec}")
    hr.set_limits(decompressed_bytes=99_999)
    with pytest.raises(hr.LimitError, match="decompressed_bytes"):
        list(hr.ArrayRecordDataset(tmp_path / "a"))
    hr.set_limits(decompressed_bytes=100_000)
    assert len(list(hr.ArrayRecordDataset(tmp_path / "a"))) == 100


@pytest.mark.parametrize("kind", ["json", "parquet", "saved"])
def test_the_limit_on_nesting_can_be_changed(tmp_path, kind):
    element, path = 1, tmp_path / "a"
    for _ in range(20):
        element = {"a": element}
    if kind == "json":
        path.write_text(json.dumps(element))
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist([element]), path)
    else:
        hr.Dataset.from_tensors(element).save(path)
    load = {"json": hr.JsonLinesDataset, "parquet": hr.ParquetDataset, "saved": hr.Dataset.load}
    hr.set_limits(nesting=9)
    with pytest.raises(hr.LimitError, match="nesting"):
        list(load[kind](path))
    hr.set_limits(nesting=20)
    assert list(load[kind](path)) == [element]


def test_ranges_in_a_pattern_are_counted_together(refusal):
    said = refusal(b"", "hr.Dataset.list_files(path + '{0..99999}-{0..99999}')")
    assert said.startswith("PipelineError")
    assert "at most 1000000" in said
