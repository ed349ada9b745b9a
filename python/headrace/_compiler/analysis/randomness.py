"""Finding sources of randomness, other than headrace's, that a cache would freeze."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace._compiler.analysis.references import attribute_names, codes_in, is_library, references
from headrace._compiler.reading.captured import MISSING, class_member, is_atom
from headrace._compiler.reading.known import words
from headrace._compiler.reading.obstacle import name_of

_RANDOM_MODULES = words("numpy.random random _random secrets uuid albumentations imgaug")
_FRAMEWORKS = words("torch torchvision tensorflow keras kornia timm posix nt")
_RANDOM_NAMES = words("""
    rand randn randint randperm rand_like randn_like randint_like bernoulli multinomial normal
    poisson dropout Generator ColorJitter AutoAugment RandAugment TrivialAugmentWide AugMix
    GaussianBlur GaussianNoise ElasticTransform MixUp CutMix""")
_RANDOM_METHODS = words("uniform_ normal_ bernoulli_ random_ exponential_")
# Common words, which draw only in these libraries, and only if no seed is passed.
_UNSEEDED_CALLS = {
    "pandas": words("sample"),
    "polars": words("sample shuffle"),
    "datasets": words("shuffle train_test_split"),
    "sklearn": words("shuffle train_test_split"),
    "torch": words("rsample sample"),
}
_SEED_ARGUMENTS = words("random_state seed")


def _module_and_name(thing: Any) -> tuple[str, str]:
    if isinstance(thing, ModuleType):
        return thing.__name__, ""
    named = thing if isinstance(getattr(thing, "__name__", None), str) else type(thing)
    return str(getattr(named, "__module__", "")), named.__name__


def _is_random(thing: Any) -> bool:
    owner = getattr(thing, "__self__", None) if callable(thing) else None
    if owner is not None and not isinstance(owner, ModuleType | type) and _is_random(owner):
        return True
    module, name = _module_and_name(thing)
    if any(f"{module}.".startswith(f"{source}.") for source in _RANDOM_MODULES):
        return True
    is_named_so = "random" in f"{module}.{name}".lower() and not name.startswith("stateless")
    return module.split(".")[0] in _FRAMEWORKS and (name in _RANDOM_NAMES or is_named_so)


def outside_randomness(function: Any) -> str | None:
    """The name of a source of randomness, other than headrace's, that a function can reach."""
    seen: dict[int, Any] = {}
    names = {"__call__", "__init__", "__getitem__", "__iter__", "forward"}
    owners: list[Any] = []
    pending = [function]
    while pending:
        while pending:
            thing = pending.pop()
            if is_atom(thing) or isinstance(thing, np.ndarray) or id(thing) in seen:
                continue
            seen[id(thing)] = thing
            if _is_random(thing):
                return name_of(thing).replace("numpy.", "np.")
            if type(thing) is FunctionType:
                if is_library(thing):
                    pending.append(getattr(thing, "__wrapped__", None))
                    continue
                names |= attribute_names(thing)
                pending += (found for _, found in references(thing))
            elif isinstance(thing, list | tuple | set | frozenset):
                pending += thing
            elif isinstance(thing, dict):
                pending += thing.values()
            elif isinstance(thing, functools.partial):
                pending += thing.func, thing.args, thing.keywords
            elif isinstance(thing, MethodType | staticmethod | classmethod):
                pending += thing.__func__, getattr(thing, "__self__", None)
            elif isinstance(thing, property):
                pending.append(thing.fget)
            else:
                owners.append(thing)
        # An object's attributes count once some code that was reached names them.
        for owner in owners:
            pending += (part for part in _attributes(owner, names) if id(part) not in seen)
        pending = [part for part in pending if not (is_atom(part) or isinstance(part, np.ndarray))]
    in_place = (f"Tensor.{name}" for name in sorted(names & _RANDOM_METHODS))
    return next(in_place, None) or _unseeded_call(list(seen.values()), names)


def _unseeded_call(reached: list[Any], names: set[str]) -> str | None:
    """A call such as `frame.sample()`. What a method is called on is not known without running
    it, so this goes by the libraries that were reached and the words that the code uses."""
    own = [thing for thing in reached if type(thing) is FunctionType and not is_library(thing)]
    holders = (thing for thing in reached if not is_library(type(thing)))
    names = names.difference(
        (function.__name__ for function in own), *(getattr(it, "__dict__", ()) for it in holders)
    )
    constants = (c for f in own for code in codes_in(f.__code__) for c in code.co_consts)
    if any(type(constant) is tuple and _SEED_ARGUMENTS & set(constant) for constant in constants):
        return None
    for module, _ in map(_module_and_name, reached):
        library = module.split(".")[0]
        if library == "torch" and "distributions" not in {*module.split("."), *names}:
            continue
        if calls := _UNSEEDED_CALLS.get(library, frozenset()) & names:
            return f"{library}'s {min(calls)}"
    return None


def _attributes(owner: Any, names: set[str]) -> Iterator[Any]:
    cls = owner if isinstance(owner, type) else type(owner)
    state = getattr(owner, "__dict__", {})
    if isinstance(owner, ModuleType):
        yield from (state[name] for name in names if name in state and not is_library(owner))
    elif not (owner is cls and is_library(cls)):
        # There is no telling which parts a library's callable uses, as with a `Compose`.
        hook = class_member(cls, "__call__")
        uses_all = type(hook) is FunctionType and is_library(hook)
        yield from (value for name, value in state.items() if uses_all or name in names)
        for name in names:
            member = class_member(cls, name)
            if type(member).__name__ == "member_descriptor" and owner is not cls:
                yield getattr(owner, name, None)
            elif member is not MISSING and not hasattr(member, "__objclass__"):
                yield member
