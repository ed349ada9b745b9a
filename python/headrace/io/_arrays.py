"""Arrays that are stored as bytes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace._kernel import apply
from headrace._record_defaults import as_list
from headrace._values import as_dtype
from headrace.io._features import type_name


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Any:
    """The one-dimensional array whose items are `input_bytes`, or one for each of a batch.

    Args:
        out_type: The items' dtype. A big-endian one, such as `">i4"`, is read as such.
        fixed_length: Cut each input to this many bytes, or pad it with zeros.
    """
    dtype = as_dtype(out_type)
    return apply(
        "decode_raw",
        input_bytes,
        out_type=dtype.name,
        little_endian=little_endian and dtype.byteorder != ">",
        fixed_length=fixed_length,
    )


def parse_tensor(serialized: Any, out_type: Any = None, name: str | None = None) -> Any:
    """The array that `serialize_tensor`, here or in TensorFlow, turned into `serialized`.

    It is an error if `out_type` is given and is not the stored type. Strings come as `bytes`.
    """
    wanted = None if out_type is None else type_name(out_type)
    return apply("parse_tensor", serialized, out_type=wanted)


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """An array with its dtype and shape, as `bytes` that TensorFlow reads too."""
    return apply("serialize_tensor", tensor)


def decode_compressed(
    contents: Any, compression_type: str | None = None, name: str | None = None
) -> Any:
    """What `"GZIP"`, `"ZLIB"` or `"ZSTD"` bytes expand to. By default they say which they are."""
    return apply("decode_compressed", contents, compression_type=compression_type)


def decode_npy(contents: Any) -> Any:
    """The array in the `bytes` of a `.npy` file. Nothing is ever unpickled."""
    return apply("decode_npy", contents)


def decode_npz(contents: Any, keys: Iterable[str] | None = None) -> Any:
    """The arrays in the `bytes` of a `.npz` file, as a dict: those named by `keys`, or all."""
    return apply("decode_npz", contents, keys=as_list(keys))


def decode_idx(contents: Any) -> Any:
    """The array in the `bytes` of an IDX file, the format of MNIST. It may be compressed."""
    return apply("decode_idx", contents)
