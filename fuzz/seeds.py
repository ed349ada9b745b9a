"""Writes sound inputs for each fuzz target into `fuzz/corpus`, for the fuzzer to start from."""

import gzip
import hashlib
import io
import itertools
import json
import struct
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from array_record.python.array_record_module import ArrayRecordWriter
from PIL import Image

import headrace as hr

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def written(write: Callable[..., Any], *arguments: Any, **options: Any) -> bytes:
    """What `write` puts in the file that is its first argument."""
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def under(choices: Iterable[int], files: Iterable[bytes]) -> Iterator[bytes]:
    """Each file after each first byte, which makes the target's choices."""
    return (bytes([choice]) + file for file, choice in itertools.product(files, choices))


def compressed(file: bytes) -> list[bytes]:
    zstd = pa.compress(file, "zstd", asbytes=True)
    return [file, gzip.compress(file, mtime=0), zlib.compress(file), zstd]


def picture(mode: str, size: tuple[int, int]) -> Image.Image:
    pixels = rng.integers(0, 256, (size[1] // 3 + 1, size[0] // 3 + 1, 4), dtype=np.uint8)
    return Image.fromarray(pixels).resize(size).convert(mode)


def jpeg() -> Iterator[bytes]:
    exif = Image.Exif()
    exif[0x0112] = 6
    styles: list[dict[str, Any]] = [
        {},
        {"optimize": True, "quality": 100},
        {"progressive": True},
        {"restart_marker_blocks": 2, "quality": 30},
        {"restart_marker_rows": 1, "exif": exif},
    ]
    kinds = [("L", 0), ("RGB", 0), ("RGB", 1), ("RGB", 2), ("CMYK", 0)]
    for (mode, subsampling), style, size in itertools.product(kinds, styles, [(9, 7), (83, 50)]):
        image = picture(mode, size)
        yield rng.bytes(5) + written(image.save, "JPEG", subsampling=subsampling, **style)
    # This one is longer than the decoder's window.
    yield rng.bytes(5) + written(picture("RGB", (128, 80)).save, "JPEG", quality=100, subsampling=0)


def png() -> Iterator[bytes]:
    def chunk(name: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + name + data + bytes(4)

    for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
        yield rng.bytes(5) + written(picture(mode, (11, 6)).save, "PNG")
    for bits in [2, 4, 8]:
        yield b"\x08" + rng.bytes(4) + written(picture("P", (11, 6)).save, "PNG", bits=bits)
    kinds = [(0, 1), (2, 3), (4, 2), (6, 4)]
    for (colour, channels), depth, width in itertools.product(kinds, [8, 16], [1, 19]):
        header = struct.pack(">IIBBBBB", width, 20, depth, colour, 0, 0, 0)
        filters = [0, 1, 2, 3, *[4] * 12, 3, 3, 1, 4]
        rows = b"".join(bytes([f]) + rng.bytes(width * channels * depth // 8) for f in filters)
        chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
        yield rng.bytes(5) + b"RAW     " + chunks


def other_images() -> Iterator[bytes]:
    frames = {"save_all": True, "append_images": [picture("RGB", (11, 6))]}
    styles: dict[str, list[dict[str, Any]]] = {
        "WEBP": [{}, {"lossless": True}, {"exif": Image.Exif()}, frames],
        "GIF": [{}, frames],
        "BMP": [{}],
        "PPM": [{}],
    }
    for format, mode in itertools.product(styles, ["1", "L", "P", "RGB", "RGBA"]):
        if (format, mode) == ("PPM", "P"):
            continue
        for style in styles[format]:
            yield rng.bytes(5) + written(picture(mode, (11, 6)).save, format, **style)
    for text in [b"P1 2 1 10", b"P2 2 1 300 7 8", b"P3 1 1 9 1 2 3", b"Pf 1 1 -1 abcd"]:
        yield rng.bytes(5) + text


def tiff() -> Iterator[bytes]:
    plain = ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "lzma", "zstd"]
    kinds = [
        *itertools.product(["1", "P", "RGBA", "CMYK", "F"], plain),
        *itertools.product(["1"], ["group3", "group4", "tiff_ccitt"]),
        *itertools.product(["L", "RGB", "YCbCr"], ["jpeg"]),
    ]
    for mode, compression in kinds:
        image = picture("RGB", (11, 6)).convert(mode)
        options = {"compression": compression, "save_all": True, "append_images": [image]}
        yield rng.bytes(5) + written(image.save, "TIFF", **options)
    for dtype, planes, big in itertools.product(["u2", "f4"], ["contig", "separate"], [0, 1]):
        options = {"planarconfig": planes, "bigtiff": big, "byteorder": "<>"[big], "tile": (16, 16)}
        options |= {"compression": "zlib", "predictor": True, "photometric": "minisblack"}
        yield rng.bytes(5) + written(tifffile.imwrite, np.ones((5, 20, 5), dtype), **options)


def avif() -> Iterator[bytes]:
    for mode, subsampling in itertools.product(["RGB", "RGBA"], ["4:2:0", "4:4:4", "4:0:0"]):
        image = picture(mode, (11, 6))
        for frames in [{}, {"save_all": True, "append_images": [image]}]:
            yield rng.bytes(5) + written(image.save, "AVIF", subsampling=subsampling, **frames)


def coco() -> Iterator[bytes]:
    images = [{"id": 1, "file_name": "a", "height": 6, "width": 8}]
    runs = [{"size": [6, 8], "counts": counts} for counts in ([8, 3, 37], "83U1")]
    for outline in [[[1, 2, 5.5, 2, 5, 9]], *runs]:
        entry = {"image_id": 1, "category_id": 2, "keypoints": [1, 2, 2], "segmentation": outline}
        objects = [entry, {**entry, "bbox": [1, 2, 3, 4]}]
        yield json.dumps({"images": images, "annotations": objects}).encode()


def example() -> Iterator[bytes]:
    features = {"a": [1, 200], "b": [0.5, 2.0], "c": [b"text"]}
    record = hr.io.encode_example(features)
    yield from under(range(7), [record, record * 2])
    lists = {name: [values, values] for name, values in features.items()}
    yield from under([7, 8], [hr.io.encode_sequence_example(features, lists)])
    arrays = [np.ones((2, 3), dtype) for dtype in ["f2", "f4", "i8", "u1", "?"]]
    yield from under([1], map(hr.io.serialize_tensor, [*arrays, b"text"]))
    yield b"\x01\x08\x03\x12\x04\x12\x02\x08\x03\x3a\x02\x05\x06"  # Values listed one by one.


def records() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        with hr.io.TFRecordWriter(path := Path(folder, "a")) as writer:
            for size in [0, 1, 5, 40]:
                writer.write(rng.bytes(size))
        yield from under([0, 1], compressed(path.read_bytes()))
    text = "one\r\ntwo \u00e9\n\nlast"
    yield from under([2, 6, 10, 14], [*compressed(text.encode()), text.encode("utf-16"), b"a\rb\r"])
    yield from under([3, 11, 127], compressed(bytes(range(23))))


def array_record() -> Iterator[bytes]:
    for codec, group in itertools.product(["uncompressed", "zstd:1", "brotli:1", "snappy"], [1, 3]):
        with tempfile.TemporaryDirectory() as folder:
            writer = ArrayRecordWriter(f"{folder}/a", f"{codec},group_size:{group}")
            for size in [0, 1, 5, 40]:
                writer.write(b"r" * size)
            writer.close()
            file, end = Path(folder, "a").read_bytes(), 24
        while file[end + 24] != ord("p"):
            end += 40 + struct.unpack_from("<Q", file, end + 8)[0]
        yield file[:end]


def csv() -> Iterator[bytes]:
    texts = [
        'a,b,c\n1,2.5,x\n-3,,"y ""z""\n,w"\n',
        "\ufeffsep=;\r\na;b;c\r\n1.000;2,5;NA\r\n;;\r\n007;1e3;true\r\n",
        "A title\n\na\tb\tc\t\n1\tnan\t$5\t\n",
        "1,2,3,4",
    ]
    files = [text.encode() for text in texts]
    yield from under([*range(7), 132], [*files, gzip.compress(files[0], mtime=0)])


def json_lines() -> Iterator[bytes]:
    rows = [
        {"a": 1, "b": [[1.5, 2], [3, -4e9]], "c": 'x\u00e9\U0001f600"\n', "d": {"e": [None, True]}},
        {"b": [[1, 2], [3, 4]], "a": None, "c": ""},
        {"a": 2**63, "b": ["x", "y"], "c": float("nan")},
    ]
    lines = [json.dumps(row).encode() + b"\n" for row in rows]
    yield from under(range(4), [*lines, lines[0] * 2, b"".join(lines), b'[{"a": 1}]'])


def webdataset() -> Iterator[bytes]:
    def write(file: io.BytesIO, style: int, stem: str) -> None:
        with tarfile.open(fileobj=file, mode="w", format=style) as archive:
            for name in ["a.jpg", "a.cls", f"{stem}.1.png"]:
                member = tarfile.TarInfo(name)
                member.size = 3
                archive.addfile(member, io.BytesIO(b"abc"))

    for style, stem in itertools.product([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], "b\u00e9"):
        for archive in written(write, style, stem), written(write, style, stem * 120):
            yield from under(range(3), [archive[: len(archive.rstrip(b"\0")) // 512 * 512 + 1024]])


def arrays() -> Iterator[bytes]:
    values = [np.ones((2, 3), dtype) for dtype in ["<f4", ">i2", "?", "<U3", "S2", "M8[s]"]]
    values += [np.ones((2, 3, 2), order="F"), np.array(1), np.ones((0, 2))]
    yield from under([0], (written(np.save, value) for value in values))
    saves = [np.savez, np.savez_compressed]
    yield from under([1], (written(save, a=values[0], b=values[3]) for save in saves))
    yield from under([2, 3], compressed(b"\0\0\x0b\x02" + struct.pack(">II", 2, 3) + bytes(12)))


def _columns() -> list[pa.Array]:
    return [
        pa.array([1, None, 3], pa.int32()),
        pa.array([1.5, 2, 3], pa.float32()),
        pa.array([True, False, True]),
        pa.array(["a", "bc", "a"]),
        pa.array(["a", None, "a"]).dictionary_encode(),
        pa.array([b"ab", b"cd", b"ef"], pa.binary(2)),
        pa.array([[1, 2], [], [None]]),
        pa.array([[1, 2]] * 3, pa.list_(pa.uint8(), 2)),
        pa.array([{"x": 1, "y": ["a"]}, None, {"x": 2, "y": []}]),
        pa.array([[("k", 1)]] * 3, pa.map_(pa.string(), pa.int8())),
        pa.array([1, 2, 3], pa.timestamp("ms")),
        pa.array([1, 2, 3], pa.decimal128(9, 2)),
        pa.nulls(3),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((3, 2, 2), np.uint8).swapaxes(1, 2)),
    ]


def arrow() -> Iterator[bytes]:
    others = [
        pa.array(["a", None, "more than twelve bytes"], pa.string_view()),
        pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())),
        pa.RunEndEncodedArray.from_arrays([1, 3], ["a", None]),
    ]
    ways = [(pa.ipc.new_stream, None), (pa.ipc.new_file, "lz4"), (pa.ipc.new_stream, "zstd")]
    for column, (new, codec) in itertools.product(_columns() + others, ways):
        table = pa.table({"a": column, "b": [1, 2, 3]})
        options = pa.ipc.IpcWriteOptions(compression=codec)
        with new(file := io.BytesIO(), table.schema, options=options) as writer:
            writer.write_table(table, 2)
        yield file.getvalue()


def audio() -> Iterator[bytes]:
    sys.path.append(str(HERE.parent / "tests/support"))
    from sounds import by_ffmpeg, by_soundfile, tones

    sound = tones(1500, 2)
    kinds = [("WAV", subtype) for subtype in ["PCM_16", "FLOAT", "IMA_ADPCM", "MS_ADPCM"]]
    kinds += [(kind, None) for kind in ["WAVEX", "RF64", "NIST", "AIFF", "FLAC", "MP3", "OGG"]]
    files = [by_soundfile(sound[:600], 16_000, *kind) for kind in [*kinds, ("OGG", "OPUS")]]
    pairs = [("mp4", "aac"), ("mp4", "libopus"), ("adts", "aac"), ("webm", "libopus")]
    files += [by_ffmpeg(sound, 16_000, *pair) for pair in pairs]
    yield from (b"\x80\x40" + file for file in files)


def parquet() -> Iterator[bytes]:
    for column, codec in itertools.product(_columns(), ["none", "snappy"]):
        table = pa.table({"a": column, "b": [1, 2, 3]})
        options = {"compression": codec, "store_schema": codec != "none", "row_group_size": 2}
        pq.write_table(table, file := io.BytesIO(), write_statistics=False, **options)
        yield file.getvalue()


def stored() -> Iterator[bytes]:
    data = HERE.parent / "tests/data"
    yield from under([0], map(Path.read_bytes, data.glob("saved-*/*")))
    yield from under([1], (path.read_bytes()[:-8] for path in data.glob("index-*/*")))
    states = json.loads((data / "states-format-1.json").read_text()).values()
    yield from under([2], (json.dumps(sample["state"]).encode() for sample in states))
    for element in [np.eye(2), ("a", b"b", None), {"a": [1, 2.5], "b": np.array(["x", "y"])}]:
        with tempfile.TemporaryDirectory() as folder:
            hr.Dataset.from_tensors(element).repeat(2).save(folder)
            yield from under([0], map(Path.read_bytes, Path(folder).iterdir()))


def text() -> Iterator[bytes]:
    arguments = [" a/\u00e9.b \0.\0#1", "ab\0#-1\0#9", "a b\0None\0#-1", "#-12\0#5", "1e3"]
    yield from under(range(60), (text.encode() for text in arguments))
    yield from under([64], [b"**/*.png", b"{0..1}", b"{01..02}.tx?", b"[a-c]/{0,1}", b"[x]"])
    yield from under([160], [b"pass\0a/b.txt", b"s3://key:a/b@bucket/c", b"http://[::1]:80/a#b"])


if __name__ == "__main__":
    for target in sorted(path.stem for path in HERE.glob("fuzz_targets/*.rs")):
        (folder := HERE / "corpus" / target).mkdir(parents=True, exist_ok=True)
        for seed in globals()[target]():
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
