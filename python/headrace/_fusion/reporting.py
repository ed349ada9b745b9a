"""What was fused and what was not, for `explain`."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FrameType


@dataclass
class Report:
    """What one process has done so far."""

    #: Calls that were taken over, by the library's name for them.
    fused: Counter[str] = field(default_factory=Counter)
    #: Calls that needed real pixels, and so ended a fused run.
    stopped: Counter[str] = field(default_factory=Counter)
    #: What is left to the library altogether, and why.
    refused: set[str] = field(default_factory=set)
    checks: int = 0

    def copy(self) -> "Report":
        return Report(self.fused.copy(), self.stopped.copy(), self.refused.copy(), self.checks)


REPORT = Report()


def describe(reports: Iterable[Report]) -> list[str]:
    """Lines for `explain`, from each process's latest report."""
    total = Report()
    for report in reports:
        total.fused += report.fused
        total.stopped += report.stopped
        total.refused |= report.refused
        total.checks += report.checks
    lines = []
    if total.fused:
        lines.append(f"fused: {', '.join(total.fused)}")
        lines.append(f"checked against the libraries: {total.checks} calls")
    for name, count in total.stopped.most_common():
        lines.append(f"not fused: {name} ({count} {'call' if count == 1 else 'calls'})")
    return lines + [f"not fused: {reason}" for reason in sorted(total.refused)]


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def note_stop(call: str | None = None) -> None:
    """Counts a call that needed real pixels. By default it is the running library's outermost."""
    if call is None:
        frame: FrameType | None = sys._getframe(1)
        while frame and package_of(frame) == "headrace":
            frame = frame.f_back
        if frame is None:
            return
        while package_of(frame) == "PIL" and frame.f_back and package_of(frame.f_back) == "PIL":
            frame = frame.f_back
        call = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
    REPORT.stopped[call] += 1
