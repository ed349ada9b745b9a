"""The result of `Dataset.preview`."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from headrace import _iterator, _native, image, io
from headrace._core import Core
from headrace._diagnosis import clips, markup, pictures, sounds, units
from headrace._diagnosis.markup import Markup, join, table, tag
from headrace._errors import Error, PipelineError

Row = dict[str, Any]
ClassNames = Sequence[str] | Mapping[int, str]

_BOX_FORMATS = ("xyxy", "yxyx", "xywh", "cxcywh")
_LONGEST_CELL = 300
_LONGEST_CAPTION = 80
_URL = re.compile(r"(?:https?:/|://)\S+")
_LONGEST_URL = 4096
_HEADINGS = ("leaf", "dtype", "shape", "range", "NaNs")


class Preview:
    """Some of a dataset's elements. Print it, save it, or show it in a notebook."""

    def __init__(
        self, dataset: Core, count: int, class_names: ClassNames | None, box_format: str
    ) -> None:
        if box_format.removeprefix("rel_") not in _BOX_FORMATS:
            raise PipelineError(
                f"preview: box_format must be one of {_BOX_FORMATS}, or rel_ and one"
            )
        self._box_format = box_format
        names = _class_names(dataset) if class_names is None else class_names
        self._class_names = dict(names if isinstance(names, Mapping) else enumerate(names))
        self._names_images = _is_plain_coco(dataset)
        self._elements: list[Row] = []
        self._rows: list[Row] = []
        is_batched = _is_batched(dataset)
        iterator = _iterator.Iterator(dataset, look=True)
        iterator._keep_marks()
        for element in itertools.islice(iterator, count):
            self._elements.append(leaves := _by_path(element))
            self._rows += itertools.islice(_unbatched(leaves) if is_batched else [leaves], count)
            if len(self._rows) >= count:
                break
        del self._rows[count:]

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Each leaf's `dtype`, `shape`, `min`, `max` and `nans`, over the elements read."""
        paths = _paths(self._elements)
        return {
            path: _summary([row[path] for row in self._elements if path in row]) for path in paths
        }

    def _summary_rows(self) -> list[list[str]]:
        def cells(path: str, leaf: dict[str, Any]) -> list[str]:
            span = "" if leaf["min"] is None else f"{leaf['min']:.6g} to {leaf['max']:.6g}"
            nans = "" if leaf["nans"] is None else str(leaf["nans"])
            return [path, leaf["dtype"], str(leaf["shape"]), span, nans]

        return [cells(path, leaf) for path, leaf in self.to_dict().items()]

    def __str__(self) -> str:
        if not self._rows:
            return "The dataset is empty."
        paths = _paths(self._rows)
        values = [[_text(row.get(path, ""), 40) for path in paths] for row in self._rows]
        return (
            f"{_aligned([list(_HEADINGS), *self._summary_rows()])}\n\n{_aligned([paths, *values])}"
        )

    __repr__ = __str__

    def to_html(self) -> str:
        """One self-contained page."""
        return markup.page("headrace preview", self._body())

    def _repr_html_(self) -> str:
        return markup.fragment(self._body())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page."""
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def _body(self) -> Markup:
        summary = [
            [tag("code", path), *cells, tag("span.alarm", nans) if nans not in ("", "0") else nans]
            for path, *cells, nans in self._summary_rows()
        ]
        figures = [self._figure(row) for row in self._rows]
        if most := max((count for count, _ in figures), default=0):
            shown = tag(
                "div.grid", (f for _, f in figures), style=f"--tile:{min(150 * most, 320)}px"
            )
        else:
            paths = _paths(self._rows)
            shown = table(
                paths, ([_text(row.get(p, ""), _LONGEST_CELL) for p in paths] for row in self._rows)
            )
        caption = (
            f"The first {len(self._rows)} examples of the next epoch."
            if self._rows
            else "The dataset is empty."
        )
        return join(
            [
                tag("h1", "Dataset preview"),
                tag("p.faint", caption),
                table(_HEADINGS, summary),
                tag("h2", "Examples"),
                shown,
            ]
        )

    def _figure(self, row: Row) -> tuple[int, Markup]:
        """How many pictures the example has, and them with its other leaves as a caption."""
        rest = dict(row)
        drawn = clips.take(rest) + sounds.take(rest)
        points = {p: rest.pop(p) for p in list(rest) if pictures.is_keypoints(row[p], p)}
        for picture in self._pictures(rest):
            masks = {p: pictures.as_mask_of(picture, leaf, p) for p, leaf in rest.items()}
            tints = [mask for mask in masks.values() if mask is not None]
            for path in [path for path, mask in masks.items() if mask is not None]:
                del rest[path]
            boxes = [rest.pop(path) for path in list(rest) if pictures.is_boxes(rest[path])]
            dots = [points.pop(path) for path in list(points)]
            drawn.append(pictures.draw(picture, tints, boxes, dots, self._box_format))
        rest |= points
        lines = (
            tag("div", tag("span.faint", f"{p} "), self._caption(p, x)) for p, x in rest.items()
        )
        return len(drawn), tag("figure", tag("div.pictures", drawn), tag("figcaption", lines))

    def _pictures(self, rest: Row) -> Iterator[Any]:
        """Takes each picture out of `rest`. Masks come last, as most lie on an earlier one."""
        if self._names_images and "path" in rest:
            with contextlib.suppress(Error):
                contents = io.read_file(rest["path"])
                yield image.decode_image(contents, 3, apply_exif_orientation=False)
        for path in sorted(rest, key=lambda path: "mask" in path.lower()):
            if path in rest and (picture := pictures.as_image(rest[path])) is not None:
                del rest[path]
                yield picture

    def _caption(self, path: str, leaf: Any) -> str:
        names = self._class_names
        is_list = isinstance(leaf, np.ndarray) and leaf.ndim == 1
        is_label = names and (path.startswith("[") or "label" in path or "cl" in path)
        if is_label and isinstance(leaf, np.integer) and int(leaf) in names:
            return f"{names[int(leaf)]} ({leaf})"
        if names and path.endswith("labels") and is_list and leaf.dtype.kind in "iu":
            counts = collections.Counter(names.get(label, str(label)) for label in leaf.tolist())
            parts = (name if count == 1 else f"{name} ({count})" for name, count in counts.items())
            return _text(", ".join(parts), _LONGEST_CAPTION)
        is_vector = is_list and leaf.dtype.kind == "f"
        if (
            is_vector
            and len(leaf) > 2
            and 0 < np.count_nonzero(leaf) <= 2
            and abs(leaf.sum() - 1) < 1e-3
        ):
            # One-hot, or two classes mixed.
            known = names if names.keys() == set(range(len(leaf))) else range(len(leaf))
            return " + ".join(f"{known[int(i)]} ({leaf[i]:.0%})" for i in np.flatnonzero(leaf))
        return _text(leaf, _LONGEST_CAPTION)


def _lineage(dataset: Core) -> Iterator[Core]:
    current: Core | None = dataset
    while current is not None:
        yield current
        current = current._recipe.inputs[0] if current._recipe and current._recipe.inputs else None


def _class_names(dataset: Core) -> ClassNames:
    return next((x.class_names for x in _lineage(dataset) if hasattr(x, "class_names")), [])


def _is_batched(dataset: Core) -> bool:
    return units.is_batched(each._recipe.name for each in _lineage(dataset) if each._recipe)


def _is_plain_coco(dataset: Core) -> bool:
    """Whether its elements are those of a `CocoDataset`, whose images are not loaded yet."""
    names = [each._recipe.name for each in _lineage(dataset) if each._recipe]
    return names[-1:] == ["coco"] and "map" not in names


def _by_path(nest: Any, path: str = "") -> Row:
    """The leaves under names such as `image` and `[1].label`."""
    if isinstance(nest, dict):
        parts = {f"{path}.{key}" if path else str(key): item for key, item in nest.items()}
    elif isinstance(nest, tuple):
        parts = {f"{path}[{index}]": item for index, item in enumerate(nest)}
    else:
        return {path or "element": nest}
    return {name: leaf for key, item in parts.items() for name, leaf in _by_path(item, key).items()}


def _unbatched(leaves: Row) -> Iterator[Row]:
    lengths = {
        len(leaf) if np.ndim(leaf) else None
        for leaf in leaves.values()
        if not isinstance(leaf, list)
    }
    length = lengths.pop() if len(lengths) == 1 else None
    if length is None:
        return iter([leaves])
    return ({path: leaf[row] for path, leaf in leaves.items()} for row in range(length))


def _paths(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(path for row in rows for path in row))


def _summary(leaves: list[Any]) -> dict[str, Any]:
    def dtype(leaf: Any) -> str:
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "O" and leaf.size:
            leaf = leaf.flat[0]
        return str(getattr(leaf, "dtype", type(leaf).__name__))

    shapes = [tuple(getattr(leaf, "shape", ())) for leaf in leaves]
    shape = None
    if len({len(each) for each in shapes}) == 1:
        shape = tuple(
            sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)
        )
    numbers = [
        np.ravel(x)
        for x in leaves
        if isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "biuf"
    ]
    known = [kept for each in numbers if (kept := each[each == each]).size]
    return {
        "dtype": " or ".join(dict.fromkeys(map(dtype, leaves))),
        "shape": shape,
        "min": min((each.min().item() for each in known), default=None),
        "max": max((each.max().item() for each in known), default=None),
        "nans": sum(int((each != each).sum()) for each in numbers) if numbers else None,
    }


def _text(leaf: Any, longest: int) -> str:
    if isinstance(leaf, np.ndarray):
        is_short = leaf.ndim == 1 or leaf.size <= 16
        shown = np.array2string(leaf, threshold=12, precision=4, max_line_width=10**6)
        text = shown.replace("\n", "") if is_short else f"{leaf.dtype} {leaf.shape}"
    else:
        text = repr(leaf[: longest + _LONGEST_URL]) if isinstance(leaf, bytes) else str(leaf)
    # Previews get shared, and a URL may hold credentials.
    text = _URL.sub(lambda url: _native.redact(url[0]), text[: longest + _LONGEST_URL])
    # Control characters would act on a terminal.
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _aligned(rows: list[list[str]]) -> str:
    rows = [[_text(cell, _LONGEST_CAPTION) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
