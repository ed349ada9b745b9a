"""From a TFDS `features.json` to the function that decodes an example.

The function is made of ordinary calls, so that `map` runs it natively where it can.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from headrace._errors import DataError, MissingKeyError
from headrace._values import as_dtype
from headrace.image import decode_image
from headrace.io._arrays import decode_compressed, decode_raw
from headrace.io._examples import parse_single_example
from headrace.io._features import Feature, FixedLenFeature, FixedLenSequenceFeature, VarLenFeature

Decode: TypeAlias = Callable[[Any], Any]
Node: TypeAlias = dict[str, Any]
Shape: TypeAlias = tuple[int, ...]
"""A size of -1 varies."""

# The classes that older folders name, in place of the kinds of newer ones.
_KINDS = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "BBoxFeature": "boundingBox",
    "ClassLabel": "classLabel",
    "Text": "text",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "Audio": "audio",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
}


def parse_tfds_example(
    serialized: Any, features: str | bytes, decode: bool = True, keys: Any = None
) -> Any:
    """The nested dict that a record of a TFDS dataset stands for. `TfdsDataset` calls it.

    Args:
        features: The contents of the dataset's `features.json`.
        decode: With `False`, images and video frames stay encoded, as `bytes`.
        keys: A tuple or dict of top-level names, to read only those and give them in that form.
    """
    stored, assemble = plan_decoding(features, decode, repr(keys))
    return assemble(parse_single_example(serialized, stored))


@functools.lru_cache(maxsize=64)
def plan_decoding(
    features: str | bytes, decode: bool, keys: str
) -> tuple[dict[str, Feature], Decode]:
    """The stored features, and the function of their parsed dict. `keys` is a hashable `repr`."""
    import ast

    planner, root = _Planner(decode), parse_json(features, "features.json")
    if keys == "None":
        return planner.stored, planner.plan(root, "", ())
    top_level = _unwrap(root, "")[1].get("features", {})
    return planner.stored, planner.select(top_level, ast.literal_eval(keys))


def parse_json(text: str | bytes, name: str) -> Any:
    import json

    try:
        return json.loads(text)
    except ValueError as error:
        raise DataError(f"TfdsDataset: {name} is damaged: {error}. Copy it again.") from None


def _unwrap(node: Node, name: str) -> tuple[str, Node]:
    """A feature's kind and its settings."""
    for kind in _KINDS.values():
        if kind in node:
            return kind, node[kind]
    class_name = str(node.get("pythonClassName") or node.get("type")).rpartition(".")[2]
    if class_name not in _KINDS or "content" not in node:
        raise DataError(
            f"TfdsDataset: feature '{name}' is a {class_name}, which cannot be decoded. "
            "Read the files with TFRecordDataset and parse_single_example."
        )
    content = node["content"]
    if class_name == "FeaturesDict" and "type" in content.get("features", {"type": None}):
        content = {"features": content}
    if class_name == "TranslationVariableLanguages":
        content = {"variableLanguagesPerExample": True}
    return _KINDS[class_name], content


def _shape(content: Node, default: Shape = ()) -> Shape:
    shape = content.get("shape", default)
    sizes = shape.get("dimensions", ()) if isinstance(shape, dict) else shape
    return tuple(-1 if size is None else int(size) for size in sizes)


def _dtype(content: Node, default: str) -> Any:
    name = content.get("dtype", default)
    return bytes if name in ("string", "str", "str_", "object", "bytes") else as_dtype(name)


