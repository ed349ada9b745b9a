"""Looking at a pipeline's speed and at its elements. Looking never uses up an epoch."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._core import Core

if TYPE_CHECKING:
    from headrace._diagnosis.preview import ClassNames, Preview
    from headrace._diagnosis.report import Report


class Diagnosis(Core):
    def stats(self) -> dict[str, Any]:
        """`Iterator.stats` of the latest pass, for when a framework holds the iterator."""
        return self._plan.stats()

    def profile(
        self, seconds: float = 2.0, step: Callable[[Any], object] | float | None = None
    ) -> Report:
        """Runs the pipeline briefly, and says what bounds it and what to change.

        Args:
            seconds: How long to measure. Trying out changes may take as long again.
            step: The consumer: a function of one element, such as the training step, or the
                seconds that it takes. Without one, the pipeline runs flat out.
        """
        from headrace._diagnosis import advice, measure, report, verdict

        consume = step if step is None or callable(step) else lambda _: time.sleep(step)
        measured = measure.measure(self, seconds, consume)
        judged = verdict.judge(measured)
        return report.Report(measured, judged, advice.advise(self, measured, judged, seconds / 4))

    def preview(
        self, count: int = 24, class_names: ClassNames | None = None, box_format: str = "xyxy"
    ) -> Preview:
        """The first examples as pictures or a table, with each leaf's dtype, shape, range and NaNs.

        Masks, boxes and keypoints are drawn on their image.

        Args:
            count: How many examples. Batches are taken apart.
            class_names: Names for the labels. By default those of the source, if it has any.
            box_format: How to read `(n, 4)` arrays beside an image, as in `headrace.image`.
        """
        from headrace._diagnosis.preview import Preview

        return Preview(self, count, class_names, box_format)
