"""Other libraries' random generators: reading, setting and seeding them in about a microsecond.

Their own methods take ten times as long, which is more than many a sample does. So a Mersenne
Twister's words are reached in place, once a scratch generator has shown that they lie there.
"""

from __future__ import annotations

import ctypes
import functools
import json
import random
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from headrace import _native

_WORDS_BYTES = 624 * 4


class Generator:
    """One generator, whose state is bytes.

    Attributes:
        seeding: How `_native.Seeder` seeds it: words to fill, bytes to clear, and what to call.
    """

    seeding: tuple[Any, Sequence[Any], Callable[..., Any] | None]

    def get(self) -> bytes:
        raise NotImplementedError

    def set(self, state: bytes) -> None:
        raise NotImplementedError


def _view(address: int, length: int) -> memoryview:
    return memoryview((ctypes.c_char * length).from_address(address)).cast("B")


class _Python(Generator):
    def __init__(self, generator: random.Random) -> None:
        self._generator = generator
        self._state = _view(id(generator) + object.__basicsize__, 4 + _WORDS_BYTES)
        forget = functools.partial(setattr, generator, "gauss_next", None)
        self.seeding = self._state[4:], [self._state[:4]], forget

    @classmethod
    @functools.cache
    def fits(cls) -> bool:
        scratch = random.Random(0)
        if random.Random.__basicsize__ < object.__basicsize__ + 4 + _WORDS_BYTES:
            return False
        *words, place = scratch.getstate()[1]
        return cls(scratch).get() == struct.pack("=625I", place, *words)

    def get(self) -> bytes:
        kept = self._generator.gauss_next  # type: ignore[attr-defined]
        return self._state.tobytes() + (b"" if kept is None else struct.pack("d", kept))

    def set(self, state: bytes) -> None:
        self._state[:], kept = state[: 4 + _WORDS_BYTES], state[4 + _WORDS_BYTES :]
        self._generator.gauss_next = struct.unpack("d", kept)[0] if kept else None  # type: ignore[attr-defined]


class _RandomState(Generator):
    def __init__(self, generator: Any) -> None:
        self._alive = generator, generator._bit_generator
        self._state = _view(generator._bit_generator.ctypes.state_address, _WORDS_BYTES + 4)
        self._normal = _view(id(generator) + self._normal_offset(), 16)
        self.seeding = self._state[:-4], [self._state[-4:], self._normal], None

    @staticmethod
    @functools.cache
    def _normal_offset() -> int:
        """Where a flag and the normal draw that was kept for later lie. Negative if not found."""
        scratch = np.random.RandomState(0)
        scratch.standard_normal()
        kept = struct.pack("=i4xd", *scratch.get_state()[3:])  # type: ignore[index]
        return _view(id(scratch), np.random.RandomState.__basicsize__).tobytes().find(kept)

    @classmethod
    @functools.cache
    def fits(cls) -> bool:
        scratch = np.random.RandomState(0)
        state: Any = scratch.get_state()
        expected = struct.pack("=625I16x", *state[1], state[2])
        return cls._normal_offset() > 0 and cls(scratch).get() == expected

    def get(self) -> bytes:
        return self._state.tobytes() + self._normal.tobytes()

    def set(self, state: bytes) -> None:
        self._state[:], self._normal[:] = state[:-16], state[-16:]


