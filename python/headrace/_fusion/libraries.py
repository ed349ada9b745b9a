"""Which libraries have rules, for which versions, and switching those on."""

import importlib
import re
import sys
from dataclasses import dataclass

from headrace._native import Picture

from .registry import PATCHES
from .reporting import REPORT

Version = tuple[int, ...]

#: The first and last releases that the rules were tested with. Even a minor one may change a rare
#: case, which the checks could miss. AlbumentationsX has the same module, and later versions.
_VERSIONS: dict[str, tuple[Version, Version]] = {
    "PIL": ((11, 0), (13, 0)),
    "cv2": ((4, 14), (5, 1)),
    "torch": ((2, 6), (2, 16)),
    "torchvision": ((0, 21), (0, 29)),
    "albumentations": ((2, 0, 8), (2, 0, 8)),
    "transformers": ((5, 27), (5, 27)),
}


@dataclass(frozen=True)
class _Rules:
    #: The modules of this package that declare them.
    modules: tuple[str, ...]
    #: They are switched on once the users' code has imported this.
    trigger: str
    needs: tuple[str, ...]


_TORCHVISION = ("PIL", "torch", "torchvision")
_PROCESSORS = "transformers.image_processing_backends"
_ALL = (
    _Rules(("images", "for_pillow"), "PIL.Image", ("PIL",)),
    _Rules(("for_opencv",), "cv2", ("cv2",)),
    _Rules(("for_opencv_with_torch",), "cv2", ("cv2", "torch")),
    _Rules(("for_albumentations",), "albumentations", ("cv2", "albumentations")),
    _Rules(("for_torchvision",), "torchvision", _TORCHVISION),
    _Rules(("for_torchvision_v2",), "torchvision.transforms.v2", _TORCHVISION),
    _Rules(
        ("for_transformers",),
        "transformers.image_processing_backends",
        (*_TORCHVISION, "transformers"),
    ),
)
_unprepared = list(_ALL)
_prepared: list[str] = []


def _is_known(library: str) -> bool:
    text = str(getattr(sys.modules[library], "__version__", "unknown"))
    version = tuple(map(int, re.findall(r"\d+", text)[:3]))
    first, last = _VERSIONS[library]
    # Pillow-SIMD has this mark, and rounds in its own way.
    if first <= version[: len(first)] <= last and not (library == "PIL" and "post" in text):
        return True
    REPORT.refused.add(f"{library} {text}, a version that has no rules")
    return False


def prepare() -> None:
    """Loads the rules for the libraries that are imported. It patches nothing."""
    Picture.share_seek_points()
    for rules in [each for each in _unprepared if each.trigger in sys.modules]:
        if not all(library in sys.modules for library in rules.needs):
            continue
        _unprepared.remove(rules)
        try:
            if all(map(_is_known, rules.needs)):
                modules = [importlib.import_module(f".{m}", __package__) for m in rules.modules]
                _prepared.extend(module.__name__ for module in modules)
        except (ImportError, AttributeError, KeyError) as error:
            REPORT.refused.add(f"{rules.trigger}, which is not as its rules expect: {error!r}")


def apply_patches() -> None:
    prepare()
    while _prepared:
        for patch in PATCHES[_prepared.pop(0)]:
            patch.apply()
