"""Calls of Hugging Face's tokenizers, traced.

Each is made twice on the traced element, natively and by the tokenizer itself, and stays native
only if the two agree.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _tokenizers, text
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle
from headrace._compiler.reading.tokenizer_calls import one_at_a_time
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import Symbolic, Traced, examples, varies
from headrace._kernel import apply
from headrace._values import Origin

if TYPE_CHECKING:
    from headrace._compiler.tracing.tracer import Tracer

#: A `model_max_length` above this stands for none.
_NO_LIMIT = 10**20
#: The keys of an encoding, in the order in which `tokenize` gives them, and how to ask for each.
_FIELDS = {
    "attention_mask": "return_mask",
    "token_type_ids": "return_token_type_ids",
    "special_tokens_mask": "return_special_tokens_mask",
}
#: The other arguments that `_encode` follows. Any further one must have its default.
_FOLLOWED = frozenset({
    "text", "text_pair", "text_target", "add_special_tokens", "padding", "truncation", "max_length",
    "pad_to_multiple_of", "padding_side", "return_tensors", "return_attention_mask", "verbose",
    "return_token_type_ids", "return_special_tokens_mask", "is_split_into_words",
})  # fmt: skip
_CHAT_FOLLOWED = frozenset({
    "conversation", "tools", "chat_template", "add_generation_prompt", "tokenize", "padding",
    "truncation", "max_length", "return_tensors", "return_dict", "kwargs",
})  # fmt: skip


class Encoding(dict[str, Any]):
    """What a call gives. Its items are attributes too."""

    __getattr__ = dict.__getitem__


def described(tracer: Tracer, value: Any) -> Any:
    """A tokenizer as a constant, with the trace kept to its present state. Others are returned."""
    if not _tokenizers.is_tokenizer(value):
        return value
    # The guard keeps the native copy alive.
    held = tracer.captured.read_computed(value, "held", _tokenizers.hold)
    return held and tracer.captured.read_computed(value, "described", _tokenizers.describe)


def _lacks(what: str) -> Obstacle:
    return Obstacle(f"a tokenizer's {what} has no native form", OWN_MAP)


def _arguments(real: Any, args: list[Any], kwargs: Any, followed: frozenset[str]) -> dict[str, Any]:
    """All the arguments of a call by name, if those that are not `followed` have their defaults."""
    signature = inspect.signature(real)
    bound = signature.bind(*args, **kwargs)
    for name, value in bound.arguments.items():
        if name not in followed and (varies(value) or value != signature.parameters[name].default):
            raise _lacks(f"`{', '.join(value) if name == 'kwargs' else name}=`")
    bound.apply_defaults()
    return dict(bound.arguments)


def call(tracer: Tracer, real: Any, tokenizer: Any, name: str, args: list[Any], kwargs: Any) -> Any:
    """`real(*args, **kwargs)`, which is the method `name` of `tokenizer`."""
    tracer.check_plain((args, kwargs), "gives a tokenizer")
    tracer.rec.watch((args, kwargs))
    source = described(tracer, tokenizer)
    expected = one_at_a_time(_try_out)(real, tokenizer, examples(args), examples(kwargs))
    if not _tokenizers.is_of_transformers(tokenizer):
        found = _encode_plainly(tracer, tokenizer, source, args, kwargs)
        expected = {key: getattr(expected, key) for key in found}
    elif name == "apply_chat_template":
        given = _arguments(real, args, kwargs, _CHAT_FOLLOWED)
        found = _apply_template(tracer, tokenizer, source, given, expected)
    else:
        given = _arguments(real, args, kwargs, _FOLLOWED)
        found = _encode(tracer, tokenizer, source, given, expected)
    if not _agrees(examples(found), expected):
        raise Obstacle("the native tokenizer differs from this one here", OWN_MAP)
    return found


def _try_out(real: Any, tokenizer: Any, args: list[Any], kwargs: Any) -> Any:
    """Makes the call, and undoes what it leaves in the tokenizer, which a cache would notice."""
    if not _tokenizers.is_of_transformers(tokenizer):
        return real(*args, **kwargs)
    inner = tokenizer.backend_tokenizer
    truncation, padding, warned = inner.truncation, inner.padding, tokenizer.deprecation_warnings
    tokenizer.deprecation_warnings = dict(warned)
    try:
        return real(*args, **kwargs)
    finally:
        tokenizer.deprecation_warnings = warned
        inner.enable_truncation(**truncation) if truncation else inner.no_truncation()
        inner.enable_padding(**padding) if padding else inner.no_padding()


def _agrees(found: Any, expected: Any) -> bool:
    if isinstance(expected, Mapping):
        return list(found) == list(expected) and all(_agrees(found[k], expected[k]) for k in found)
    if hasattr(expected, "tolist"):
        return bool(found.tolist() == expected.tolist() and str(found.dtype) == str(expected.dtype))
    return bool(found == expected)


def _tokenize(tracer: Tracer, keys: list[str], *args: Any, **options: Any) -> dict[str, Any]:
    """The ids and those other `keys`, as int64."""
    keys = [key for key in _FIELDS if key in keys]
    options |= {_FIELDS[key]: True for key in keys} | {"dtype": np.int64}
    arrays = tracer.call_ours(text.tokenize, list(args), options)
    return dict(zip(["input_ids", *keys], arrays if keys else [arrays], strict=True))


def _encode_plainly(
    tracer: Tracer, tokenizer: Any, source: Any, args: Any, kwargs: Any
) -> Encoding:
    """`encode` of the `tokenizers` library."""
    if (
        not 0 < len(args) <= 2
        or kwargs.keys() - {"add_special_tokens"}
        or kind_of(args[0]) is not str
    ):
        raise _lacks("`encode` with these arguments")
    splits = tracer.captured.read_computed(tokenizer, "encode_special_tokens")
    options = {"text_pair": (*args, None)[1], "split_special_tokens": splits, **kwargs}
    arrays = _tokenize(tracer, ["attention_mask", "token_type_ids"], args[0], source, **options)
    names = ("ids", "attention_mask", "type_ids")
    return Encoding(zip(names, (it.as_kind(list) for it in arrays.values()), strict=True))


def _sizing(tracer: Tracer, tokenizer: Any, given: dict[str, Any]) -> tuple[bool, dict[str, Any]]:
    """Whether a call pads, and the options of `tokenize` that cut and pad as it does."""
    padding, truncation, length = given["padding"], given["truncation"], given["max_length"]
    if varies((padding, truncation)):
        raise _lacks("`padding=` or `truncation=` that varies")
    if truncation is None and length is not None and padding is False:
        truncation = True
    padding = {True: "longest", False: "do_not_pad"}.get(
        padding, getattr(padding, "value", padding)
    )
    names = {True: "longest_first", False: "do_not_truncate", None: "do_not_truncate"}
    truncation = names.get(truncation, getattr(truncation, "value", truncation))
    if length is None:
        most = tracer.captured.read_computed(tokenizer, "model_max_length")
        length = most if most <= _NO_LIMIT else None
    pads = padding == "longest" or (padding == "max_length" and length is not None)
    return pads, {
        "max_length": length,
        "truncation": truncation,
        "pad": pads and padding == "max_length",
        "pad_to_multiple_of": given.get("pad_to_multiple_of") if pads else None,
        "padding_side": given.get("padding_side"),
    }


def _is_text(value: Any) -> bool:
    return kind_of(value) is str


def _encode(
    tracer: Tracer, tokenizer: Any, source: Any, given: dict[str, Any], expected: Any
) -> Any:
    """`tokenizer(...)` or `tokenizer.encode(...)`. What is `expected` tells the keys."""
    tracer.captured.read_computed(
        tokenizer, "model_input_names", lambda it: [*it.model_input_names]
    )
    pads, options = _sizing(tracer, tokenizer, given)
    is_words, form = given.get("is_split_into_words", False), given["return_tensors"]
    options |= {"add_special_tokens": given["add_special_tokens"], "is_split_into_words": is_words}
    keys = list(expected) if isinstance(expected, Mapping) else []
    if varies([value for key, value in given.items() if key.startswith(("return_", "is_"))]):
        raise _lacks("option that varies")

    def encode(first: Any, second: Any, keys: list[str]) -> dict[str, Any]:
        is_list = type(first) is list and bool(first) and all(map(_is_text, first))
        if is_list and not is_words and not (pads or form):
            pairs = zip(first, second or [None] * len(first), strict=True)
            rows = [_tokenize(tracer, keys, a, source, text_pair=b, **options) for a, b in pairs]
            return {key: [row[key].as_kind(list) for row in rows] for key in rows[0]}
        if not (is_list and (pads or is_words)) and not _is_text(first):
            raise _lacks("call on anything but a string, or a list of them")
        is_batch = is_list and not is_words
        second = second if is_batch or tracer.truth(second) else None
        arrays = _tokenize(tracer, keys, first, source, text_pair=second, **options)
        return {key: _in_form(tracer, array, form, is_batch) for key, array in arrays.items()}

    target = given.get("text_target")
    if target is not None and hasattr(type(tokenizer), "_switch_to_target_mode"):
        raise _lacks("target language")
    if given["text"] is None:
        found = encode(target, None, keys)
    else:
        found = encode(given["text"], given["text_pair"], keys)
        if target is not None:
            found["labels"] = encode(target, None, [])["input_ids"]
    return Encoding((key, found[key]) for key in keys) if keys else found["input_ids"]


def _in_form(tracer: Tracer, array: Traced, form: Any, is_batch: bool) -> Traced:
    """The array as `return_tensors=form` has it."""
    if form is None:
        return array.as_kind(list)
    if form not in ("np", "pt"):
        raise _lacks(f"`return_tensors={form!r}`")
    array = array if is_batch else tracer.get_item(array, None)
    return array if form == "np" else _as_tensor(tracer, array)


def _apply_template(
    tracer: Tracer, tokenizer: Any, source: Any, given: dict[str, Any], expected: Any
) -> Any:
    if getattr(tokenizer, "sanitize_control_tokens", False) or varies(given["chat_template"]):
        raise _lacks("`apply_chat_template` with these settings")
    if isinstance(examples(given["conversation"])[0], list | tuple):
        raise _lacks("`apply_chat_template` on a batch")
    name, template, with_tools, tokens = _tokenizers.chat_arguments(source, given["chat_template"])
    params = {
        "tokenizer": name,
        "chat_template": template,
        "tool_template": with_tools,
        "variables": tokens | given["kwargs"],
        "add_generation_prompt": given["add_generation_prompt"],
        "output": "text",
    }
    inputs = ["chat", given["conversation"], given["tools"]]
    written = tracer.call_ours(apply, inputs, params)
    if not tracer.truth(given["tokenize"]):
        return written
    given |= {"text": written, "text_pair": None, "add_special_tokens": False}
    return _encode(tracer, tokenizer, source, given, expected)


# A trace only passes PyTorch's tensors on. Those that a tokenizer gives can also lose an axis.


def _as_tensor(tracer: Tracer, array: Traced) -> Traced:
    tensor = Traced(tracer.rec, tracer.rec.trace.mark(array.register, Origin.TORCH), "object", 0)
    tracer.tensors[id(tensor)] = tensor, array
    return tensor


def tensor_item(tracer: Tracer, tensor: Traced, index: Any) -> Traced:
    array = tracer.tensors[id(tensor)][1]
    if type(index) is not int or array.ndim != 2:
        raise Obstacle("it computes with a PyTorch tensor", "leave out return_tensors")
    return _as_tensor(tracer, tracer.call(operator.getitem, [array, index], {}))


class TensorMethod(Symbolic):
    """`squeeze` or `flatten`."""

    def __init__(self, tracer: Tracer, tensor: Traced, name: str) -> None:
        if name not in ("squeeze", "flatten"):
            raise Obstacle("it computes with a PyTorch tensor", "leave out return_tensors")
        self.tracer, self.array, self.name = tracer, tracer.tensors[id(tensor)][1], name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Traced:
        if kwargs or (args and self.name == "flatten"):
            raise Obstacle("it computes with a PyTorch tensor", "leave out return_tensors")
        method: Callable[..., Any] = self.tracer.call_method
        return _as_tensor(self.tracer, method(self.array, self.name, list(args), {}))
