"""Datasets of file names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from headrace._core import Core, build
from headrace._paths import Paths, as_paths

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Files(Core):
    @staticmethod
    def list_files(
        file_pattern: Paths | None = None,
        shuffle: bool | None = False,
        seed: int | None = None,
        name: str | None = None,
        *,
        pattern: Paths | None = None,
    ) -> Dataset:
        """The paths of the files that match a pattern, or any of several, as sorted `str`.

        `*`, `?`, `[a-z]` and `{a,b}` match within one part of a path, but not a leading dot. `**`
        matches any folders, and `{000..127}` each of those numbers. A pattern that matches no
        file is an error.

        Args:
            file_pattern: Local, or in a store such as `s3://`. It may be passed as `pattern` too.
            shuffle: Whether to give the paths in a new order in each epoch.
            seed: The seed of that order.
        """
        patterns = as_paths(file_pattern if pattern is None else pattern)
        paths = build("list_files", {}, values=[patterns])
        return paths.shuffle(seed=seed) if shuffle else paths
