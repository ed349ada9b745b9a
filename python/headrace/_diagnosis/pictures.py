"""Finding the images, masks and boxes in an element, and drawing them."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from headrace import image as images
from headrace._diagnosis.markup import Markup, tag
from headrace._errors import Error
from headrace._values import as_array

Array = np.ndarray[Any, Any]

_SMALLEST_SIDE = 8
_LONGEST_SHOWN = 384
_MASK_COLOURS = np.array(
    [
        (230, 25, 75),
        (60, 180, 75),
        (0, 130, 200),
        (245, 130, 48),
        (145, 30, 180),
        (70, 240, 240),
        (240, 50, 230),
        (210, 245, 60),
    ],
    np.uint8,
)


def as_image(leaf: Any) -> Array | None:
    """The leaf as height, width and channels, if it looks like an image or a mask."""
    if isinstance(leaf, bytes):
        try:
            return images.decode_image(leaf)
        except Error:
            return None
    if not isinstance(leaf, np.ndarray):
        leaf = as_array(leaf) if hasattr(type(leaf), "__array_interface__") else None
    if leaf is None or leaf.dtype.kind not in "biufV" or leaf.ndim not in (2, 3):
        return None
    if leaf.ndim == 2:
        leaf = leaf[..., None]
    elif leaf.shape[2] > 4:
        leaf = leaf.transpose(1, 2, 0)
    is_image = leaf.shape[2] in (1, 3, 4) and min(leaf.shape[:2]) >= _SMALLEST_SIDE
    return leaf if is_image else None


def is_mask_of(picture: Array, other: Array, name: str) -> bool:
    if other.shape != (*picture.shape[:2], 1):
        return False
    is_named = any(word in name.lower() for word in ("mask", "seg", "label"))
    return other.dtype.kind in "biu" and (is_named or len(np.unique(other)) <= 32)


def is_boxes(leaf: Any) -> bool:
    return (
        isinstance(leaf, np.ndarray)
        and leaf.ndim == 2
        and leaf.shape[1] == 4
        and leaf.dtype.kind in "iuf"
    )


def draw(picture: Array, masks: list[Array], boxes: list[Array], box_format: str) -> Markup:
    height, width = picture.shape[:2]
    layers = [
        tag("img.coarse" if width < 128 else "img", src=_data_url(_as_bytes(picture)), alt="")
    ]
    for mask in masks:
        classes = mask[..., 0].astype(np.int64)
        alpha = np.where(classes == 0, 0, 130).astype(np.uint8)
        tinted = np.dstack([_MASK_COLOURS[(classes - 1) % len(_MASK_COLOURS)], alpha])
        layers.append(tag("img.mask.coarse", src=_data_url(tinted), alt=""))
    rects = [
        tag("rect", x=f"{x0:.1f}", y=f"{y0:.1f}", width=f"{x1 - x0:.1f}", height=f"{y1 - y0:.1f}")
        for each in boxes
        for x0, y0, x1, y1 in _corners(each, box_format, height, width)
        if x1 > x0 and y1 > y0
    ]
    if rects:
        layers.append(tag("svg", rects, viewBox=f"0 0 {width} {height}"))
    return tag("div.picture", layers)


def _corners(boxes: Array, box_format: str, height: int, width: int) -> Array:
    a, b, c, d = boxes.astype(np.float64).T
    corners = np.stack(
        {
            "xyxy": (a, b, c, d),
            "yxyx": (b, a, d, c),
            "xywh": (a, b, a + c, b + d),
            "cxcywh": (a - c / 2, b - d / 2, a + c / 2, b + d / 2),
        }[box_format.removeprefix("rel_")],
        axis=1,
    )
    return corners * (width, height, width, height) if box_format.startswith("rel_") else corners


def _as_bytes(picture: Array) -> Array:
    """Values as uint8. Those outside 0..1, such as normalized ones, are stretched to fill it."""
    if picture.dtype == np.uint8:
        return picture
    values = picture.astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low >= 0 and high <= 1:
        low, high = 0, 1
    scaled = np.nan_to_num((values - low) / ((high - low) or 1), posinf=1, neginf=0)
    return (scaled * 255 + 0.5).astype(np.uint8)


def _data_url(picture: Array) -> str:
    shrink = max(picture.shape[:2]) / _LONGEST_SHOWN
    if shrink > 1:
        picture = images.resize(picture, [max(1, round(n / shrink)) for n in picture.shape[:2]])
    return "data:image/png;base64," + base64.b64encode(images.encode_png(picture)).decode()
