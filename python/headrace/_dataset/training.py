"""Frameworks, ranks and clusters."""

from __future__ import annotations

from headrace._dataset.core import Core


class Training(Core):
    pass
