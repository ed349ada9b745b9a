"""TFRecords and Examples for loaders that have no reader of their own, without TensorFlow."""

import io
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from crc32c import crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from benchmarks.workloads import Array

_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Floats"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature"
  field { name: "float_list" number: 2 type_name: "Floats" }
  field { name: "int64_list" number: 3 type_name: "Ints" } }
message_type { name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "FeatureEntry" }
  nested_type { name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: "Feature" } } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
Example: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))

_HEADER, _FOOTER = 12, 4


def _checksum(data: bytes | memoryview) -> bytes:
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write(path: Path, examples: Iterable[dict[str, list[Any]]]) -> None:
    """Writes the records, and beside them an index of `offset size` lines, as DALI wants."""
    with path.open("wb") as file, path.with_suffix(".index").open("w") as index:
        for values in examples:
            example = Example()
            for name, value in values.items():
                feature = example.features.feature[name]
                kind = feature.float_list if isinstance(value[0], float) else feature.int64_list
                kind.value.extend(value)
            payload = example.SerializeToString(deterministic=True)
            length = struct.pack("<Q", len(payload))
            print(file.tell(), _HEADER + len(payload) + _FOOTER, file=index)
            file.write(length + _checksum(length) + payload + _checksum(payload))


def read_index(path: str) -> Array:
    return np.loadtxt(Path(path).with_suffix(".index"), dtype=np.int64, ndmin=2)


def read(path: str, spans: Array) -> Iterable[memoryview]:
    """Yields the checked payloads of consecutive records. Each is valid until the next."""
    buffer = memoryview(bytearray(int(spans[:, 1].max())))
    with io.BufferedReader(io.FileIO(path), 1 << 16) as file:
        file.seek(spans[0, 0])
        for size in spans[:, 1].tolist():
            record = buffer[:size]
            file.readinto(record)
            payload = record[_HEADER:-_FOOTER]
            if _checksum(record[:8]) != record[8:_HEADER] or _checksum(payload) != record[-4:]:
                raise ValueError(f"{path}: wrong checksum before byte {file.tell()}")
            yield payload
