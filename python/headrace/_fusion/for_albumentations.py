"""Rules for Albumentations.

Its transforms hand arrays to compiled code at every turn. So a stand-in goes only to the classes
named here, any other gets a real array just before it applies, and none leaves a `Compose`.
"""

import functools
import sys
import threading
from typing import Any

import albumentations as A
import numpy as np
from albumentations.core.transforms_interface import BasicTransform

from .arrays import DeferredArray, is_bytes, picture_of, same_arrays
from .pending import Table, realize
from .receivers import RECEIVERS
from .registry import Function, Rule, patch, plainly

_GROUPS = (A.Compose, A.OneOf, A.SomeOf, A.Sequential, A.OneOrOther, A.RandomOrder)
_ENTRIES = ("__call__", "update_transform_params", "apply_with_params")


class _Running(threading.local):
    #: Whether a `Compose` is running whose transforms can all be kept from stand-ins.
    defers = False


_RUNNING = _Running()


def _run(defers: bool, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    before, _RUNNING.defers = _RUNNING.defers, defers
    try:
        return function(*args, **kwargs)
    finally:
        _RUNNING.defers = before


@functools.lru_cache(1024)
def _is_usual(kind: type) -> bool:
    """Whether the class gets its arrays only by way of the patches below."""
    return all(getattr(kind, name, None) is getattr(BasicTransform, name) for name in _ENTRIES)


def _can_defer(transform: Any) -> bool:
    kind: Any = type(transform)
    if kind in _GROUPS:
        return all(map(_can_defer, transform.transforms))
    return _is_usual(kind)


@patch(A.Compose, "__call__")
def _compose(original: Function) -> Function:
    def call(self: Any, *args: Any, **data: Any) -> Any:
        defers = _can_defer(self)
        for key, value in data.items():
            if key != "image" or not defers or type(value) is not DeferredArray:
                what = f"albumentations' {key}" if defers else "a step with a __call__ of its own"
                data[key] = realize(value, what)
        result = _run(defers, original, self, *args, **data)
        if type(result.get("image")) is DeferredArray:
            result["image"] = result["image"]._realize()
        return result

    RECEIVERS[call] = False
    return call


def _moved(transform: Any, image: Any, params: Any) -> Any:
    """The library's own method does nothing but slice, and call OpenCV functions with rules."""
    if not is_bytes(image) or image.shape[2:] == (1,) or params.get("pad_params"):
        return None
    result = transform.apply(image, **params)
    # The library copies a view.
    return (
        DeferredArray(result._picture, result.ndim)
        if is_bytes(result)
        else np.ascontiguousarray(result)
    )


def _flipped(up_down: bool, transform: Any, image: Any, params: Any) -> Any:
    if not is_bytes(image):
        return None
    return DeferredArray(image._picture.orient(False, up_down, not up_down), image.ndim)


@functools.cache
def _levels(*channels: int) -> Table:
    levels = np.arange(256, dtype=np.uint8)
    image = np.broadcast_to(levels.reshape(256, 1, *[1] * len(channels)), (256, 1, *channels))
    return Table(np.ascontiguousarray(image), levels[None])


def _normalized(transform: Any, image: Any, params: Any) -> Any:
    if transform.normalization != "standard":
        return None

    def make(levels: Any) -> Table:
        mapped = plainly(transform.apply, levels.copy(), **params).reshape(levels.shape)
        return Table(mapped, mapped.reshape(256, -1).T)

    picture = picture_of(image)
    numbers = map(np.asarray, (transform.mean_np, transform.denominator))
    key = tuple((each.dtype, each.shape, each.tobytes()) for each in numbers)
    return DeferredArray(picture, image.ndim, _levels(*image.shape[2:]).then(key, make))


def _as_tensor(transform: Any, image: Any, params: Any) -> Any:
    from .tensors import DeferredTensor, table_of

    if type(image) is not DeferredArray or not image._is_pending() or image._base is not None:
        return None
    return DeferredTensor.of(image._picture, image._table and table_of(image._table), True)


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, np.ndarray):
        return same_arrays(ours, theirs)
    from .tensors import same_tensors

    return same_tensors(ours, theirs)


def _library(transform: Any, image: Any, params: Any) -> Any:
    image = np.ascontiguousarray(realize(image, f"albumentations' {type(transform).__name__}"))
    result = transform.apply(image, **params)
    return np.ascontiguousarray(result) if isinstance(result, np.ndarray) else result


_FUSED: dict[type, Function] = {
    **dict.fromkeys([A.RandomResizedCrop, A.RandomSizedCrop, A.RandomCrop, A.CenterCrop], _moved),
    **dict.fromkeys([A.Crop, A.Resize, A.SmallestMaxSize, A.LongestMaxSize], _moved),
    A.HorizontalFlip: functools.partial(_flipped, False),
    A.VerticalFlip: functools.partial(_flipped, True),
    A.Normalize: _normalized,
}
if "albumentations.pytorch" in sys.modules:
    _FUSED[sys.modules["albumentations.pytorch"].ToTensorV2] = _as_tensor
_RULES = {
    kind: Rule(f"albumentations' {kind.__name__}", fused, _same).around(_library)
    for kind, fused in _FUSED.items()
}


@patch(BasicTransform, "update_transform_params")
def _before_drawing(original: Function) -> Function:
    def update(self: Any, params: Any, data: Any) -> Any:
        if type(data.get("image")) is DeferredArray and type(self) not in _RULES:
            data["image"] = data["image"]._realize(f"albumentations' {type(self).__name__}")
        return original(self, params, data)

    return update


@patch(BasicTransform, "apply_with_params")
def _applying(original: Function) -> Function:
    def apply(self: Any, params: Any, *args: Any, **data: Any) -> Any:
        rule, image = _RULES.get(type(self)), data.get("image")
        if rule is None or image is None or not _RUNNING.defers or "apply" in vars(self):
            return _run(False, original, self, params, *args, **realize(data))
        data["image"] = None
        result = original(self, params, *args, **data)
        result["image"] = rule(self, image, params)
        return result

    return apply
