"""Folders that hold one folder of files for each class."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

import numpy as np

from headrace import _native
from headrace._dataset import Dataset
from headrace._errors import NotFoundError, PermissionDeniedError, PipelineError
from headrace._paths import Path, as_path

_HELD_OUT = re.compile(r"(|.*[/\\])(val|valid|validation|test|dev|eval)[/\\]?", re.IGNORECASE)


class FolderDataset(Dataset):
    """`(path, label)` for each file beneath a folder that holds one folder for each class.

    Files are known by their extensions, in either case, at any depth. Hidden files and folders
    are left out. Paths are sorted within each class.

    Args:
        dir: A local folder, or one in a bucket.
        class_names: The class folders to read, in the order of their labels. By default all of
            them, sorted. Pass the training set's to a validation set that may lack a class; a
            class without a folder keeps its label and has no files.
        extensions: How the files' names end, such as `("npy", ".nii.gz")`.

    Attributes:
        class_names: The name of each label.
    """

    _operator = "class_folders"

    def __init__(
        self,
        dir: Path,
        class_names: Iterable[str] | None = None,
        *,
        extensions: str | Iterable[str] | None,
    ) -> None:
        folder = as_path(dir)
        self.class_names = _own_classes(folder) if class_names is None else list(class_names)
        params = {"class_names": list(self.class_names)}
        if extensions is not None:
            params["extensions"] = [extensions] if isinstance(extensions, str) else list(extensions)
        super().__init__(self._operator, params, values=[folder])

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """The label of each file, in order, as a read-only int64 array. No file is read."""
        labels: np.ndarray = self.batch(len(self))[0][1]
        labels.flags.writeable = False
        return labels


class ImageFolderDataset(FolderDataset):
    """A `FolderDataset` of images: `(path, label)` for each, with `class_names` and `labels`.

    By default `extensions` are those of the usual image formats.
    """

    _operator = "image_folder"

    def __init__(
        self,
        dir: Path,
        class_names: Iterable[str] | None = None,
        *,
        extensions: str | Iterable[str] | None = None,
    ) -> None:
        super().__init__(dir, class_names, extensions=extensions)


def _own_classes(folder: str) -> list[str]:
    """A folder's classes, unless their labels would differ from the training set's beside it."""
    names = _native.class_names(folder)
    held_out = _HELD_OUT.fullmatch(folder)
    if not held_out:
        return names
    training = held_out[1] + ("Train" if held_out[2][0].isupper() else "train")
    try:
        known = _native.class_names(training)
    except (NotFoundError, PermissionDeniedError):
        return names
    if set(names) < set(known) and names != known[: len(names)]:
        lacking = min(set(known) - set(names))
        raise PipelineError(
            f"{_native.redact(folder)} has no folder for the class {lacking!r} of "
            f"{_native.redact(training)}, so their labels would differ. Pass the training set's "
            "class_names, or this folder's own if it stands alone."
        )
    return names