class _Torch(Generator):
    """Seeded through its state, so that `torch.initial_seed()` stays what the program set."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        kind: Any = type(generator)
        length = self._length_of_object(kind)
        self._object = _view(generator._cdata, length) if length else None
        self._seen: tuple[bytes | None, bytes] = None, b""

    @staticmethod
    @functools.cache
    def _length_of_object(kind: Any) -> int:
        """How many bytes of the C++ object show every draw, or 0 if that is not known."""
        scratch, seed = kind(), 0x1234_5678_9ABC_DEF1
        scratch.manual_seed(seed)
        start = _view(scratch._cdata, _WORDS_BYTES).tobytes().find(struct.pack("=Q", seed))
        # The seed, three counters, the words, and a kept normal of each width.
        length, torch = start + 24 + _WORDS_BYTES + 24, sys.modules["torch"]
        seen = set()
        for dtype in (torch.float32, torch.float32, torch.float64, torch.float64) * (start >= 0):
            torch.randn(1, generator=scratch, dtype=dtype, device="cpu")
            seen.add(_view(scratch._cdata, length).tobytes())
        return length if len(seen) == 4 else 0

    @functools.cached_property
    def seeding(self) -> tuple[Any, Sequence[Any], Callable[..., Any] | None]:  # type: ignore[override]
        seeded = self._generator.get_state()
        state = memoryview(seeded.numpy())
        # After the seed: words left, whether seeded, the next word, the words, and kept normals.
        state[8:] = struct.pack("=iiQ", 624, 1, 0).ljust(len(state) - 8, b"\0")
        return state[24 : 24 + 624 * 8], [], functools.partial(self._generator.set_state, seeded)

    @functools.cached_property
    def _scratch(self) -> tuple[Any, memoryview]:
        state = self._generator.get_state()
        return state, memoryview(state.numpy())

    def get(self) -> bytes:
        now = None if self._object is None else self._object.tobytes()
        if now is None or now != self._seen[0]:
            self._seen = now, self._generator.get_state().numpy().tobytes()
        return self._seen[1]

    def set(self, state: bytes) -> None:
        tensor, items = self._scratch
        items[:] = state
        self._generator.set_state(tensor)


class _Other(Generator):
    """Any generator, through its public methods."""

    def __init__(
        self, get: Callable[[], Any], put: Callable[[Any], Any], seed: Callable[[int], Any]
    ) -> None:
        self._get, self._put = get, put
        self.seeding = None, [], seed

    def get(self) -> bytes:
        return json.dumps(self._get(), default=lambda array: array.tolist()).encode()

    def set(self, state: bytes) -> None:
        self._put(json.loads(state))


def _bit_generator(bits: Any) -> Generator:
    put, name = functools.partial(setattr, bits, "state"), bits.state["bit_generator"]

    def seed_pcg(seed: int) -> None:
        state = {"state": seed * 0x2360ED051FC65DA44385DF649FCCF645 % 2**128, "inc": seed << 1 | 1}
        bits.state = {"bit_generator": name, "state": state, "has_uint32": 0, "uinteger": 0}

    if name.startswith("PCG64"):
        return _Other(lambda: bits.state, put, seed_pcg)
    return _Other(lambda: bits.state, put, lambda seed: put(type(bits)(seed).state))


def _wrap(generator: Any) -> Generator:
    if isinstance(generator, np.random.BitGenerator):
        return _bit_generator(generator)
    if isinstance(generator, np.random.RandomState):
        kind: Any = type(generator._bit_generator)
        if kind is np.random.MT19937 and _RandomState.fits():
            return _RandomState(generator)
        return _Other(
            lambda: generator.get_state(legacy=False),
            generator.set_state,
            lambda seed: generator.set_state({**kind(seed).state, "has_gauss": 0, "gauss": 0.0}),
        )
    if isinstance(generator, random.Random):
        if type(generator) is random.Random and _Python.fits():
            return _Python(generator)
        return _Other(
            generator.getstate,
            lambda state: generator.setstate((state[0], tuple(state[1]), state[2])),
            generator.seed,
        )
    return _Torch(generator)


def generator_in(value: Any) -> Any | None:
    """The object that holds the state, if `value` is a generator that can be seeded."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator
    if isinstance(value, (np.random.BitGenerator, np.random.RandomState, random.Random)):
        return None if isinstance(value, random.SystemRandom) else value
    torch = sys.modules.get("torch")
    return (
        value if torch and type(value) is torch.Generator and value.device.type == "cpu" else None
    )


def global_generators() -> list[Any]:
    """Those of PyTorch, if it is loaded, of NumPy and of `random`."""
    torch = sys.modules.get("torch")
    others = [np.random.mtrand._rand, random._inst]
    return [torch.default_generator, *others] if torch else others


def wrap(generators: Iterable[Any]) -> list[Generator]:
    """Each of `generators` once, in their order."""
    return [_wrap(generator) for generator in {id(g): g for g in generators}.values()]


def seeder(generators: Iterable[tuple[int, Generator]]) -> _native.Seeder:
    """What seeds these generators. Each one's seeds follow from its number."""
    return _native.Seeder([(number, *generator.seeding) for number, generator in generators])
