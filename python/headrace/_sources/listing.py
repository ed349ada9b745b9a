"""Folders of labelled images."""

from __future__ import annotations

from collections.abc import Iterable

from headrace import _native
from headrace._dataset import Dataset
from headrace._paths import Path, as_path


class ImageFolderDataset(Dataset):
    """`(path, label)` for each image beneath a folder that holds one folder for each class.

    Images are known by their extensions, in either case, at any depth. Hidden files and folders
    are left out. Paths are sorted within each class.

    Args:
        dir: Local, `gs://` or `s3://`.
        class_names: The class folders to read, in the order of their labels. By default all of
            them, sorted. Pass the training set's to a validation set that may lack a class.

    Attributes:
        class_names: The name of each label.
    """

    def __init__(self, dir: Path, class_names: Iterable[str] | None = None) -> None:
        folder = as_path(dir)
        self.class_names = _native.class_names(folder) if class_names is None else list(class_names)
        super().__init__("image_folder", {"class_names": list(self.class_names)}, values=[folder])
