"""The rules that stand in for libraries' functions, and the checks that they are held to."""

import functools
import platform
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from .reporting import REPORT

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

#: Elsewhere, C compilers merge a multiplication with an addition, which rounds differently.
ROUNDS_EACH_STEP = platform.machine().lower() in ("x86_64", "amd64")


class _Mode:
    #: Set while a library gives its own answer, for a check.
    plain = False


MODE = _Mode()


def is_checked(call: int) -> bool:
    return call in (1, 32) or call % 1024 == 0


@dataclass
class Rule:
    """Takes over the calls of a function that it can match bit for bit.

    `fused` has the function's parameters, and changes none of its arguments. It leaves a call to
    the library by returning None or by raising, so every error that users see is the library's.
    """

    name: str
    fused: Function
    #: Whether a result of `fused` is the same as the library's. None if calls cannot be repeated.
    matches: Callable[[Any, Any], bool] | None
    #: Sorts calls into kinds that run different code, such as filters. Each kind is checked.
    kind: Function | None = None
    is_on: bool = True

    def around(self, original: Function) -> Function:
        """What to call in place of `original`."""
        fused, kind, name = self.fused, self.kind, self.name
        calls: dict[Hashable, int] = {}

        def call(*args: Any, **kwargs: Any) -> Any:
            result = None
            if self.is_on and not MODE.plain:
                try:
                    result = fused(*args, **kwargs)
                    key = kind(*args, **kwargs) if kind and result is not None else None
                    count = calls.get(key, 0) + 1
                except Exception:
                    result = None
            if result is None:
                return original(*args, **kwargs)
            if self.matches and is_checked(count):
                expected = plainly(original, *args, **kwargs)
                if not self.check(result, expected):
                    return expected
            calls[key] = count
            REPORT.fused[name] += 1
            return result

        return call

    def check(self, result: Any, expected: Any) -> bool:
        """Compares the two, and withdraws the rule if they differ."""
        REPORT.checks += 1
        if self.matches and not plainly(self.matches, result, expected):
            self.is_on = False
            REPORT.refused.add(f"{self.name}, whose result differed from the library's in a check")
        return self.is_on


def plainly(function: Function, *args: Any, **kwargs: Any) -> Any:
    """Calls the function with every rule off."""
    before, MODE.plain = MODE.plain, True
    try:
        return function(*args, **kwargs)
    finally:
        MODE.plain = before


@dataclass
class Patch:
    #: A module, a class, or a dict of functions.
    owner: Any
    key: Any
    #: Makes the replacement from the original.
    make: Callable[[Any], Any]

    def apply(self) -> None:
        is_dict = isinstance(self.owner, dict)
        original = self.owner[self.key] if is_dict else getattr(self.owner, self.key)
        replacement = self.make(original)
        if callable(replacement):
            functools.update_wrapper(replacement, original)
            # TorchScript compiles the library's own source.
            replacement.__prepare_scriptable__ = lambda: original
        if is_dict:
            self.owner[self.key] = replacement
        else:
            setattr(self.owner, self.key, replacement)


#: Every patch, by the module that declares it. Declaring one changes nothing.
PATCHES: dict[str, list[Patch]] = {}


def patch(owner: Any, *keys: Any) -> Callable[[F], F]:
    """Declares a function that is given the library's own, and returns what replaces it."""

    def declare(make: F) -> F:
        PATCHES.setdefault(make.__module__, []).extend(Patch(owner, key, make) for key in keys)
        return make

    return declare


def rule(
    name: str,
    owner: Any,
    *keys: Any,
    matches: Callable[[Any, Any], bool] | None,
    kind: Function | None = None,
    when: bool = True,
) -> Callable[[F], F]:
    """Declares the `fused` function of a rule. The key is by default the end of the name."""

    def declare(fused: F) -> F:
        around = Rule(name, fused, matches, kind, when).around
        for key in keys or [name.rpartition(".")[2]]:
            PATCHES.setdefault(fused.__module__, []).append(Patch(owner, key, around))
        return fused

    return declare
