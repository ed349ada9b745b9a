"""The calls and attributes of Hugging Face's tokenizers that have a native form."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any

from headrace._tokenizers import is_of_transformers, is_tokenizer

_METHODS = ("__call__", "encode", "apply_chat_template")
_STEPS = (*_METHODS, "_encode_plus", "_batch_encode_plus", "_convert_encoding")


def _is_stock(tokenizer: Any) -> bool:
    """Whether it is of `transformers`, and nothing has replaced the methods that all share."""
    return is_of_transformers(tokenizer) and all(
        name not in vars(tokenizer)
        and getattr(type(tokenizer), name, _is_stock).__module__.startswith(
            ("transformers.tokenization_utils", __name__)
        )
        for name in _STEPS
    )


def call_of(function: Any) -> tuple[Any, str] | None:
    """The tokenizer and the name of the method, if `function` is such a call."""
    if type(function) is BuiltinMethodType:
        owner = function.__self__
        return (owner, "encode") if function.__name__ == "encode" and is_tokenizer(owner) else None
    is_method = type(function) is MethodType
    owner, name = (function.__self__, function.__name__) if is_method else (function, "__call__")
    return (owner, name) if name in _METHODS and _is_stock(owner) else None


def is_special_token(owner: Any, name: str) -> bool:
    """Whether it is an attribute such as `eos_token_id`, which is a string, a number or `None`."""
    is_named = name.endswith(("_token", "_token_id")) and is_of_transformers(owner)
    return is_named and name.removesuffix("_id") in owner.SPECIAL_TOKENS_ATTRIBUTES


_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """`transformers` keeps a call's truncation and padding in the tokenizer, so calls that overlap
    would use each other's."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with _lock:
            return function(*args, **kwargs)

    return call