class _Planner:
    """Collects the stored features, and makes functions from their parsed dict to each value."""

    def __init__(self, decode_images: bool) -> None:
        self.decode_images = decode_images
        self.stored: dict[str, Feature] = {}

    def select(self, features: Node, keys: Any) -> Decode:
        if isinstance(keys, tuple):
            return functools.partial(_as_tuple, [self.select(features, key) for key in keys])
        if isinstance(keys, dict):
            parts = {name: self.select(features, key) for name, key in keys.items()}
            return functools.partial(_as_dict, parts)
        if keys not in features:
            raise MissingKeyError(f"TfdsDataset: no feature '{keys}' among: {', '.join(features)}.")
        return self.plan(features[keys], keys, ())

    def plan(self, node: Node, name: str, lengths: Shape) -> Decode:
        """`lengths` has an entry for each sequence that the feature is in."""
        kind, content = _unwrap(node, name)
        if kind == "sequence":
            return self.plan(content["feature"], name, (*lengths, int(content.get("length") or -1)))
        if kind == "translation" and content.get("variableLanguagesPerExample"):
            content, lengths = {"languages": ["language", "translation"]}, (*lengths, -1)
        if kind in ("featuresDict", "translation"):
            texts: Node = {language: {"text": {}} for language in content.get("languages", ())}
            parts = {
                key: self.plan(part, f"{name}/{key}" if name else key, lengths)
                for key, part in sorted(content.get("features", texts).items())
            }
            return functools.partial(_as_dict, parts)
        if kind == "video":
            frames, *frame = _shape(content)
            return self.image({**content, "shape": frame}, name, (*lengths, frames))
        if kind == "image":
            return self.image(content, name, lengths)
        if kind == "text" or content.get("lazyDecode"):
            return self.field(name, lengths, (), bytes)
        if kind == "classLabel":
            return self.field(name, lengths, (), np.int64)
        defaults = {"boundingBox": ((4,), "float32"), "audio": ((-1,), "int64")}
        shape, dtype = defaults.get(kind, ((), "float32"))
        return self.tensor(content, name, lengths, _shape(content, shape), _dtype(content, dtype))

    def tensor(self, content: Node, name: str, lengths: Shape, shape: Shape, dtype: Any) -> Decode:
        compression = {"bytes": "", "zlib": "ZLIB"}.get(str(content.get("encoding")).lower())
        if compression is None:
            return self.field(name, lengths, shape, dtype, content.get("optional", False))
        decode = functools.partial(_decode_array, compression, dtype)
        if shape.count(-1) < 2:
            return self.each(functools.partial(decode, shape), lengths, (name, (), bytes))
        sizes = (f"{name}/shape", (len(shape),), np.int64)
        return self.each(decode, lengths, sizes, (f"{name}/value", (), bytes))

    def image(self, content: Node, name: str, lengths: Shape) -> Decode:
        if not self.decode_images:
            return self.field(name, lengths, (), bytes)
        channels, dtype = _shape(content, (-1, -1, 3))[-1], _dtype(content, "uint8")
        decode = functools.partial(_decode_image, max(channels, 0), dtype.name)
        return self.each(decode, lengths, (name, (), bytes))

    def each(self, decode: Any, lengths: Shape, *fields: tuple[str, Shape, Any]) -> Decode:
        """Applies `decode` to the fields of each item of the sequences."""
        parts = [self.field(name, lengths, shape, dtype) for name, shape, dtype in fields]
        return functools.partial(_decode_items, decode, len(lengths), parts)

    def field(
        self, name: str, lengths: Shape, shape: Shape, dtype: Any, is_optional: bool = False
    ) -> Decode:
        whole = (*lengths, *shape)
        if -1 not in whole:
            default = _least(dtype) if is_optional else None
            self.stored[name] = FixedLenFeature(whole, dtype, default)
        elif -1 not in whole[1:]:
            self.stored[name] = FixedLenSequenceFeature(whole[1:], dtype, allow_missing=True)
        elif len(lengths) > 1:
            rows = [f"{name}/ragged_row_lengths_{depth}" for depth in range(len(lengths) - 1)]
            self.stored.update(dict.fromkeys(rows, VarLenFeature(np.int64)))
            values = self.field(f"{name}/ragged_flat_values", (-1,), shape, dtype)
            return functools.partial(_ragged, values, rows)
        else:
            self.stored[name] = VarLenFeature(dtype)
            return functools.partial(_reshaped, name, whole)
        return functools.partial(_item, name)


def _least(dtype: Any) -> Any:
    """What TFDS puts in place of an optional value."""
    if dtype is bytes or dtype.kind in "bu":
        return b"" if dtype is bytes else 0
    return np.iinfo(dtype).min if dtype.kind == "i" else np.finfo(min(dtype, np.dtype("f4"))).min


def _item(name: str, parsed: Any) -> Any:
    return parsed[name]


def _reshaped(name: str, shape: Shape, parsed: Any) -> Any:
    return parsed[name].reshape(shape)


def _as_dict(parts: dict[str, Decode], parsed: Any) -> Any:
    return {name: part(parsed) for name, part in parts.items()}


def _as_tuple(parts: list[Decode], parsed: Any) -> Any:
    return tuple([part(parsed) for part in parts])


def _objects(items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items))


def _ragged(values: Decode, rows: list[str], parsed: Any) -> Any:
    items = values(parsed)
    for name in reversed(rows):
        if parsed[name].sum() != len(items):
            raise DataError(f"feature '{name}' does not add up to {len(items)}. Prepare it again.")
        items = _objects(np.split(items, parsed[name].cumsum())[:-1])
    return items


def _decode_items(decode: Any, depth: int, parts: list[Decode], parsed: Any) -> Any:
    fields = [part(parsed) for part in parts]
    return _decode_nested(decode, depth, fields) if depth else decode(*fields)


def _decode_nested(decode: Any, depth: int, fields: Any) -> Any:
    """Items of one shape are stacked, and others make an object array."""
    if not depth:
        return decode(*fields)
    items = [_decode_nested(decode, depth - 1, item) for item in zip(*fields, strict=True)]
    return np.stack(items) if len({item.shape for item in items}) == 1 else _objects(items)


def _decode_array(compression: str, dtype: Any, shape: Any, data: bytes) -> Any:
    expanded = decode_compressed(data, compression) if compression else data
    return decode_raw(expanded, dtype).reshape(shape)


def _decode_image(channels: int, dtype: str, data: bytes) -> Any:
    # A float image is stored as a PNG whose four channels are the bytes of each number.
    if dtype == "float32":
        return decode_image(data, 4, apply_exif_orientation=False).view(np.float32)
    return decode_image(data, channels, dtype, apply_exif_orientation=False)
