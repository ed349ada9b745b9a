"""Every reader of files, with a way to write a file for it."""

import gzip
import io
import json
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from array_record.python.array_record_module import ArrayRecordWriter

import headrace as hr


class Reader(NamedTuple):
    """`write(path, texts)` stores strings of one length. `hr.<name>(path, **arguments)` reads them,
    and `text` finds the string in an element."""

    write: Callable
    name: str
    text: Callable = bytes.decode
    arguments: dict = {}  # noqa: RUF012

    def open(self, files, **arguments):
        return getattr(hr, self.name)(files, **self.arguments, **arguments)


def write_tfrecord(path, texts):
    with hr.io.TFRecordWriter(path) as writer:
        for text in texts:
            writer.write(text)


def write_array_record(path, texts, options="group_size:16,zstd:1"):
    writer = ArrayRecordWriter(str(path), options)
    for text in texts:
        writer.write(text.encode())
    writer.close()


def write_lines(path, texts):
    Path(path).write_text("".join(f"{text}\n" for text in texts))


def write_gzip_lines(path, texts):
    Path(path).write_bytes(gzip.compress("\n".join(texts).encode(), 0))


def write_parquet(path, texts):
    pq.write_table(pa.table({"a": texts}), path, row_group_size=64)


def write_tar(path, texts):
    with tarfile.open(path, "w") as archive:
        for number, text in enumerate(texts):
            member = tarfile.TarInfo(f"{number}.a")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


WIDTH = 2000
READERS = {
    "tfrecord": Reader(write_tfrecord, "TFRecordDataset"),
    "array_record": Reader(write_array_record, "ArrayRecordDataset"),
    "lines": Reader(write_lines, "TextLineDataset"),
    "gzip": Reader(write_gzip_lines, "TextLineDataset"),
    "fixed_length": Reader(
        lambda path, texts: Path(path).write_text("".join(texts)),
        "FixedLengthRecordDataset",
        arguments={"record_bytes": WIDTH},
    ),
    "csv": Reader(
        lambda path, texts: write_lines(path, ["a", *texts]), "CsvDataset", lambda row: row["a"]
    ),
    "json_lines": Reader(
        lambda path, texts: write_lines(path, (json.dumps({"a": text}) for text in texts)),
        "JsonLinesDataset",
        lambda row: row["a"],
    ),
    "parquet": Reader(write_parquet, "ParquetDataset", lambda row: row["a"]),
    "webdataset": Reader(write_tar, "WebDataset", lambda sample: sample["a"].decode()),
}
