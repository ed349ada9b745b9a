"""Choosing elements, and keeping state between them."""

from __future__ import annotations

from headrace._dataset.core import Core


class Selecting(Core):
    pass
