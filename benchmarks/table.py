"""The results as Markdown."""

from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.loaders import FIRST_EPOCH, FLOOR, HEADRACE, LOADERS
from benchmarks.results import Score, Standings
from benchmarks.workloads import WORKLOADS

TIMES = "\N{MULTIPLICATION SIGN}"


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def markdown_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    names = list(header)
    lines = [names, ["---"] * len(names), *([c.replace("|", r"\|") for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def setting(standings: dict[str, Standings]) -> str:
    """The machine, and the loaders' versions."""
    runs = [score.runs[-1] for s in standings.values() for score in s.scores.values()]
    machines = dict.fromkeys(run.machine for run in runs)
    versions = dict.fromkeys(sorted(run.version for run in runs if run.version))
    return f"{'; '.join(machines)}. {', '.join(versions)}"


class Race(NamedTuple):
    """One of headrace's goals on a workload."""

    title: str
    standings: Standings
    loader: str
    goal: float

    @property
    def ratios(self) -> list[float]:
        return self.standings.ratios(self.loader)


def races(standings: dict[str, Standings]) -> Iterator[Race]:
    for name, here in standings.items():
        workload = WORKLOADS[name]
        if workload.later_goal:
            yield Race(f"`{name}`, first epoch", here, FIRST_EPOCH, workload.goal)
            yield Race(f"`{name}`, later epochs", here, HEADRACE, workload.later_goal)
        else:
            yield Race(f"`{name}`", here, HEADRACE, workload.goal)


def _summary(race: Race) -> list[str]:
    def rate(loader: str) -> str:
        score = race.standings.scores.get(loader)
        return figure(score.rate) if score else "not measured"

    peer, ratio, goal = "not measured", "", f"{race.goal:g}{TIMES}"
    if race.standings.peers:
        fastest = race.standings.peers[0].loader
        peer = f"{rate(fastest)} ({LOADERS[fastest].title})"
    if ratios := race.ratios:
        ratio = f"**{median(ratios):.2f}{TIMES}** ({min(ratios):.2f} to {max(ratios):.2f})"
        goal += ", met" if median(ratios) >= race.goal else ", missed"
    return [race.title, rate(race.loader), peer, ratio, str(len(ratios)), goal, rate(FLOOR)]


def _detail(score: Score) -> list[str]:
    rates = [run.rate for run in score.runs]
    return [
        LOADERS[score.loader].title,
        figure(score.rate),
        f"{figure(min(rates))} to {figure(max(rates))}" if len(rates) > 1 else "",
        str(len(rates)),
        figure(score.cpu_per_element * 1e6),
        "" if score.first_batch is None else figure(score.first_batch * 1e3),
        "" if score.loader == FLOOR else figure(score.peak_bytes / 1e6),
        score.form,
    ]


def report(standings: dict[str, Standings]) -> str:
    summary = ("Workload", "headrace", "Fastest peer", "Ratio (range)", "Rounds", "Goal", "Floor")
    detail = ("Loader", "Elements/s", "Range", "Runs", "CPU µs/element", "First batch ms")
    parts = [
        f"Elements a second, medians. {setting(standings)}",
        markdown_table(summary, map(_summary, races(standings))),
    ]
    for name, here in standings.items():
        workload = WORKLOADS[name]
        rows = [_detail(score) for score in sorted(here.scores.values(), key=lambda s: -s.rate)]
        for loader, reason in here.failures.items():
            rows.append([LOADERS[loader].title, "not measured", *[""] * 5, reason])
        parts.append(f"### `{name}`: {workload.work}; batches of {workload.batch}")
        parts.append(markdown_table((*detail, "Peak MB", "Form"), rows))
    return "\n\n".join(parts)
