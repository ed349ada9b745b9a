"""A quick look at all that a function holds, for whether it may have changed."""

from __future__ import annotations

import contextlib
import gc
import operator
import pickle
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from headrace._compiler.analysis.reads import Reads
from headrace._compiler.reading.classes import is_library

_LONG = 1000
_LARGE_BYTES = 1 << 16


class Glance:
    """Sees any assignment, and any change of length. Only pickling sees all of the large data."""

    def __init__(self, function: Any) -> None:
        self._holders: list[Any] = []
        self._long: list[Any] = []
        self._memory: list[Any] = []
        self._iterators: list[Any] = []
        for thing in Reads(function).objects:
            self._add(thing)
        self._references, self._numbers = gc.get_referents(*self._holders), self._measure()

    def _add(self, thing: Any) -> None:
        if issubclass(type(thing), getattr(sys.modules.get("torch"), "Tensor", ())):
            with contextlib.suppress(TypeError, RuntimeError):
                self._add(thing.detach().numpy())
        elif isinstance(thing, np.ndarray | bytearray):
            self._memory += [thing] * (np.asarray(thing).nbytes <= _LARGE_BYTES)
        elif isinstance(thing, list | dict | set | deque) and len(thing) > _LONG:
            self._long.append(thing)
        elif isinstance(thing, Iterator):
            self._iterators.append(thing)
        elif not isinstance(thing, FunctionType | type | ModuleType):
            self._holders.append(thing)
        elif not is_library(thing):
            if isinstance(thing, FunctionType):
                self._holders += thing.__globals__, vars(thing), *(thing.__closure__ or ())
            else:
                self._holders += (
                    gc.get_referents(vars(thing)) if isinstance(thing, type) else [vars(thing)]
                )

    def _measure(self) -> list[Any]:
        sums = (zlib.crc32(np.asarray(data).tobytes()) for data in self._memory)
        return [*map(len, self._long), *sums, *map(pickle.dumps, self._iterators)]

    def is_unchanged(self) -> bool:
        now = gc.get_referents(*self._holders)
        return (
            len(now) == len(self._references)
            and all(map(operator.is_, now, self._references))
            and self._measure() == self._numbers
        )
