"""What a cache in files must know of a function, to tell when its results might change."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import marshal
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from headrace._compiler.analysis.effects import Effects
from headrace._compiler.analysis.reads import Reads
from headrace._compiler.reading.bytecode import codes_in

_BY_VERSION = sys.stdlib_module_names | {"", "headrace", "numpy"}
"""Packages whose version, or Python's, says all."""
_SMALL_PACKAGE_FILES = 300
_HASHED_BYTES = 1 << 20
_TINY_PACKAGE_FILES = 10
_IMPORT = re.compile(rb"^( *)(?:import|from) +(\w+)", re.MULTILINE)
_FEW_TEXTS = 1000


class Identity(NamedTuple):
    """As `Identity` in the engine."""

    code: str
    installed: str
    unseen: str | None
    is_as_in_format_1: bool
    files: list[str]


def identity_of(function: Any, has_key: bool) -> Identity:
    """The user's key stands for what cannot be read, and for the function's own state."""
    effects = Effects(function)
    reads = effects.hashed_reads(without_own_state=has_key)
    packages = reads.packages - _BY_VERSION
    is_pure = effects.obstacle is None
    return Identity(
        code=reads.digest,
        installed=_installed(reads.library_code, packages),
        unseen=next(iter(reads.unreadable), None),
        # That format knew nothing of other packages' code or files, and made arrays of lists.
        is_as_in_format_1=is_pure and not packages and not effects.returns_lists,
        files=[] if is_pure else sorted(set(_named_paths(reads))),
    )


def content_key_if_known(value: Any) -> str | None:
    """A hash of an object's contents, if they can be read."""
    reads = Reads(value, hashes=True)
    return None if reads.unreadable else reads.digest


def _installed(functions: list[FunctionType], packages: set[str]) -> str:
    """A hash of installed packages' files, and of these functions of theirs as they were loaded."""
    digests: dict[str, str] = {}
    pending = set(packages)
    while pending:
        name = pending.pop()
        digests[name], imported = _package(name, tuple(sys.path))
        pending |= imported - digests.keys() - _BY_VERSION
    loaded = [
        (
            marshal.dumps([code.co_code for code in codes_in(function.__code__)], 2),
            _options(function),
        )
        for function in functions
        if str(function.__globals__.get("__name__")).split(".")[0] in packages
    ]
    present = sorted(item for item in digests.items() if item[1])
    return hashlib.sha256(repr((present, loaded)).encode()).hexdigest()


def _options(function: FunctionType) -> list[tuple[str, Any]]:
    """The public numbers and strings of its module that it reads, which a program may have set."""
    names = {name for code in codes_in(function.__code__) for name in code.co_names}
    found = ((name, function.__globals__.get(name)) for name in sorted(names) if name[:1] != "_")
    return [(name, value) for name, value in found if type(value) in (bool, int, float, str)]


@functools.cache
def _package(name: str, _path: tuple[str, ...]) -> tuple[str, frozenset[str]]:
    """A hash of a package's code, and the packages that it leaves its work to if it is small."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    files = [found for place in places if place for found in _code_files(Path(place))]
    digest, imported = hashlib.sha256(), set()
    for label, path in sorted(files):
        with open(path, "rb") as file:
            start = file.read(_HASHED_BYTES)
        digest.update(f"{label} {path.stat().st_size} {zlib.crc32(start)}".encode())
        if len(files) <= _SMALL_PACKAGE_FILES and path.suffix == ".py":
            # Within the functions of a larger package, most imports are of optional extras.
            is_tiny = len(files) <= _TINY_PACKAGE_FILES
            imported |= {word for indent, word in _IMPORT.findall(start) if is_tiny or not indent}
    return digest.hexdigest() if files else "", frozenset(word.decode() for word in imported)


def _code_files(place: Path) -> Iterator[tuple[str, Path]]:
    if place.is_file():
        yield place.name, place
    for folder, _, names in os.walk(place):
        for name in names:
            if name.endswith((".py", ".so", ".pyd")):
                yield Path(folder, name).relative_to(place).as_posix(), Path(folder, name)


def _named_paths(reads: Reads) -> Iterator[str]:
    """The files and folders that its texts name, or might once they exist."""
    codes = (code for code in reads.objects if type(code) is CodeType)
    literals = {value for code in codes for value in code.co_consts if type(value) is str}
    for text in reads.texts:
        if not re.fullmatch(r"(?!.*://)(?=.*\w)[^\0\n\ud800-\udfff]{1,4096}", text):
            continue
        path = os.path.expanduser(text)
        if os.path.exists(path):
            yield path
            continue
        # The start of a name that the function goes on to compute, as in f"photos/img_{n}.png".
        start = re.split(r"[{%*?]", path)[0]
        folder = os.path.dirname(start)
        if (
            (text in literals or start != path)
            and re.search(r"\w", folder)
            and os.path.isdir(folder)
        ):
            yield folder
        elif len(reads.texts) < _FEW_TEXTS and re.search(r"\w\.\w{1,8}$", path):
            yield path
