"""Rules for `tf.io` and `tf.strings`."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace import io, text
from headrace._compiler.tensorflow_rules.rule import needs, rule, tensor

rule("io.read_file")(io.read_file)
rule("io.decode_raw")(io.decode_raw)
rule("io.parse_single_example")(io.parse_single_example)
rule("io.parse_tensor")(io.parse_tensor)


@rule("io.parse_example")
def _parse_example(
    serialized: Any, features: Any, example_names: Any = None, name: Any = None
) -> Any:
    parse = io.parse_single_example if isinstance(serialized, bytes) else io.parse_example
    return parse(serialized, features)


@rule("io.decode_csv")
def _decode_csv(
    records: Any, record_defaults: Any, *args: Any, name: Any = None, **rest: Any
) -> Any:
    defaults = [tensor(default) for default in record_defaults]
    return list(io.decode_csv(records, defaults, *args, **rest))


@rule("sparse.to_dense")
def _to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: Any = None
) -> Any:
    """Only a parsed list is ever sparse here, and it has no gaps."""
    return sp_input


def _one(input: Any) -> Any:
    needs(isinstance(input, str | bytes), "an array of strings")
    return tensor(input)


@rule("strings.split")
def _split(input: Any, sep: Any = None, maxsplit: int = -1, name: Any = None) -> Any:
    return text.split(_one(input), sep or None, maxsplit)


@rule("strings.to_number")
def _to_number(input: Any, out_type: Any = np.float32, name: Any = None) -> Any:
    return text.to_number(input, out_type)


@rule("strings.to_hash_bucket_fast")
def _to_hash_bucket(input: Any, num_buckets: int, name: Any = None) -> Any:
    return text.hash_bucket(input, num_buckets)


@rule("strings.join")
def _join(inputs: Any, separator: Any = "", name: Any = None) -> Any:
    return tensor(separator).join([_one(part) for part in inputs])


@rule("strings.lower")
def _lower(input: Any, *, name: Any = None) -> Any:
    return _one(input).lower()


@rule("strings.upper")
def _upper(input: Any, *, name: Any = None) -> Any:
    return _one(input).upper()


@rule("strings.strip")
def _strip(input: Any, name: Any = None) -> Any:
    return _one(input).strip()


@rule("strings.length")
def _length(input: Any, *, name: Any = None) -> Any:
    return np.int32(len(_one(input)))


@rule("strings.substr")
def _substr(input: Any, pos: Any, len: Any, *, name: Any = None) -> Any:
    whole, start, count = _one(input), int(pos), int(len)
    needs(start == 0 or whole[start:][:1] != b"", "a position past the end")
    needs(start >= 0 and count >= 0, "counting from the end")
    return whole[start : start + count]


@rule("strings.as_string")
def _as_string(input: Any, *, name: Any = None) -> Any:
    needs(np.ndim(input) == 0 and tensor(input).dtype.kind in "iu", "anything but one integer")
    return str(int(input)).encode()
