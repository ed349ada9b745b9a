"""Folders that TensorFlow Datasets has prepared."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._core import build
from headrace._dataset import Dataset
from headrace._errors import DataError, MissingKeyError, NotFoundError, PipelineError
from headrace._paths import Path, as_path
from headrace._sources.records import IndexChoice, index_folder
from headrace.io import parse_tfds_example, read_file
from headrace.io._tfds import parse_json, plan_decoding

_INFO = "dataset_info.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_BOUND = r"\s*(-?\d[\d_]*(?:\.\d*)?)?\s*(%|shard)?\s*"
_SLICE = rf"\s*([\w.-]+)\s*(?:\[{_BOUND}(?:(:){_BOUND})?\])?\s*"


class TfdsDataset(Dataset):
    """The examples of a prepared TFDS folder, as the dicts that its `features.json` describes.

    Examples come in the order of their files. The length comes from the metadata, and a file
    that holds fewer examples is an error.

    Args:
        dir: The folder that holds `dataset_info.json`, or one above it that holds only one such.
        split: A name, `"all"`, a slice such as `"train[:80%]"`, `"train[5:9]"` or
            `"train[2shard]"`, or several joined by `+`.
        as_supervised: Give `(input, target)`, as the dataset defines them.
        decode: With `False`, images and video frames stay encoded, as `bytes`.
        index: As for `TFRecordDataset`.

    Attributes:
        info: The contents of `dataset_info.json`.
    """

    def __init__(
        self,
        dir: Path,
        split: str,
        as_supervised: bool = False,
        decode: bool = True,
        *,
        index: IndexChoice = None,
    ) -> None:
        folder, self.info = _find(as_path(dir).rstrip("/"))
        file_format = self.info.get("fileFormat", "tfrecord")
        if file_format not in ("tfrecord", "array_record"):
            raise DataError(
                f"TfdsDataset: the files are {file_format}, which cannot be read. "
                "Prepare the dataset as tfrecord or array_record."
            )
        parts = [part for piece in split.split("+") for part in _select(self.info, piece)]
        # An empty selection still needs a file to be empty of.
        parts = [part for part in parts if part[1] < part[2]] or parts[:1]
        paths = tuple(f"{folder}/{name}" for name, _, _ in parts)
        bounds = np.array([part[1:] for part in parts], np.int64)
        choice, indexes = index_folder(index)
        records = build(file_format, {"index": choice}, values=[paths, indexes, bounds])
        keys = _supervised_keys(self.info) if as_supervised else None
        features = read_file(f"{folder}/features.json")
        # A feature that cannot be decoded is an error now, and not at the first example.
        plan_decoding(features, decode, repr(keys))
        function = functools.partial(
            parse_tfds_example, features=features, decode=decode, keys=keys
        )
        super().__init__(*records.map(function)._recipe or ())


def _find(folder: str) -> tuple[str, dict[str, Any]]:
    try:
        return folder, parse_json(read_file(f"{folder}/{_INFO}"), _INFO)
    except NotFoundError as missing:
        try:
            found = list(Dataset.list_files(f"{folder}/**/{_INFO}"))
        except OSError:
            raise missing from None
    folders = [path.removesuffix(f"/{_INFO}") for path in found]
    if len(folders) > 1:
        names = ", ".join(path.removeprefix(f"{folder}/") for path in folders)
        raise PipelineError(f"TfdsDataset: the folder holds several datasets. Add one of: {names}.")
    return folders[0], parse_json(read_file(found[0]), _INFO)


def _select(info: dict[str, Any], piece: str) -> Iterator[tuple[str, int, int]]:
    """The name of each file of a split, with the start and end of the slice within it."""
    splits = {split["name"]: split for split in info.get("splits", [])}
    match = re.fullmatch(_SLICE, piece)
    if not match:
        raise PipelineError(f"TfdsDataset: {piece!r} is not a split. Write it as in 'train[:80%]'.")
    if piece.strip() == "all":
        for name in splits:
            yield from _select(info, name)
        return
    if match[1] not in splits:
        raise MissingKeyError(f"TfdsDataset: no split '{match[1]}' among: {', '.join(splits)}.")
    split = splits[match[1]]
    starts = [0, *itertools.accumulate(map(int, split.get("shardLengths", [])))]
    start, stop = _bounds(match, starts)
    for shard, (first, end) in enumerate(itertools.pairwise(starts)):
        low, high = (min(max(bound, first), end) - first for bound in (start, stop))
        yield _file_name(info, split, shard, len(starts) - 1), low, high


def _bounds(match: re.Match[str], starts: list[int]) -> tuple[int, int]:
    _, first, first_unit, colon, last, last_unit = match.groups()
    unit, total = first_unit or last_unit, starts[-1]
    size = {"%": 100, "shard": len(starts) - 1, None: total}[unit]
    low, high = float(first or 0), float(last or size)
    low, high = (bound + size if bound < 0 else bound for bound in (low, high))
    if first and not colon:
        high = low + 1
    is_whole = unit == "%" or (low.is_integer() and high.is_integer())
    if not (0 <= low <= high <= size and is_whole and (last_unit or unit) == unit):
        raise PipelineError(
            f"TfdsDataset: {match[0]!r} is not a range within {size}{unit or ' examples'}."
        )
    if unit == "%":
        return round(low * total / 100), round(high * total / 100)
    return (starts[int(low)], starts[int(high)]) if unit else (int(low), int(high))


def _file_name(info: dict[str, Any], split: dict[str, Any], shard: int, shards: int) -> str:
    width = max(5, len(str(shards)))
    fields = {
        "DATASET": info["name"],
        "SPLIT": split["name"],
        "FILEFORMAT": info.get("fileFormat", "tfrecord"),
        "SHARD_INDEX": f"{shard:0{width}}",
        "NUM_SHARDS": f"{shards:0{width}}",
        "SHARD_X_OF_Y": f"{shard:0{width}}-of-{shards:0{width}}",
    }
    template: str = split.get("filepathTemplate") or _TEMPLATE
    return re.sub(r"\{(\w+)\}", lambda field: fields.get(field[1], field[0]), template)


def _supervised_keys(info: dict[str, Any]) -> Any:
    """The nest of feature names that `as_supervised` gives."""

    def nest(node: dict[str, Any]) -> Any:
        if "tuple" in node:
            return tuple(map(nest, node["tuple"]["items"]))
        if "dict" in node:
            return {name: nest(item) for name, item in node["dict"]["dict"].items()}
        return node["featureKey"]

    keys = info.get("supervisedKeys")
    if not keys:
        raise PipelineError(
            "TfdsDataset: this dataset names no input and target. "
            "Leave out as_supervised, and choose them with map."
        )
    return nest(keys) if "tuple" in keys else (keys["input"], keys["output"])
