"""Reading files, and parsing and writing records."""

from headrace.io._files import read_file

__all__ = [
    "read_file",
]
