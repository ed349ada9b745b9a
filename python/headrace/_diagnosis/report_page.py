"""A profile as a page: the verdict, the advice, the plan with its times, and timelines."""

from __future__ import annotations

from collections.abc import Iterable

from headrace._diagnosis.advice import Advice
from headrace._diagnosis.markup import Markup, join, tag
from headrace._diagnosis.measure import COMPUTE, DECODING, PYTHON, STORAGE, Measurement, Step
from headrace._diagnosis.units import PLURALS, duration, rounded
from headrace._diagnosis.verdict import NOT_INPUT, Verdict, python_seconds

_KINDS = {
    STORAGE: "storage",
    DECODING: "decoding",
    PYTHON: "Python",
    COMPUTE: "other native work",
    NOT_INPUT: "the consumer",
}
_WIDTH = 1000
_MOST_LANES = 12
_ELEMENTS_SHOWN = 6

Span = tuple[str, float, float]


def body(measured: Measurement, verdict: Verdict, advice: list[Advice]) -> Markup:
    figures = {
        f"{measured.units} a second": rounded(1 / measured.seconds),
        f"to the first {measured.unit}": duration(measured.startup),
        f"of CPU for each {measured.unit}": duration(measured.cpu),
    }
    if measured.consumer:
        figures["of the time spent waiting"] = f"{measured.waited / measured.seconds:.1%}"
    rows = [
        tag(
            "div.advice",
            tag("b", f"{rounded(a.predicted_gain)}\N{MULTIPLICATION SIGN}"),
            tag("span", a.text),
        )
        for a in advice
    ]
    return join(
        [
            tag("h1", "Input pipeline profile"),
            tag(
                "p.faint",
                f"{measured.units.title()} measured: {measured.elements:,}. "
                f"Threads: {measured.threads}.",
            ),
            tag(f"div.verdict.{verdict.bound}", verdict.text),
            tag(
                "div.figures",
                (tag("div", tag("b", v), tag("small", k)) for k, v in figures.items()),
            ),
            [
                tag("h2", "Worth changing"),
                tag("p.faint", "Each gain is predicted for that change alone."),
                rows,
            ]
            if rows
            else [],
            tag("h2", "The plan, and each step's time"),
            tag("p.faint", f"Time for each {measured.unit}, summed over threads."),
            _legend(),
            _Diagram(measured, verdict).draw(),
            tag("h2", "Loading in the loop, and reading ahead"),
            _comparison(measured, verdict),
            tag("h2", "What the threads did"),
            _threads(measured),
        ]
    )


def _legend() -> Markup:
    return tag("div.legend", (tag("span", tag(f"i.{kind}"), name) for kind, name in _KINDS.items()))


class _Diagram:
    def __init__(self, measured: Measurement, verdict: Verdict) -> None:
        self.steps = {step.id: step for step in measured.steps}
        self.longest = max(step.seconds for step in measured.steps) or 1.0
        self.slowest = verdict.step
        self.unit_of = measured.unit_of
        self.drawn: set[int] = set()

    def draw(self) -> Markup:
        planned = [step for step in self.steps.values() if step.name]
        others = [step for step in self.steps.values() if not step.name]
        return join([self.chain(planned[-1]), ([tag("div.arrow"), self.box(s)] for s in others)])

    def chain(self, last: Step) -> Markup:
        steps = [last]
        while len(steps[-1].inputs) == 1 and steps[-1].id not in self.drawn:
            steps.append(self.steps[steps[-1].inputs[0]])
        first = steps.pop()
        inputs = [] if first.id in self.drawn else first.inputs
        branches = [
            tag("div", tag("small", f"input {n} of {first.name}"), self.chain(self.steps[id_]))
            for n, id_ in enumerate(inputs)
        ]
        rest = ([tag("div.arrow"), self.box(step)] for step in reversed(steps))
        return join(
            [
                [tag("div.branches", branches), tag("div.arrow")] if branches else [],
                self.box(first),
                rest,
            ]
        )

    def box(self, step: Step) -> Markup:
        if step.id in self.drawn:
            return tag("div.step", tag("div", tag("code", step.label), tag("small", "as above")))
        self.drawn.add(step.id)
        bar = (
            tag(
                f"span.{p.kind}", style=f"width:{100 * p.seconds / self.longest:.2f}%", title=p.name
            )
            for p in step.parts
        )
        times = [
            duration(step.seconds),
            *(f"{p.name} {duration(p.seconds)}" for p in step.notable_parts),
        ]
        unit = self.unit_of(step)
        summary = step.summary.replace("elements", PLURALS[unit]).replace("element", unit)
        notes = (tag("small", note) for note in [summary, *step.notes])
        return tag(
            "div.step.slowest" if step is self.slowest else "div.step",
            tag("div", tag("code", step.label), notes),
            tag("div", tag("div.bar", bar), tag("small", " · ".join(times)) if step.parts else []),
        )


