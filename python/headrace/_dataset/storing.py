"""Caching and saving."""

from __future__ import annotations

from headrace._dataset.core import Core


class Storing(Core):
    pass
