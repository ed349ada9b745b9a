"""A function, with all that it captures, as one file of shared memory."""

from __future__ import annotations

import contextlib
import hashlib
import io
import math
import mmap
import os
import pickle
import sys
import types
import zlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace import _errstate, _pickling
from headrace._compiler.analysis.reads import Reads
from headrace._compiler.reading.classes import is_library
from headrace._drawing import TORCH, global_generators
from headrace._errors import PipelineError
from headrace._pitfalls import Pitfalls
from headrace._processes import handles, settings

if TYPE_CHECKING:
    from headrace._function import Function

_ALIGNMENT = 64
MOST_AUTOMATIC_BYTES = 1 << 30
_OBJECTS_WEIGHT = 4
"""Arrays are shared by all workers. Other objects count for more, since each has its own."""


def memory_file() -> int:
    """A file with no name, which the size of `/dev/shm` does not limit."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("headrace")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class TooLargeError(PipelineError):
    pass


class _Bounded(io.BytesIO):
    """Takes a pickle and its arrays, and stops the pickler once they pass a size."""

    def __init__(self, most_bytes: float) -> None:
        self.buffers: list[pickle.PickleBuffer] = []
        self._room = most_bytes

    def _use(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise TooLargeError("it holds too much to copy")

    def write(self, data: Any, /) -> int:
        self._use(_OBJECTS_WEIGHT * memoryview(data).nbytes)
        return super().write(data)

    def add_buffer(self, buffer: pickle.PickleBuffer) -> None:
        self._use(buffer.raw().nbytes)
        self.buffers.append(buffer)


class Packing(_pickling.Pickler):
    """Keeps arrays and tensors apart, and has workers open files again.

    Where nobody asked for processes, the program's own modules go by value, since importing one
    might do anything.
    """

    def __init__(
        self, is_automatic: bool, *, reopens_files: bool = False, most_bytes: float = math.inf
    ) -> None:
        file = _Bounded(most_bytes)
        self.buffers = file.buffers
        self._is_automatic, self._reopens_files = is_automatic, reopens_files or not is_automatic
        self._global_generators = {id(it): name for name, it in global_generators().items()}
        super().__init__(file.add_buffer, file)

    def goes_by_value(self, module: types.ModuleType) -> bool:
        is_source = str(vars(module).get("__file__")).endswith(".py")
        is_own = self._is_automatic and is_source and not is_library(module)
        return is_own or super().goes_by_value(module)

    def reducer_override(self, value: Any) -> Any:
        if type(value) is getattr(sys.modules.get("torch"), "Tensor", None):
            if self._is_automatic and value.device.type != "cpu":
                raise TypeError(f"it holds a tensor on {value.device}")
            with contextlib.suppress(TypeError, RuntimeError):
                return sys.modules["torch"].from_numpy, (value.numpy(),)
        if name := self._global_generators.get(id(value)):
            return _global_generator, (name,)
        reduced = handles.reduce_database(value)
        if reduced is NotImplemented and isinstance(value, io.IOBase):
            reduced = handles.reduce_file(value) if self._reopens_files else NotImplemented
            # Cloudpickle would pass a copy of a text file's contents off as the file.
            if reduced is NotImplemented and type(value) is io.TextIOWrapper and value.fileno() > 2:
                raise TypeError(f"it holds the open file {value.name}")
        return super().reducer_override(value) if reduced is NotImplemented else reduced

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.file.getbuffer())
        digest.update(repr([zlib.crc32(buffer.raw()) for buffer in self.buffers]).encode())
        return digest.hexdigest()

    def to_file(self) -> int:
        """A new file with all that was dumped, for `reader`."""
        parts = [self.file.getbuffer(), *(buffer.raw() for buffer in self.buffers)]
        descriptor = memory_file()
        with open(descriptor, "wb", closefd=False) as file:
            pickle.dump([len(part) for part in parts], file)
            for part in parts:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                file.write(part)
        return descriptor


def _global_generator(name: str) -> Any:
    """So that `from random import random` still means the generator that gets the seeds."""
    return __import__("torch").default_generator if name == TORCH else global_generators()[name]


def reader(descriptor: int) -> Callable[[], Any]:
    """What gives each value that was dumped, in turn. Arrays are copied on write."""
    memory = mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)
    sizes, end, parts = pickle.Unpickler(memory).load(), memory.tell(), []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        parts.append(memoryview(memory)[start:end])
    return pickle.Unpickler(io.BytesIO(parts[0]), buffers=parts[1:]).load


def fingerprint(value: Any, is_automatic: bool, most_bytes: float = math.inf) -> str | None:
    """A hash that changes with the value's state, if it can be pickled in so many bytes."""
    packing = Packing(is_automatic, most_bytes=most_bytes)
    try:
        packing.dump(value)
    except Exception:
        return None
    return packing.fingerprint()


