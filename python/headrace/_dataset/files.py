"""Datasets of file names."""

from __future__ import annotations

from headrace._dataset.core import Core


class Files(Core):
    pass
