"""The ways in which a tokenizer can be named: a file, a folder, a Hub name or an object."""

from __future__ import annotations

import functools
import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from headrace import _native
from headrace._errors import DataError, NotFoundError, PipelineError, WrongTypeError
from headrace._frameworks import needing

_MODEL_FILES = ("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
#: What a later file says takes the place of what an earlier one does.
_CONFIG_FILES = (
    "special_tokens_map.json",
    "tokenizer_config.json",
    "chat_template.json",
    "chat_template.jinja",
    "additional_chat_templates/tool_use.jinja",
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(?<!\.json)(?<!\.model)")
_MOST_HELD = 8


@dataclass(frozen=True)
class Source:
    """A tokenizer as the kernels take it, with the settings that `transformers` keeps beside it."""

    name: str
    """A file's path, or the name of a `HeldTokenizer`."""
    uses_file_settings: bool = True
    padding_side: str | None = None
    truncation_side: str | None = None
    split_special_tokens: bool = False
    special_tokens: tuple[tuple[str, str], ...] = ()
    templates: tuple[tuple[str, str], ...] = ()

    @property
    def pad_token(self) -> str | None:
        return dict(self.special_tokens).get("pad_token")


def _has_base(thing: Any, package: str, *names: str) -> bool:
    return any(
        base.__name__ in names and base.__module__.partition(".")[0] == package
        for base in type(thing).__mro__
    )


def is_of_transformers(thing: Any) -> bool:
    """Whether it is a tokenizer of `transformers` that runs on the `tokenizers` library."""
    return _has_base(thing, "transformers", "TokenizersBackend", "PreTrainedTokenizerFast")


def is_tokenizer(thing: Any) -> bool:
    return (
        is_of_transformers(thing)
        or _has_base(thing, "tokenizers", "Tokenizer", "BaseTokenizer")
        or _has_base(thing, "sentencepiece", "SentencePieceProcessor")
    )


def describe(tokenizer: Any) -> Source:
    """It is quick enough for every call, and follows changes to the object or the folder."""
    if type(tokenizer) is Source:
        return tokenizer
    if isinstance(tokenizer, (str, bytes, os.PathLike)):
        path = os.fsdecode(tokenizer)
        if os.path.isdir(path):
            return _of_folder(path)
        is_name = type(tokenizer) is str and _HUB_NAME.fullmatch(path) and not os.path.exists(path)
        return _of_folder(_download(path)) if is_name else Source(path)
    if not is_tokenizer(tokenizer):
        raise WrongTypeError(
            f"a {type(tokenizer).__name__} is no tokenizer that runs natively. Give a fast "
            "tokenizer of transformers, a file, a folder or a name on the Hub."
        )
    if not is_of_transformers(tokenizer):
        return Source(hold(tokenizer).name)
    return Source(
        hold(tokenizer).name,
        uses_file_settings=False,
        padding_side=tokenizer.padding_side,
        truncation_side=tokenizer.truncation_side,
        split_special_tokens=bool(tokenizer.split_special_tokens),
        special_tokens=tuple(
            it for it in tokenizer.special_tokens_map.items() if type(it[1]) is str
        ),
        templates=_templates(tokenizer.chat_template),
    )


def chat_arguments(tokenizer: Any, template: str | None) -> tuple[str, str, str | None, Any]:
    """The tokenizer's name, its templates without tools and with them, and its special tokens."""
    source = describe(tokenizer)
    if source == Source(source.name) and os.path.isfile(source.name):
        source = replace(_settings_in(os.path.dirname(source.name)), name=source.name)
    templates = dict(source.templates)
    plain = templates.get("default") if template is None else templates.get(template, template)
    if plain is None:
        raise PipelineError(
            "chat: the tokenizer has no chat template. Use that of the model's instruction-tuned "
            "version, or pass one as chat_template=."
        )
    with_tools = templates.get("tool_use") if template is None else None
    return source.name, plain, with_tools, dict(source.special_tokens)


def _templates(stated: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(stated, list):
        return tuple((entry["name"], entry["template"]) for entry in stated)
    return (("default", stated),) if isinstance(stated, str) else tuple((stated or {}).items())


_held: dict[int, tuple[Any, Any, _native.HeldTokenizer]] = {}
"""By an object's id: the object, its state, and its native copy. The latest comes last."""


def hold(tokenizer: Any) -> _native.HeldTokenizer:
    """A native copy of a tokenizer object, which is made again if the object has changed."""
    inner = getattr(tokenizer, "_tokenizer", tokenizer)
    if hasattr(inner, "serialized_model_proto"):
        state, contents = (inner.vocab_size(),), inner.serialized_model_proto
    else:
        parts = inner.normalizer, inner.pre_tokenizer, inner.post_processor
        added = inner.get_added_tokens_decoder()
        # `transformers` sets these two anew for each call.
        sizes = None if is_of_transformers(tokenizer) else (inner.truncation, inner.padding)
        state = (*map(repr, parts), len(added), inner.get_vocab_size(False), sizes)  # type: ignore[assignment]
        contents = lambda: inner.to_str().encode()  # noqa: E731
    known = _held.get(id(inner))
    if known is None or known[1] != state:
        known = _held[id(inner)] = inner, state, _native.HeldTokenizer(contents())
        for stale in list(_held)[:-_MOST_HELD]:
            _held.pop(stale, None)
    return known[2]


@functools.cache
def _download(name: str) -> str:
    with needing("huggingface_hub", f"{name!r} is no file or folder, and a name on the Hub"):
        import huggingface_hub
    try:
        return str(
            huggingface_hub.snapshot_download(name, allow_patterns=[*_MODEL_FILES, *_CONFIG_FILES])
        )
    except (OSError, ValueError) as error:
        raise NotFoundError(
            f"the tokenizer {name!r} is no file or folder, and could not be had from the Hugging "
            "Face Hub. Check the name, and log in with `hf auth login` if the model is gated."
        ) from error


def _of_folder(folder: str) -> Source:
    paths = (os.path.join(folder, name) for name in _MODEL_FILES)
    if (path := next(filter(os.path.exists, paths), None)) is None:
        raise NotFoundError(
            f"{folder} holds no tokenizer.json and no SentencePiece model. Load it with "
            "transformers.AutoTokenizer, and pass that object."
        )
    return replace(_settings_in(folder), name=path)


def _settings_in(folder: str) -> Source:
    paths = [path for name in _CONFIG_FILES if os.path.exists(path := os.path.join(folder, name))]
    return _read_settings(tuple((os.path.abspath(it), os.stat(it).st_mtime_ns) for it in paths))


@functools.lru_cache(_MOST_HELD)
def _read_settings(files: tuple[tuple[str, int], ...]) -> Source:
    config: dict[str, Any] = {}
    templates: dict[str, str] = {}
    for path in (Path(path) for path, _version in files):
        try:
            text = path.read_text("utf-8-sig")
            stated = {} if path.suffix == ".jinja" else json.loads(text)
        except ValueError as error:
            raise DataError(f"{path}: {error}. Save the tokenizer again.") from None
        config |= {key: value for key, value in stated.items() if value is not None}
        templates |= _templates(stated.get("chat_template"))
        if path.suffix == ".jinja":
            templates["default" if path.stem == "chat_template" else path.stem] = text
    tokens = {key: it.get("content") if isinstance(it, dict) else it for key, it in config.items()}
    return Source(
        "",
        uses_file_settings=False,
        padding_side=config.get("padding_side"),
        truncation_side=config.get("truncation_side"),
        split_special_tokens=bool(config.get("split_special_tokens")),
        special_tokens=tuple(
            (key, it) for key, it in tokens.items() if key.endswith("_token") and type(it) is str
        ),
        templates=tuple(templates.items()),
    )
