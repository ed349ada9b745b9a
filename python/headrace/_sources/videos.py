"""Folders of labelled videos."""

from __future__ import annotations

from collections.abc import Iterable

from headrace import _native
from headrace._paths import Path
from headrace._sources.listing import FolderDataset


class VideoFolderDataset(FolderDataset):
    """A `FolderDataset` of videos: `(path, label)` for each, with `class_names` and `labels`.

    By default `extensions` are those of the usual containers. For MPEG-TS, pass `"ts"`.
    """

    def __init__(
        self,
        dir: Path,
        class_names: Iterable[str] | None = None,
        *,
        extensions: str | Iterable[str] | None = None,
    ) -> None:
        super().__init__(
            dir,
            class_names,
            extensions=_native.VIDEO_EXTENSIONS if extensions is None else extensions,
        )
