"""Folders of sound files."""

from __future__ import annotations

from collections.abc import Iterable

from headrace._paths import Path
from headrace._sources.listing import FolderDataset

_EXTENSIONS = "wav wave flac mp3 ogg oga opus m4a m4b aac aif aiff aifc sph mka weba"


class AudioFolderDataset(FolderDataset):
    """A `FolderDataset` of sounds: `(path, label)` for each, with `class_names` and `labels`.

    By default `extensions` are those of the usual sound formats, and not those of videos.
    """

    def __init__(
        self,
        dir: Path,
        class_names: Iterable[str] | None = None,
        *,
        extensions: str | Iterable[str] | None = None,
    ) -> None:
        endings = _EXTENSIONS.split() if extensions is None else extensions
        super().__init__(dir, class_names, extensions=endings)
