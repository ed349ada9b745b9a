"""Caching, saving and pickling."""

from __future__ import annotations

from headrace._dataset.core import Core
from headrace._pickling import Whole


class Storing(Core, Whole):
    def _pickled_first(self) -> list[Core]:
        order: list[Core] = []
        seen: set[int] = set()
        stack: list[tuple[Core, bool]] = [(self, False)]
        while stack:
            step, inputs_done = stack.pop()
            if inputs_done:
                order.append(step)
            elif id(step) not in seen and step._recipe is not None:
                seen.add(id(step))
                stack += [(step, True), *((source, False) for source in step._recipe.inputs)]
        return order
