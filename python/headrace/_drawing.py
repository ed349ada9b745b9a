"""The random generators that a step's function can draw from, and a seed for each element."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace import _generators
from headrace._generators import Generator

TORCH = "torch's generator"


def global_generators() -> dict[str, Any]:
    found = {"random": random._inst, "np.random": np.random.mtrand._rand}
    # Another thread may be in the middle of importing it.
    torch = getattr(sys.modules.get("torch"), "__dict__", {}).get("default_generator")
    return found if torch is None else found | {TORCH: torch}


def within_reach(held: Iterable[Any] = ()) -> dict[str, Generator]:
    """The global generators and those that a function holds, by name."""
    found = global_generators()
    for number, thing in enumerate(held, 1):
        generator = _generators.generator_in(thing)
        if generator is not None and all(generator is not other for other in found.values()):
            found[f"a captured {type(thing).__name__} ({number})"] = generator
    return dict(zip(found, _generators.wrap(found.values()), strict=True))


def states_of(generators: dict[str, Generator]) -> dict[str, bytes]:
    return {name: generator.get() for name, generator in generators.items()}


def draw_seed(name: str) -> int:
    """63 bits from one of the global generators."""
    generator = global_generators()[name]
    if name == TORCH:
        torch = sys.modules["torch"]
        return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))
    return (
        random.getrandbits(63)
        if name == "random"
        else int(generator.randint(2**63, dtype=np.int64))
    )


def seeded(
    call: Callable[..., Any], generators: Iterable[Generator], seeds: Iterable[int]
) -> Callable[..., Any]:
    """`call`, with the generators set from the next of `seeds` each time."""
    numbers, seed = iter(seeds), _generators.seeder(enumerate(generators)).seed

    def call_seeded(*args: Any) -> Any:
        seed(next(numbers))
        return call(*args)

    return call_seeded
