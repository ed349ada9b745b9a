"""Open files, h5py's objects and LMDB's environments, which a worker opens again by their names."""

from __future__ import annotations

import functools
import importlib
import io
import os
from typing import Any

_LMDB_FLAGS = ("subdir", "lock", "readahead", "meminit")


def reduce_database(value: Any) -> Any:
    """For what is open only to be read, and has no position that calls would share."""
    kind = type(value)
    library = kind.__module__.split(".")[0]
    if library == "h5py" and kind.__name__ in ("File", "Group", "Dataset"):
        if value.file.mode == "r" and os.path.isfile(value.file.filename):
            name = None if kind.__name__ == "File" else value.name
            return _in_hdf5, (os.path.abspath(value.file.filename), value.file.swmr_mode, name)
    elif kind.__name__ == "Environment" and library in ("builtins", "lmdb"):
        flags = value.flags()
        if flags["readonly"]:
            options = tuple((name, flags[name]) for name in _LMDB_FLAGS)
            return _lmdb, (os.path.abspath(value.path()), value.info()["max_readers"], options)
    return NotImplemented


def reduce_file(value: Any) -> Any:
    """Each worker gets a position of its own, which starts where the parent's is."""
    is_file = type(value) in (io.TextIOWrapper, io.BufferedReader, io.FileIO)
    if not is_file or value.closed or value.writable() or not isinstance(value.name, str):
        return NotImplemented
    text = {"encoding": value.encoding, "errors": value.errors} if "b" not in value.mode else {}
    return _file, (os.path.abspath(value.name), value.mode, text, value.tell())


def _file(path: str, mode: str, text: dict[str, Any], position: int) -> Any:
    file = open(path, mode, **text)  # noqa: SIM115
    file.seek(position)
    return file


def _in_hdf5(path: str, swmr: bool, name: str | None) -> Any:
    file = importlib.import_module("h5py").File(path, "r", swmr=swmr)
    return file if name is None else file[name]


@functools.cache
def _lmdb(path: str, readers: int, options: tuple[tuple[str, bool], ...]) -> Any:
    """LMDB allows a process to open an environment only once."""
    lmdb = importlib.import_module("lmdb")
    return lmdb.open(path, readonly=True, max_readers=readers, max_dbs=128, **dict(options))
