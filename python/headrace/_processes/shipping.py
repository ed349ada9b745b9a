"""A function, with all that it captures, as one file of shared memory.

A worker imports modules afresh, so it would miss what the program has assigned in them since. The
globals and class attributes that the function can reach in the program's own modules go with it.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import mmap
import os
import pickle
import random
import site
import sys
import sysconfig
import tempfile
import types
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace import _native, _pickling
from headrace._errors import PipelineError

_ALIGNMENT = 64
_GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)
_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(_pickling.__file__),
    )
)


def memory_file() -> int:
    """A file with no name, which the size of `/dev/shm` does not limit."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("headrace")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Survey(_pickling.Pickler):
    """Pickles, and notes the random generators and the program's own code that it meets."""

    def __init__(self) -> None:
        self.file = io.BytesIO()
        self.buffers: list[pickle.PickleBuffer] = []
        super().__init__(self.file, self.buffers.append)
        self.generators: list[Any] = []
        self.owners: dict[Any, None] = {}
        self.names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, _GENERATORS) or (kind.__module__, kind.__name__) == _TORCH_GENERATOR:
            self.generators.append(value)
        else:
            self._note_code(value)
        return super().reducer_override(value)

    def _note_code(self, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            self.names |= _pickling.names_in(value.__code__)[1]
            self._note_owner(sys.modules.get(value.__globals__.get("__name__", "")))
            if (wrapped := getattr(value, "__wrapped__", None)) is not None:
                self._note_code(wrapped)
        elif isinstance(value, types.ModuleType):
            self._note_owner(value)
        elif isinstance(value, type):
            for base in value.__mro__:
                if base not in self.owners and _is_own(sys.modules.get(base.__module__)):
                    self.owners[base] = None
                    for method in vars(base).values():
                        if _is_method(method):
                            self._note_code(
                                getattr(method, "__func__", getattr(method, "fget", method))
                            )

    def _note_owner(self, module: types.ModuleType | None) -> None:
        if _is_own(module):
            self.owners[module] = None

    def settings(self) -> Iterator[tuple[Any, str, Any]]:
        """Each owner, name and value that the code may read, including what pickling them adds."""
        seen: set[tuple[Any, str]] = set()
        while fresh := [
            (owner, name)
            for owner in self.owners
            for name in sorted(vars(owner).keys() & self.names)
            if (owner, name) not in seen and not name.startswith("__")
        ]:
            seen.update(fresh)
            for owner, name in fresh:
                value = vars(owner)[name]
                if not (isinstance(owner, type) and _is_method(value)):
                    yield owner, name, value

    def fingerprint(self) -> str:
        sums = [zlib.crc32(buffer.raw()) for buffer in self.buffers]
        return hashlib.sha256(self.file.getvalue() + repr(sums).encode()).hexdigest()


_TORCH_GENERATOR = ("torch._C", "Generator")


def _is_method(value: Any) -> bool:
    return hasattr(type(value), "__get__")


def _is_own(module: types.ModuleType | None) -> bool:
    """Whether a worker imports it by name, though it is no installed library."""
    path = vars(module).get("__file__") if module else None
    if not module or not path or path.startswith(_LIBRARIES):
        return False
    return _pickling.is_importable_module(module.__name__)


def _survey_of(value: Any) -> _Survey | None:
    survey = _Survey()
    try:
        survey.dump(value)
    except Exception:
        return None
    return survey


def pack(function: Any, known: str | None) -> tuple[str, int] | None:
    """A fingerprint and a new file for a step's function, unless the fingerprint is `known`."""
    survey = _Survey()
    try:
        survey.dump(
            ([os.path.abspath(path) for path in sys.path], os.getcwd(), _native.set_limits({}))
        )
        survey.dump((function.call, function.unpacks))
    except Exception as error:
        raise PipelineError(
            f"{function.name} cannot be sent to worker processes: {error}. Open files, locks and "
            "connections within the function, or use num_parallel_calls= for threads."
        ) from error
    for setting in survey.settings():
        # What cannot be pickled is left to the worker's own import.
        if _survey_of(setting):
            survey.dump(setting)
    survey.dump(None)
    fingerprint = survey.fingerprint()
    if fingerprint == known:
        return None
    parts = [survey.file.getbuffer(), *(buffer.raw() for buffer in survey.buffers)]
    descriptor = memory_file()
    with open(descriptor, "wb", closefd=False) as file:
        pickle.dump([len(part) for part in parts], file)
        for part in parts:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(part)
    return fingerprint, descriptor


def unpack(descriptor: int) -> tuple[Any, bool]:
    """The function, and whether it takes a tuple spread out. Its arrays are copied on write."""
    memory = mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)
    sizes, end, parts = pickle.Unpickler(memory).load(), memory.tell(), []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        parts.append(memoryview(memory)[start:end])
    load = pickle.Unpickler(io.BytesIO(parts[0]), buffers=parts[1:]).load
    sys.path[:], folder, limits = load()
    os.chdir(folder)
    _native.set_limits(limits)
    call, unpacks = load()
    in_use = [call]
    for owner, name, value in iter(load, None):
        # An equal value stays, since the module's code may know it by its identity.
        ours, theirs = _survey_of(vars(owner).get(name)), _survey_of(value)
        if (
            name not in vars(owner)
            or not (ours and theirs)
            or ours.fingerprint() != theirs.fingerprint()
        ):
            with contextlib.suppress(AttributeError):
                setattr(owner, name, value)
        in_use.append(vars(owner).get(name))
    _reseed(
        [
            generator
            for survey in map(_survey_of, in_use)
            if survey
            for generator in survey.generators
        ]
    )
    return call, unpacks


def _reseed(generators: list[Any]) -> None:
    """Every worker has the same copy of each generator, and would draw the same numbers."""
    fresh = functools.partial(random.SystemRandom().getrandbits, 63)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(fresh())
    for generator in (np.random, random, *generators):
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)(fresh()).state
        elif hasattr(generator, "manual_seed"):
            generator.manual_seed(fresh())
        else:
            generator.seed()
