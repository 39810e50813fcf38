"""An evaluation in each of its formats."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from moot.reports.blocks import for_logs
from moot.reports.formats import as_json, markdown, text
from moot.reports.scorecard import DryRun, PanelScore, Scorecard, ScorecardFormat, Share
from moot.reports.views import scorecard as views
from moot.reports.views.words import shortened
from moot_orchestrator.masking import masked

WIDTH, NARROW, HEIGHT = 720, 250, 300
"""Of the plot's inner area. A phone gets one of its own, as the other's text would shrink."""
LINE, LETTER = 15, 7
"""About how high a label is, and how wide each of its letters."""


class Point(NamedTuple):
    label: str
    colour: int
    cost: float
    caught: Share
    whole: bool
    """A panel that sat, and not a part of one."""


class Mark(NamedTuple):
    point: Point
    x: float
    y: float
    span: tuple[float, float]
    """The ends of its interval."""
    label_y: float
    leftwards: bool


class Plot(NamedTuple):
    width: int
    axis: str
    ticks: Sequence[tuple[float, str]]
    marks: Sequence[Mark]


def render(document: Scorecard | DryRun, format: ScorecardFormat) -> str:
    document = masked(document)
    if format == "json":
        return as_json(document.model_dump(mode="json"))
    if format == "markdown":
        return for_logs(markdown.write(views.view(document)))
    return _page(document) if format == "html" else text.plain(views.view(document))


def plot(panels: Sequence[PanelScore], width: int = WIDTH) -> Plot | None:
    """Recall against dollars. Where some panel has no price, against tokens, or else time."""
    scored = [(n, panel) for n, panel in enumerate(panels) if panel.caught.total]
    means = [panel.per_review for _, panel in scored if panel.per_review]
    if not means:
        return None
    unit = "tokens" if all(mean.tokens for mean in means) else "seconds"
    unit = "usd" if all(mean.usd is not None for mean in means) else unit
    points = [point for number, panel in scored for point in _points(panel, number, unit)]
    step = _round_step(max(point.cost for point in points) or 1, 5 if width == WIDTH else 2)
    steps = math.floor(max(point.cost for point in points) / step) + 1
    sign, name = ("$", "dollars") if unit == "usd" else ("", unit)
    ticks = [(width * n / steps, f"{sign}{n * step:,.10g}") for n in range(steps + 1)]
    return Plot(width, f"{name} for a review", ticks, _placed(points, steps * step, width))


def _page(document: Scorecard | DryRun) -> str:
    from moot.reports.formats import html

    style = html.Asset("moot.reports.formats", "scorecard.css")
    card = document if isinstance(document, Scorecard) else None
    lists = views.lists(card) if card else {}
    runs = {entry.case.run: entry for entries in lists.values() for entry in entries}
    return (
        html.environment()
        .get_template("scorecard.html")
        .render(
            policy=f"{html.POLICY} {style.source}",
            own_style=style.text,
            views=views,
            document=document,
            card=card,
            plots=[plot(card.panels, width) for width in (WIDTH, NARROW)] if card else [],
            height=HEIGHT,
            lists=lists,
            runs=[entry for run, entry in runs.items() if run],
        )
    )


def _points(panel: PanelScore, colour: int, unit: str) -> Iterator[Point]:
    if unit == "seconds":  # How long a part of a panel would take is not known.
        yield Point(panel.name, colour, panel.seconds_per_review or 0, panel.caught, True)
        return
    yield Point(panel.name, colour, getattr(panel.per_review, unit), panel.caught, True)
    parts = {part.members: part for part in (*panel.alone, panel.cheapest) if part}
    for members, part in parts.items():
        if len(members) < len(panel.alone):
            label = " + ".join(members) if len(members) > 1 else f"{members[0]} alone"
            yield Point(label, colour, getattr(part.per_review, unit), part.caught, False)


def _round_step(largest: float, ticks: int) -> float:
    """1, 2 or 5 times a power of ten, for about so many ticks."""
    power = 10.0 ** math.floor(math.log10(largest / ticks))
    return next(step * power for step in (1, 2, 5, 10) if step * power * ticks >= largest * 0.999)


def _placed(points: Sequence[Point], end: float, width: int) -> list[Mark]:
    """A label moves down until it covers no other."""
    marks: list[Mark] = []
    taken: list[tuple[float, float, float]] = []
    for point in sorted(points, key=lambda point: (-(point.caught.rate or 0), not point.whole)):
        x, y = width * point.cost / end, HEIGHT * (1 - (point.caught.rate or 0))
        leftwards = x + LETTER * len(point.label) + LINE > width and x > width / 2
        room = int(x - LINE if leftwards else width - x + LINE) // LETTER
        point = point._replace(label=shortened(point.label, room))
        size = LETTER * len(point.label) + LINE
        left, label_y = x - size if leftwards else x, y
        for start, stop, at in sorted(taken, key=lambda box: box[2]):
            if start < left + size and left < stop and abs(at - label_y) < LINE:
                label_y = at + LINE
        taken.append((left, left + size, label_y))
        low, high = (HEIGHT * (1 - rate) for rate in point.caught.interval or (0, 0))
        marks.append(Mark(point, x, y, (low, high), label_y, leftwards))
    return marks
