"""Reading files, and parsing and writing records."""

from headrace.io._arrays import (
    decode_compressed,
    decode_idx,
    decode_npy,
    decode_npz,
    decode_raw,
    parse_tensor,
    serialize_tensor,
)
from headrace.io._csv import decode_csv
from headrace.io._examples import (
    encode_example,
    encode_sequence_example,
    parse_example,
    parse_single_example,
    parse_single_sequence_example,
)
from headrace.io._features import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from headrace.io._files import read_file
from headrace.io._tfds import parse_tfds_example
from headrace.io._writer import TFRecordWriter, finish_shards

__all__ = [
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "TFRecordWriter",
    "VarLenFeature",
    "decode_compressed",
    "decode_csv",
    "decode_idx",
    "decode_npy",
    "decode_npz",
    "decode_raw",
    "encode_example",
    "encode_sequence_example",
    "finish_shards",
    "parse_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "parse_tensor",
    "parse_tfds_example",
    "read_file",
    "serialize_tensor",
]
