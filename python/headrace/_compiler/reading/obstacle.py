"""Why a function stays in Python, and what to write instead."""

from __future__ import annotations

import enum
from types import ModuleType
from typing import Any


class Effect(enum.Enum):
    WRITE = enum.auto()
    """It changes something that outlives the call."""
    DRAW = enum.auto()
    """It draws random numbers that no seed of headrace's controls."""
    UNKNOWN = enum.auto()
    """It does something that cannot be seen into, which may well be harmless."""


class Obstacle(BaseException):
    """Not an `Exception`, so that no library that it passes through can swallow it."""

    def __init__(
        self, why: str, remedy: str | None = None, effect: Effect = Effect.UNKNOWN
    ) -> None:
        self.why, self.remedy, self.effect = why, remedy, effect
        self.place: str | None = None
        self.name: str | None = None
        """What it calls or uses, if that has a name."""

    @property
    def cause(self) -> str:
        return f"{self.place}: {self.why}" if self.place else self.why

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


SIDE_EFFECT = "do that outside the function, or in a map of its own"
OWN_MAP = "move it into a map of its own, so that the rest runs natively"
_DRAW = "draw with hr.random.uniform, normal or integers instead"
_IMAGE = "use hr.image.decode_image, resize and the other hr.image functions instead"
_REMEDIES = {
    "np.random": _DRAW,
    "random": _DRAW,
    "_random": _DRAW,
    "PIL": _IMAGE,
    "cv2": _IMAGE,
    "skimage": _IMAGE,
    "imageio": _IMAGE,
    "torchvision": _IMAGE,
    "albumentations": _IMAGE,
    "tensorflow": "use the function of the same name in hr.io, hr.image or NumPy instead",
    "torch": "use NumPy here, and to_torch() on the dataset",
    "open": "read with hr.io.read_file instead",
    "np.fromfile": "use hr.io.decode_raw(hr.io.read_file(path), dtype) instead",
    "np.load": "read with hr.io.read_file and decode with hr.io instead",
    "hr": "",
    "print": "remove it, or look at elements with ds.take(n)",
}


def name_of(thing: Any) -> str:
    """What users call a function, class or object."""
    if isinstance(thing, ModuleType):
        return thing.__name__
    if not hasattr(type(thing), "__call__") or not hasattr(thing, "__name__"):  # noqa: B004
        thing = type(thing)
    owner = getattr(thing, "__self__", None)
    module = getattr(thing, "__module__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        module = type(owner).__module__
    module = module or ("numpy" if type(thing).__module__ == "numpy" else "builtins")
    if module.startswith("numpy.random") or module in ("random", "_random"):
        return f"{'np.' * module.startswith('numpy')}random.{thing.__name__}"
    if module.startswith("headrace."):
        return f"hr.{thing.__name__}"
    if module in ("builtins", "__main__", "io", "_io", "_operator"):
        return str(thing.__name__)
    return f"{'np' if module.split('.')[0] == 'numpy' else module}.{thing.__name__}"


def unknown(thing: Any, verb: str = "calls", effect: Effect = Effect.UNKNOWN) -> Obstacle:
    """For something that is not known to be free of side effects."""
    name = name_of(thing)
    found = (text for key, text in _REMEDIES.items() if f"{name}.".startswith(f"{key}."))
    obstacle = Obstacle(f"it {verb} {name}", next(found, OWN_MAP), effect)
    obstacle.name = name
    return obstacle
