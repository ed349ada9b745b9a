"""What a program has set in its interpreter and its libraries, which a fresh worker would lack."""

from __future__ import annotations

import collections
import importlib
import os
import pickle
import sys
import warnings
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from headrace import _native, _pickling
from headrace._compiler.reading.classes import is_library
from headrace._processes.launching import THREAD_COUNTS

_PLAIN = frozenset({type(None), bool, int, float, str})
_SMALL_PACKAGE_MODULES = 150


class Settings(NamedTuple):
    path: list[str]
    folder: str
    limits: Any
    environment: dict[str, str]
    options: dict[str, dict[str, bytes]]
    """For each module of a library, its pickled variables."""
    warning_filters: list[Any]
    torch_dtype: str | None


def current(own_modules: Iterable[ModuleType]) -> Settings:
    torch = sys.modules.get("torch")
    dtype = str(torch.get_default_dtype()).removeprefix("torch.") if torch else None
    return Settings(
        [os.path.abspath(path) for path in sys.path],
        os.getcwd(),
        _native.set_limits({}),
        dict(os.environ),
        _options(own_modules),
        [rule for rule in warnings.filters if rule[2].__module__ == "builtins"],
        None if dtype == "float32" else dtype,
    )


def _options(own_modules: Iterable[ModuleType]) -> dict[str, dict[str, bytes]]:
    """There is no telling which variables were assigned, so it takes all that look like options.

    These are the numbers and strings with upper-case names. In a module that the program has
    imported itself, any public ones count, and so do functions of its own that it has put there.
    """
    modules = {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name.split(".")[0] not in _WITHOUT_OPTIONS
    }
    sizes = collections.Counter(name.split(".")[0] for name in modules)
    named = {id(value) for own in own_modules for value in list(vars(own).values())}
    found = {}
    for name, module in modules.items():
        is_named = id(module) in named
        if (is_named or sizes[name.split(".")[0]] <= _SMALL_PACKAGE_MODULES) and is_library(module):
            variables = list(vars(module).items())
            plain = {
                key: value
                for key, value in variables
                if type(value) in _PLAIN and key[:1] != "_" and (is_named or key.isupper())
            }
            patches = {
                key: _pickling.dumps(value)
                for key, value in variables
                if is_named and type(value) is FunctionType and _is_patch(value)
            }
            if plain or patches:
                found[name] = {"": pickle.dumps(plain), **patches}
    return found


_WITHOUT_OPTIONS = sys.stdlib_module_names | {"headrace", "numpy", "__main__"}


def _is_patch(function: FunctionType) -> bool:
    return not is_library(function) and function.__globals__.get("__name__") in sys.modules


class _Options:
    """A finder that sets a module's options as soon as it is imported."""

    def __init__(self) -> None:
        self.options: dict[str, dict[str, bytes]] = {}

    def set_in(self, module: ModuleType) -> None:
        pickled = self.options.get(module.__name__, {})
        values = {key: pickle.loads(value) for key, value in pickled.items()}
        variables = vars(module)
        for key, value in (values.pop("", {}) | values).items():
            # A variable that holds an object here is no option, but the module's own business.
            if key in values or (key in variables and type(variables[key]) in _PLAIN):
                variables[key] = value

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.options:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and type(spec.loader) is SourceFileLoader:
            run = spec.loader.exec_module

            def run_and_set(module: ModuleType) -> None:
                run(module)
                self.set_in(module)

            spec.loader.exec_module = run_and_set  # type: ignore[method-assign]
        return spec


_on_import = _Options()


def apply(settings: Settings) -> None:
    """Makes this worker like its parent."""
    sys.path[:] = settings.path
    os.chdir(settings.folder)
    _native.set_limits(settings.limits)
    for name in os.environ.keys() - settings.environment.keys() - set(THREAD_COUNTS):
        del os.environ[name]
    os.environ.update(settings.environment)
    warnings.resetwarnings()
    warnings.filters[:] = settings.warning_filters  # type: ignore[index]
    _on_import.options = settings.options
    if _on_import not in sys.meta_path:
        sys.meta_path.insert(0, _on_import)
    for name in settings.options.keys() & sys.modules.keys():
        _on_import.set_in(sys.modules[name])
    if settings.torch_dtype or "torch" in sys.modules:
        torch = importlib.import_module("torch")
        torch.set_default_dtype(getattr(torch, settings.torch_dtype or "float32"))
