"""Looking at a pipeline's speed and at its elements."""

from __future__ import annotations

from headrace._dataset.core import Core


class Diagnosis(Core):
    pass