def why_not_by_itself(function: Function) -> str | None:
    """Why calling it in processes might give other results than calling it in order."""
    effects = function.effects()
    if effects.writes:
        return effects.writes[0].cause
    if generators := effects.reads.generators:
        return f"its calls share a {type(generators[0]).__name__}"
    if function.is_source:
        return None
    if effects.draws:
        return effects.draws[0].cause
    return f"{effects.reads.handles[0]}, which is not plain data" if effects.reads.handles else None


def state_of(function: Function) -> str:
    """A fingerprint of a function that may go to processes by itself, or else why it may not."""
    if why := why_not_by_itself(function):
        raise PipelineError(why)
    packing = Packing(is_automatic=True, most_bytes=MOST_AUTOMATIC_BYTES)
    try:
        packing.dump(function.call)
    except TooLargeError:
        raise
    except Exception as error:
        raise PipelineError(f"it cannot be pickled: {error}") from error
    return packing.fingerprint()


def _own_code(reads: Reads) -> list[Any]:
    """The program's own modules and classes that the function can reach."""
    found: list[Any] = [sys.modules.get("__main__")]
    for thing in reads.objects:
        if type(thing) is types.FunctionType:
            found.append(sys.modules.get(thing.__globals__.get("__name__", "")))
        elif isinstance(thing, type | types.ModuleType):
            found.append(thing)
    return [owner for owner in dict.fromkeys(found) if owner is not None and not is_library(owner)]


def _variables(owners: list[Any], names: set[str]) -> Iterator[tuple[Any, str, Any]]:
    """What the code may read in those that a worker imports, and so has as they were at first."""
    for owner in owners:
        module = sys.modules.get(owner.__module__) if isinstance(owner, type) else owner
        if module and _pickling.is_importable(module):
            for name in sorted(vars(owner).keys() & names):
                value = vars(owner)[name]
                is_method = isinstance(owner, type) and hasattr(type(value), "__get__")
                # What cannot be pickled is left to the worker's own import.
                if not (name.startswith("__") or is_method) and fingerprint(value, False):
                    yield owner, name, value


class Shipment(NamedTuple):
    call: Any
    unpacks: bool
    is_automatic: bool
    seeded: tuple[str, ...]
    pitfalls: Pitfalls
    errstate: dict[str, Any] | None


def pack(function: Function, known: str | None) -> tuple[str, int] | None:
    """A fingerprint and a new file for a step's function, unless the fingerprint is `known`."""
    is_automatic = function.is_automatic
    reads = Reads(function.call)
    owners = _own_code(reads)
    packing = Packing(is_automatic, most_bytes=MOST_AUTOMATIC_BYTES if is_automatic else math.inf)
    try:
        packing.dump(settings.current(it for it in owners if isinstance(it, types.ModuleType)))
        how = function.unpacks, is_automatic, function.seeded, function.pitfalls, _errstate.strict
        packing.dump(Shipment(function.call, *how))
        packing.dump([] if is_automatic else list(_variables(owners, reads.names)))
    except TooLargeError:
        raise
    except Exception as error:
        if is_automatic:
            raise PipelineError(f"it cannot be pickled: {error}") from error
        raise PipelineError(
            f"{function.name} cannot be sent to worker processes: {error}. Make locks and "
            "connections within the function, or use num_parallel_calls= for threads."
        ) from error
    if (found := packing.fingerprint()) == known:
        return None
    if is_automatic and (why := why_not_by_itself(function)):
        raise PipelineError(why)
    return found, packing.to_file()


def unpack(descriptor: int) -> Shipment:
    """Sets this process up as the parent is."""
    load = reader(descriptor)
    settings.apply(load())
    shipment = load()
    _errstate.strict = shipment.errstate
    for owner, name, value in load():
        # An equal value stays, since the module's code may know it by its identity.
        ours = fingerprint(vars(owner)[name], False) if name in vars(owner) else None
        if ours is None or ours != fingerprint(value, False):
            with contextlib.suppress(AttributeError):
                setattr(owner, name, value)
    return shipment
