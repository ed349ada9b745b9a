"""Functions on strings. Each takes one `str` or `bytes`, or an array of them of any shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._kernel import apply

if TYPE_CHECKING:
    import os
    from collections.abc import Mapping, Sequence

    from numpy.typing import ArrayLike, DTypeLike

__all__ = ["hash_bucket", "lookup", "split", "to_number", "tokenize"]


def tokenize(
    text: ArrayLike,
    tokenizer: str | os.PathLike[str],
    *,
    add_special_tokens: bool = True,
    max_length: int | None = None,
    pad: bool = False,
    pad_id: int | None = None,
    return_mask: bool = False,
    dtype: DTypeLike = np.int32,
) -> Any:
    """The token ids of `text`, along a new last axis. An array is padded to its longest row.

    Args:
        text: `bytes` are read as UTF-8.
        tokenizer: The local path of a Hugging Face `tokenizer.json`. It is loaded once.
        add_special_tokens: Whether to add such tokens as `[CLS]` and `[SEP]`.
        max_length: The most ids to keep, special tokens included. Without it, any truncation and
            padding that the file sets apply.
        pad: Whether to pad every row to `max_length`.
        pad_id: What to pad with; by default the tokenizer's padding token.
        return_mask: Whether to return `(ids, mask)`, with 1 for a token and 0 for padding.
        dtype: An integer type that holds every id.
    """
    return apply(
        "tokenize",
        text,
        tokenizer=tokenizer,
        add_special_tokens=add_special_tokens,
        max_length=max_length,
        pad=pad,
        pad_id=pad_id,
        return_mask=return_mask,
        dtype=dtype,
    )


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
