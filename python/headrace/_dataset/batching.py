"""Other ways to batch, and to undo it."""

from __future__ import annotations

from headrace._dataset.core import Core


class Batching(Core):
    pass
