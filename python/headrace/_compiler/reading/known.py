"""The functions and methods that are known to have no side effects. All others are not."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import posixpath
import re
import sys
import typing
from types import FunctionType
from typing import Any

import numpy as np

from headrace._compiler.reading import bytecode, stand_ins
from headrace._compiler.tensorflow_rules import rule_for

FRESH = "fresh"
"""The result shares nothing with the arguments."""
VIEW = "view"
"""The result may be an argument, or a view of one."""
STRUCTURE = "structure"
"""It arranges or inspects the items of containers, and does not compute with them."""
HEADRACE = "headrace"
"""One of headrace's own functions of an element."""

_KINDS: dict[int, str] = {}


def declare(kind: str, module: Any, names: str) -> None:
    """Adds functions of a module to the list. Each also needs a rule in the tracer."""
    found = (getattr(module, name, None) for name in names.split())
    _KINDS.update({id(function): kind for function in found if function is not None})


declare(FRESH, np, """
    all allclose amax amin any append arange argmax argmin argsort argwhere around array
    array_equal average bincount ceil choose clip column_stack compress concat concatenate convolve
    copy corrcoef correlate count_nonzero cov cross cumprod cumsum delete diff digitize dot dstack
    dtype empty empty_like eye finfo flatnonzero full full_like hamming hanning histogram hstack
    identity iinfo indices inner insert interp isclose isin isscalar issubdtype kron linspace
    logspace max mean median meshgrid min nan_to_num nanmax nanmean nanmedian nanmin nanstd nansum
    ndim nonzero ones ones_like outer packbits pad percentile prod promote_types ptp quantile repeat
    result_type roll round searchsorted select shape size sort stack std sum take take_along_axis
    tensordot tile trace tri tril triu unique unpackbits unravel_index var vstack where zeros
    zeros_like""")  # fmt: skip
declare(VIEW, np, """
    array_split asanyarray asarray ascontiguousarray astype atleast_1d atleast_2d atleast_3d
    broadcast_to diag diagonal dsplit einsum expand_dims flip fliplr flipud frombuffer hsplit imag
    moveaxis permute_dims ravel real reshape rollaxis rot90 split squeeze swapaxes transpose unstack
    vsplit""")  # fmt: skip
_builtins = sys.modules["builtins"]
declare(FRESH, _builtins, """
    abs ascii bin bytes chr complex divmod float format hex int oct ord pow range repr round
    str""")  # fmt: skip
declare(STRUCTURE, _builtins, """
    all any bool callable dict enumerate filter frozenset getattr hasattr isinstance issubclass iter
    len list map max min next reversed set slice sorted sum super tuple type zip""")  # fmt: skip
declare(STRUCTURE, functools, "partial reduce")
declare(STRUCTURE, typing, "cast")
declare(STRUCTURE, operator, "getitem delitem is_ not_")
declare(STRUCTURE, bytecode, "is_in")
declare(FRESH, bytecode, "join_text")
declare(FRESH, operator, "neg pos invert abs index")
declare(
    FRESH,
    math,
    " ".join(name for name in dir(math) if name[0] != "_" and callable(getattr(math, name))),
)
declare(FRESH, posixpath, "basename dirname join normpath split splitext")
declare(FRESH, sys.modules["os"], "fspath fsdecode fsencode")
_KINDS.update(
    {id(function): FRESH for function in bytecode.OPERATORS.values() if id(function) not in _KINDS}
)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FRESH_METHODS = words("""
    all any argmax argmin argsort astype clip cumprod cumsum dot flatten item max mean min nonzero
    prod repeat round searchsorted std sum take tobytes tolist type var bit_length is_integer
    capitalize casefold count decode encode endswith find format index isalnum isalpha isdigit
    islower isnumeric isspace isupper join ljust lower lstrip partition removeprefix removesuffix
    replace rfind rjust rpartition rsplit rstrip split splitlines startswith strip title upper zfill
    as_posix joinpath with_name with_suffix as_list get_shape numpy set_shape""")
VIEW_METHODS = words("diagonal ravel reshape squeeze swapaxes transpose view")
READING_METHODS = words("copy get items keys values _asdict _replace")
CHANGING_METHODS = words(
    "add append clear discard extend fill insert pop popitem remove reverse setdefault sort update"
)
METHODS = FRESH_METHODS | VIEW_METHODS | READING_METHODS | CHANGING_METHODS

_PUBLIC_MODULES = (
    "headrace.audio",
    "headrace.image",
    "headrace.io",
    "headrace.random",
    "headrace.text",
    "headrace.video",
    "headrace.volume",
)


def is_ours(thing: Any) -> bool:
    """Whether a function or class is defined in headrace, and is no stand-in for another's."""
    module = str(getattr(thing, "__module__", ""))
    return module.startswith("headrace.") and module != stand_ins.__name__


def is_path_class(cls: type) -> bool:
    return cls.__module__.startswith("pathlib") and "Path" in cls.__name__


def is_tensorflow(cls: type, *names: str) -> bool:
    """Whether it is one of these classes of TensorFlow's."""
    return cls.__name__ in names and cls.__module__.startswith("tensorflow.")


def is_frozen_dataclass(cls: type) -> bool:
    return bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))


def _is_element_function(function: FunctionType) -> bool:
    name = function.__name__
    modules = ["headrace"] if name in ("cast", "one_hot") else _PUBLIC_MODULES
    modules = ["headrace._kernel"] if name == "apply" else modules
    return any(getattr(sys.modules.get(module), name, None) is function for module in modules)


def kind_of(function: Any) -> str | None:
    if id(function) in _KINDS:
        return _KINDS[id(function)]
    if rule_for(function):
        return FRESH
    if type(function) is FunctionType:
        return HEADRACE if is_ours(function) and _is_element_function(function) else None
    if type(function) is np.ufunc:
        return FRESH if getattr(np, function.__name__, None) is function else None
    if isinstance(function, type):
        if is_ours(function) and is_frozen_dataclass(function):
            return HEADRACE
        if is_tensorflow(function, "FixedLenFeature", "FixedLenSequenceFeature", "VarLenFeature"):
            return FRESH
        is_path = is_path_class(function)
        is_scalar = issubclass(function, np.generic) and function.__module__ in (
            "numpy",
            "ml_dtypes",
        )
        is_error = (
            issubclass(function, BaseException) and type(function.__init__) is not FunctionType
        )
        return VIEW if is_scalar else FRESH if is_path or is_error else None
    if type(function) is type(np.pad) and function.__module__ in ("numpy.linalg", "numpy.fft"):
        return FRESH
    return None


@functools.cache
def parameters(function: Any) -> tuple[str, ...]:
    """The names of the positional parameters of a listed function, or of a method of arrays."""
    if type(function) is np.ufunc:
        return ("x",) * function.nin + ("out",) * function.nout
    if isinstance(function, str):
        function = getattr(np.ndarray, function, None)
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        # Before NumPy 2.4, what is written in C has its signature only in its docstring.
        head = re.match(r"\s*(a\.)?\w+\((.*?)(\*|\)\n)", function.__doc__ or "", re.DOTALL)
        if not head:
            return ()
        listed = re.sub(r"\(.*?\)", "group", head[2]).replace("[", "").replace("]", "").split(",")
        names = (name.partition("=")[0].strip() for name in listed)
        return (*["self"] * bool(head[1]), *filter(str.isidentifier, names))
    return tuple(p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
