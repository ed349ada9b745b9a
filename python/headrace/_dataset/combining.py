"""Datasets made of several datasets."""

from __future__ import annotations

from headrace._dataset.core import Core


class Combining(Core):
    pass
