"""The results as an SVG picture: a panel of bars for each workload."""

from pathlib import Path
from statistics import median
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.loaders import FLOOR, LOADERS, OURS
from benchmarks.results import Standings
from benchmarks.table import TIMES, figure, races, setting
from benchmarks.workloads import WORKLOADS

_OURS, _FASTEST_PEER, _PEER, _INK, _FAINT = "#0b7bc0", "#7d8893", "#c3cad1", "#1f2933", "#66727f"
_BARS = len(LOADERS) - 1


def _bare(axes: Any, title: str, subtitle: str, rows: int) -> None:
    axes.set_title(title, loc="left", fontweight="bold", fontsize=12, pad=19)
    axes.text(0, 1.035, subtitle, transform=axes.transAxes, color=_FAINT, fontsize=8)
    axes.set(xticks=[], ylim=(rows - 0.4, -0.6))
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.spines["left"].set_color(_PEER)


def _label(axes: Any, text: str, x: float, row: float, **style: Any) -> None:
    axes.annotate(text, (x, row), (4, 0), textcoords="offset points", va="center", **style)


def _workload_panel(axes: Any, name: str, standings: Standings) -> None:
    _bare(axes, name, WORKLOADS[name].work, _BARS)
    scores = sorted(standings.scores.values(), key=lambda score: -score.rate)
    scores = [score for score in scores if score.loader != FLOOR]
    failed = [loader for loader in standings.failures if loader != FLOOR]
    for row, score in enumerate(scores):
        ours = score.loader in OURS
        colour = _OURS if ours else _FASTEST_PEER if score == standings.peers[0] else _PEER
        axes.barh(row, score.rate, 0.72, color=colour)
        _label(axes, figure(score.rate), score.rate, row, fontweight="bold" if ours else "normal")
    for row in range(len(scores), len(scores) + len(failed)):
        _label(axes, "not measured", 0, row, color=_FAINT, style="italic")
    names = [*(score.loader for score in scores), *failed]
    axes.set_yticks(range(len(names)), [LOADERS[loader].title for loader in names])
    axes.set_xlim(0, 1.22 * (scores[0].rate if scores else 1))


def _ratio_panel(axes: Any, ratios: dict[str, list[float]]) -> None:
    _bare(axes, "headrace over the fastest peer", "median and range of the rounds", len(ratios))
    for row, values in enumerate(ratios.values()):
        axes.barh(row, median(values), 0.72, color=_OURS)
        axes.plot([min(values), max(values)], [row, row], color=_INK, linewidth=1)
        _label(axes, f"{median(values):.1f}{TIMES}", max(values), row, fontweight="bold")
    axes.axvline(1, color=_PEER, linewidth=1, linestyle=":")
    axes.set_xticks([1], [f"1{TIMES}"])
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set_xlim(0, 1.22 * max(1, *map(max, ratios.values())))


def draw(standings: dict[str, Standings], path: Path) -> None:
    ratios = {it.title.replace("`", ""): it.ratios for it in races(standings) if it.ratios}
    panels = len(standings) + bool(ratios)
    rows = -(-panels // 2)
    with matplotlib.rc_context(
        {"font.size": 9, "text.color": _INK, "ytick.color": _INK, "svg.hashsalt": "headrace"}
    ):
        picture = Figure(figsize=(10, 0.6 + 2.45 * rows))
        picture.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
        cells = (picture.add_subplot(rows, 2, cell + 1) for cell in range(panels))
        if ratios:
            _ratio_panel(next(cells), ratios)
        for axes, (name, here) in zip(cells, standings.items(), strict=True):
            _workload_panel(axes, name, here)
        note = f"Elements a second; longer is better.\n{setting(standings)}"
        picture.supxlabel(note, color=_FAINT, fontsize=8, wrap=True, parse_math=False)
        picture.savefig(path, metadata={"Date": None})
