"""The result of `Dataset.profile`."""

from __future__ import annotations

import dataclasses
import json
import os
import textwrap
from pathlib import Path
from typing import Any

from headrace._diagnosis import markup, report_page
from headrace._diagnosis.advice import Advice
from headrace._diagnosis.measure import Measurement
from headrace._diagnosis.units import duration, rounded
from headrace._diagnosis.verdict import Verdict


class Report:
    """What bounds a pipeline and what to change. Print it, save it, or show it in a notebook."""

    def __init__(self, measured: Measurement, verdict: Verdict, advice: list[Advice]) -> None:
        self._measured = measured
        self._verdict = verdict
        self._advice = advice

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON-able data. Steps' times are for each `unit` that is delivered."""
        measured, verdict = self._measured, self._verdict
        return {
            "bound": verdict.bound,
            "bottleneck": verdict.step and verdict.step.label,
            "verdict": verdict.text,
            "unit": measured.unit,
            "elements": measured.elements,
            "elements_per_second": 1 / measured.seconds,
            "wait_fraction": measured.waited / measured.seconds,
            "startup_seconds": measured.startup,
            "threads": measured.threads,
            "steps": [{**dataclasses.asdict(s), "seconds": s.seconds} for s in measured.steps],
            "advice": [dataclasses.asdict(advice) for advice in self._advice],
        }

    def __str__(self) -> str:
        measured = self._measured
        lines = [
            self._verdict.text,
            f"{rounded(1 / measured.seconds)} {measured.units} a second; the first took "
            f"{duration(measured.startup)}.",
            "",
            f"Time for each {measured.unit}, summed over threads:",
        ]
        width = max(len(step.label) for step in measured.steps)
        for step in measured.steps:
            parts = ", ".join(
                f"{part.name} {duration(part.seconds)}" for part in step.notable_parts
            )
            lines.append(f"  {step.label:<{width}}  {duration(step.seconds):>8}  {parts}".rstrip())
        if self._advice:
            lines += ["", "Worth changing, with the predicted gain:"]
        for advice in self._advice:
            gain = f"  {rounded(advice.predicted_gain)}x".ljust(9)
            lines += textwrap.wrap(advice.text, 100, initial_indent=gain, subsequent_indent=" " * 9)
        return "\n".join(lines)

    __repr__ = __str__

    def to_html(self) -> str:
        """One self-contained page."""
        return markup.page("headrace profile", self._body())

    def _repr_html_(self) -> str:
        return markup.fragment(self._body())

    def _body(self) -> markup.Markup:
        return report_page.body(self._measured, self._verdict, self._advice)

    def to_trace(self) -> dict[str, Any]:
        """What each thread did, in the Trace Event format that Perfetto opens."""
        labels = {step.id: step.label for step in self._measured.steps}
        lanes = {
            "consumer": [("step", "consumer", *span) for span in self._measured.consumer_spans]
        }
        for number, lane in enumerate(self._measured.lanes, 1):
            lanes[f"headrace {number}"] = [
                (part, labels.get(id_, ""), start, length) for id_, part, start, length in lane
            ]
        events: list[dict[str, Any]] = []
        for thread, (title, spans) in enumerate(lanes.items(), 1):
            place = {"pid": 1, "tid": thread}
            events.append({"ph": "M", "name": "thread_name", "args": {"name": title}, **place})
            events += (
                {
                    "ph": "X",
                    "name": name,
                    "cat": step,
                    "ts": start * 1e6,
                    "dur": length * 1e6,
                    **place,
                }
                for name, step, start, length in spans
            )
        return {"traceEvents": events, "displayTimeUnit": "ms"}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, or by the name's ending a trace (`.json`) or the text (`.txt`)."""
        match Path(path).suffix.lower():
            case ".json":
                content = json.dumps(self.to_trace())
            case ".txt":
                content = f"{self}\n"
            case _:
                content = self.to_html()
        Path(path).write_text(content, encoding="utf-8")
