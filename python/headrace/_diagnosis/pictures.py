"""Finding the images, masks, boxes and keypoints in an element, and drawing them."""

from __future__ import annotations

import base64
from collections.abc import Iterator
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


def _is_named(name: str, *words: str) -> bool:
    return any(word in name.lower() for word in words)


def as_mask_of(picture: Array, leaf: Any, name: str) -> Array | None:
    """The leaf as a number for each pixel, if it is a mask of classes or one for each object."""
    is_named, size = _is_named(name, "mask", "seg", "label"), picture.shape[:2]
    if not isinstance(leaf, np.ndarray) or leaf.shape == size:
        leaf = as_image(leaf)
    if leaf is None or leaf.dtype.kind not in "biu" or leaf.ndim != 3:
        return None
    if size not in (leaf.shape[1:], leaf.shape[:2]):
        return None
    layers = leaf if leaf.shape[1:] == size else np.moveaxis(leaf, 2, 0)
    if len(layers) == 1:
        return layers[0] if is_named or len(np.unique(layers)) <= 32 else None
    is_binary = layers.max(initial=0) <= 1 or (is_named and np.isin(layers, (0, 255)).all())
    if not is_binary:
        return None
    numbers = np.zeros(size, np.int32)
    # Small objects are drawn last, so that large ones do not hide them.
    for number in np.argsort(-np.count_nonzero(layers, axis=(1, 2))):
        numbers[layers[number] != 0] = number + 1
    return numbers


def is_keypoints(leaf: Any, name: str) -> bool:
    """Whether the last axis seems to hold x and y, with or without COCO's visibility."""
    if not isinstance(leaf, np.ndarray) or leaf.ndim not in (2, 3) or leaf.dtype.kind not in "iuf":
        return False
    if leaf.shape[-1] not in (2, 3) or leaf.dtype.itemsize == 1:
        return False
    if _is_named(name, "point", "kpt", "joint", "landmark"):
        return True
    if not name.endswith("]"):
        return False
    has_flags = leaf.shape[-1] == 3 and np.isin(leaf[..., 2], (0, 1, 2)).all()
    return bool(has_flags and (leaf.size == 0 or leaf.max() > 2))


def is_boxes(leaf: Any) -> bool:
    return (
        isinstance(leaf, np.ndarray)
        and leaf.ndim == 2
        and leaf.shape[1] == 4
        and leaf.dtype.kind in "iuf"
    )


def draw(
    picture: Array, masks: list[Array], boxes: list[Array], points: list[Array], box_format: str
) -> Markup:
    height, width = picture.shape[:2]
    layers = [tag("img.coarse" if width < 128 else "img", src=data_url(as_bytes(picture)), alt="")]
    for mask in masks:
        classes = mask.astype(np.int64)
        alpha = np.where(classes == 0, 0, 130).astype(np.uint8)
        tinted = np.dstack([_MASK_COLOURS[(classes - 1) % len(_MASK_COLOURS)], alpha])
        layers.append(tag("img.mask.coarse", src=data_url(tinted), alt=""))
    rects = [
        tag("rect", x=f"{x0:.1f}", y=f"{y0:.1f}", width=f"{x1 - x0:.1f}", height=f"{y1 - y0:.1f}")
        for each in boxes
        for x0, y0, x1, y1 in _corners(each, box_format, height, width)
        if x1 > x0 and y1 > y0
    ]
    dots = [dot for each in points for dot in _dots(each, max(height, width) / 70)]
    if rects or dots:
        layers.append(tag("svg", rects, dots, viewBox=f"0 0 {width} {height}"))
    return tag("div.picture", layers)


def _dots(keypoints: Array, radius: float) -> Iterator[Markup]:
    """A colour for each of an object's points, so that a swap of left and right shows."""
    for points in keypoints if keypoints.ndim == 3 else keypoints[None]:
        for number, (x, y, *visibility) in enumerate(points.tolist()):
            if visibility != [0] and np.isfinite(x + y):
                colour = "#" + _MASK_COLOURS[number % len(_MASK_COLOURS)].tobytes().hex()
                yield tag("circle", cx=f"{x:.1f}", cy=f"{y:.1f}", r=f"{radius:.1f}", fill=colour)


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


def as_bytes(picture: Array) -> Array:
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


def data_url(picture: Array) -> str:
    shrink = max(picture.shape[:2]) / _LONGEST_SHOWN
    if shrink > 1:
        picture = images.resize(picture, [max(1, round(n / shrink)) for n in picture.shape[:2]])
    return "data:image/png;base64," + base64.b64encode(images.encode_png(picture)).decode()
