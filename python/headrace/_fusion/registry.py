"""The rules that stand in for libraries' functions, and the checks that they are held to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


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
