"""Functions on conversations and on strings: one `str` or `bytes`, or an array of any shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from headrace import _tokenizers
from headrace._kernel import apply

if TYPE_CHECKING:
    import os
    from collections.abc import Mapping, Sequence

    from numpy.typing import ArrayLike, DTypeLike

    Side = Literal["left", "right"]

__all__ = ["chat", "hash_bucket", "lookup", "packed_inputs", "split", "to_number", "tokenize"]


def tokenize(
    text: ArrayLike,
    tokenizer: Any,
    *,
    text_pair: ArrayLike | None = None,
    is_split_into_words: bool = False,
    add_special_tokens: bool = True,
    split_special_tokens: bool | None = None,
    max_length: int | None = None,
    truncation: bool | str | None = None,
    truncation_side: Side | None = None,
    pad: bool = False,
    pad_id: int | None = None,
    pad_to_multiple_of: int | None = None,
    padding_side: Side | None = None,
    return_mask: bool = False,
    return_token_type_ids: bool = False,
    return_special_tokens_mask: bool = False,
    return_offsets_mapping: bool = False,
    return_word_ids: bool = False,
    dtype: DTypeLike = np.int32,
) -> Any:
    """The token ids of `text`, along a new last axis. An array is padded to its longest row.

    With any of the `return_` options it gives a tuple: the ids, and then those arrays in the order
    in which they are listed here.

    Args:
        text: `bytes` are read as UTF-8.
        tokenizer: A tokenizer of `transformers`, `tokenizers` or `sentencepiece`; the local path
            of a `tokenizer.json`, a SentencePiece model or a folder with either; or a model's name
            on the Hugging Face Hub. It is loaded once.
        text_pair: A second text for each row, such as the passage for a question.
        is_split_into_words: Whether the last axis of `text` lists the words of one text.
        add_special_tokens: Whether to add such tokens as `[CLS]` and `[SEP]`.
        split_special_tokens: Whether `"[SEP]"` in a text is plain text. By default it is the token.
        max_length: The most ids to keep, special tokens included. Without it, any truncation and
            padding that a file or a `tokenizers` object sets apply.
        truncation: Which text of a pair is cut: `"longest_first"`, the default, `"only_first"` or
            `"only_second"`. `False` cuts nothing, so that `max_length` only sets the padding.
        truncation_side: The end that is cut; by default the tokenizer's.
        pad: Whether to pad every row to `max_length`.
        pad_id: What to pad with; by default the tokenizer's padding token.
        pad_to_multiple_of: Pads on to a multiple of this length.
        padding_side: The end that is padded; by default the tokenizer's.
        return_mask: Adds 1 for a token and 0 for padding.
        return_token_type_ids: Adds which text of a pair each token belongs to, as the model has it.
        return_special_tokens_mask: Adds 1 for padding and for the tokens that were added.
        return_offsets_mapping: Adds each token's start and end in its text or word, in characters,
            along a further axis, as int32.
        return_word_ids: Adds the number of each token's word, or -1, as int32.
        dtype: An integer type that holds every id.
    """
    source = _tokenizers.describe(tokenizer)
    if truncation is True or truncation is False:
        truncation = "longest_first" if truncation else "do_not_truncate"
    if split_special_tokens is None:
        split_special_tokens = source.split_special_tokens
    return apply(
        "tokenize",
        *([text] if text_pair is None else [text, text_pair]),
        tokenizer=source.name,
        add_special_tokens=add_special_tokens,
        is_split_into_words=is_split_into_words,
        split_special_tokens=split_special_tokens,
        max_length=max_length,
        truncation=truncation,
        truncation_side=truncation_side or source.truncation_side,
        pad=pad,
        pad_id=pad_id,
        pad_token=source.pad_token,
        pad_to_multiple_of=pad_to_multiple_of,
        padding_side=padding_side or source.padding_side,
        uses_file_settings=source.uses_file_settings,
        return_mask=return_mask,
        return_token_type_ids=return_token_type_ids,
        return_special_tokens_mask=return_special_tokens_mask,
        return_offsets_mapping=return_offsets_mapping,
        return_word_ids=return_word_ids,
        dtype=dtype,
    )


def chat(
    messages: Any,
    tokenizer: Any,
    *,
    tools: Any = None,
    chat_template: str | None = None,
    add_generation_prompt: bool = False,
    max_length: int | None = None,
    dtype: DTypeLike = np.int64,
    **variables: Any,
) -> Any:
    """One conversation as `{"input_ids", "labels"}`, through the model's chat template.

    The ids are those of `apply_chat_template`. The labels are the same ids where the assistant is
    speaking, its end token included, and -100 elsewhere. They are not shifted, since Hugging Face's
    models do that. A conversation with no answer is an error.

    Args:
        messages: A list of dicts with a `role` and a `content`, or that list as JSON.
        tokenizer: As for `tokenize`. The template of a file is looked for in its folder.
        tools: A list of JSON schemas, or that list as JSON.
        chat_template: The source of a Jinja template, to use in place of the tokenizer's.
        add_generation_prompt: Ends with the start of a new answer, for a model to go on from.
            The conversation then needs no answer.
        max_length: The most ids to keep, from the start.
        dtype: A signed integer type that holds every id.
        variables: What else the template reads, such as `enable_thinking=False`.
    """
    name, template, with_tools, tokens = _tokenizers.chat_arguments(tokenizer, chat_template)
    return apply(
        "chat",
        messages,
        tools,
        tokenizer=name,
        chat_template=template,
        tool_template=with_tools,
        variables={**tokens, **variables},
        add_generation_prompt=add_generation_prompt,
        max_length=max_length,
        dtype=dtype,
    )


def packed_inputs(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of `pack`, or a batch of them, as a causal language model of Hugging Face takes it.

    It gives `input_ids`, `labels` and `position_ids` as int64, and passes other keys on. The labels
    are the row's own or else its ids, with -100 over padding and at each document's first token.
    The model keeps documents apart by their positions, if it is called with `use_cache=False` and
    no `attention_mask`, so that key is left out.
    """
    ids = row["input_ids" if "input_ids" in row else "tokens"].astype(np.int64)
    labels = row["labels"].astype(np.int64) if "labels" in row else ids
    positions = row["positions"].astype(np.int64)
    used = ("input_ids", "tokens", "labels", "positions", "segment_ids", "attention_mask")
    return {
        "input_ids": ids,
        # Padding has position 0 too.
        "labels": np.where(positions > 0, labels, -100),
        "position_ids": positions,
        **{key: row[key] for key in row if key not in used},
    }


