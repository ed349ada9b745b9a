"""Reading files, and parsing and writing records."""

from headrace.io._files import read_file
from headrace.io.arrays import decode_csv, decode_idx, decode_npy, decode_npz

__all__ = [
    "decode_csv",
    "decode_idx",
    "decode_npy",
    "decode_npz",
    "read_file",
]