def _lane(title: str, spans: Iterable[Span], start: float, length: float) -> Markup:
    """Spans of one kind that touch, at this scale, are drawn as one."""
    boxes: list[tuple[str, float, float]] = []
    for kind, begin, span in spans:
        left, right = ((t - start) / length * _WIDTH for t in (begin, begin + span))
        if right < 0 or left > _WIDTH:
            continue
        if boxes and boxes[-1][0] == kind and left - boxes[-1][2] < 0.5:
            left = boxes.pop()[1]
        boxes.append((kind, left, right))
    rects = (
        tag(f"rect.{kind}", x=f"{left:.1f}", width=f"{max(right - left, 0.2):.1f}", height=1)
        for kind, left, right in boxes
    )
    picture = tag("svg", rects, viewBox=f"0 0 {_WIDTH} 1", preserveAspectRatio="none")
    return tag("div.lane", tag("small", title), picture)


def _comparison(measured: Measurement, verdict: Verdict) -> Markup:
    """Two schedules drawn from the measured times."""
    step = measured.consumer or measured.seconds
    load = max(measured.cpu, sum(map(python_seconds, measured.steps)), measured.seconds - step)
    period = max(measured.seconds, step)
    ahead = min(period, load) if verdict.bound == NOT_INPUT else measured.seconds
    kind = COMPUTE if verdict.bound == NOT_INPUT else verdict.bound
    length = _ELEMENTS_SHOWN * (load + step) + (period if load < period else 0)
    gap = length / 400

    def schedule(title: str, every: float, loading: float) -> Markup:
        starts = [every * n for n in range(_ELEMENTS_SHOWN)]
        loads = [(kind, at, max(loading - gap, loading / 2)) for at in starts]
        steps = [(NOT_INPUT, at + loading, max(step - gap, step / 2)) for at in starts]
        caption = f"{title}: the consumer is busy {step / every:.0%} of the time."
        return tag(
            "div.lanes",
            tag("p", caption),
            _lane("input", loads, 0, length),
            _lane("consumer", steps, 0, length),
        )

    basis = (
        f"Drawn from the measured times, with a step of {duration(step)}."
        if measured.consumer
        else f"Drawn for a training step of {duration(step)}, the shortest that this pipeline can "
        "feed without a wait. Pass step= to use your own."
    )
    return join(
        [
            tag("p.faint", basis),
            schedule("In the loop, on one thread", load + step, load),
            schedule("Reading ahead", period, ahead),
        ]
    )


def _threads(measured: Measurement) -> Markup:
    steps = {step.id: step for step in measured.steps}
    unknown = Step(0, "", "")
    end = max((lane[-1][2] + lane[-1][3] for lane in measured.lanes), default=0.0)
    full = (lane[-1][2] for lane in measured.lanes if len(lane) >= 50_000)
    end = min(full, default=end)
    length = min(end, max(_ELEMENTS_SHOWN * measured.seconds, 0.005)) or 1.0
    start = max(0.0, (end - length) / 2)

    def busy(lane: list[tuple[int, str, float, float]]) -> float:
        return sum(span for _, _, at, span in lane if start - span <= at <= start + length)

    lanes = sorted(measured.lanes, key=busy, reverse=True)[:_MOST_LANES]
    drawn = [
        _lane(
            f"thread {number}",
            ((steps.get(id_, unknown).kind_of(part), at, span) for id_, part, at, span in lane),
            start,
            length,
        )
        for number, lane in enumerate((lane for lane in lanes if busy(lane) > length / 200), 1)
    ]
    if measured.consumer_spans:
        drawn.append(
            _lane("consumer", ((NOT_INPUT, *s) for s in measured.consumer_spans), start, length)
        )
    caption = f"{duration(length)} of the run. Saved as .json, all of it opens in Perfetto."
    return join([tag("p.faint", caption), _legend(), drawn])