def lookup(
    keys: ArrayLike,
    vocabulary: Sequence[str] | Sequence[int] | Mapping[str, int] | str | os.PathLike[str],
    *,
    default: int | None = None,
    num_oov_buckets: int = 0,
) -> Any:
    """The int64 id of each key. Keys are strings, or integers, which count as their decimal text.

    Args:
        keys: One that is not in the vocabulary is an error, unless an option below places it.
        vocabulary: A list, whose positions are the ids; a dict from key to id; or the local path
            of a UTF-8 file with one key a line, which is loaded once.
        default: The id of every unknown key.
        num_oov_buckets: Spreads unknown keys over this many ids after the vocabulary's largest,
            by `hash_bucket`.

    >>> lookup(["dog", "eel"], ["cat", "dog"], default=-1)
    array([ 1, -1])
    """
    return apply(
        "lookup", keys, vocabulary=vocabulary, default=default, num_oov_buckets=num_oov_buckets
    )


def split(
    text: ArrayLike,
    sep: str | bytes | None = None,
    maxsplit: int = -1,
    *,
    fill: str | bytes | None = None,
) -> Any:
    """The parts that Python's `split` gives, as an object array with a new last axis.

    The strings of an array have to give equally many parts, unless `fill` may lengthen the rows.

    >>> split("a,b,,c", ",")
    array(['a', 'b', '', 'c'], dtype=object)
    """
    return apply("split", text, sep, fill, maxsplit=maxsplit)


def to_number(
    text: ArrayLike, dtype: DTypeLike = np.float32, *, default: float | None = None
) -> Any:
    """Reads decimal numbers, ignoring white space around them.

    A blank string gives `default`, and is an error without one. Other text that is no number of
    `dtype`, such as `"1.5"` or `"300"` for uint8, is always an error.

    >>> to_number(["1.5", " 2e3", ""], default=0)
    array([1.5e+00, 2.0e+03, 0.0e+00], dtype=float32)
    """
    return apply("to_number", text, default, dtype=dtype)


def hash_bucket(keys: ArrayLike, num_buckets: int) -> Any:
    """An int64 in `range(num_buckets)` for each key, the same on any machine, in any version.

    It is FarmHash's `Fingerprint64` of the key's UTF-8 bytes, modulo `num_buckets`, and so equals
    `tf.strings.to_hash_bucket_fast`. An integer key counts as its decimal text.
    """
    return apply("hash_bucket", keys, num_buckets=num_buckets)
