"""Blocks for a terminal, or as plain text."""

import io
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table as Grid
from rich.text import Text

from moot.reports.blocks import (
    Block,
    Bullets,
    Code,
    Fields,
    Heading,
    Line,
    Paragraph,
    Span,
    Table,
    for_logs,
    for_margin,
    spans,
)
from moot.reports.views.document import Detail, view
from moot_orchestrator.results import Report

WIDTH = 100
INDENT = 2
NARROWEST = 6
STYLES = {
    "": "",
    "strong": "bold",
    "dim": "dim",
    "code": "cyan",
    "good": "bold green",
    "warn": "bold yellow",
    "bad": "bold red",
}


def render(report: Report, detail: Detail = "brief") -> str:
    return plain(view(report, detail))


def plain(blocks: Iterable[Block], width: int = WIDTH) -> str:
    console = Console(file=io.StringIO(), width=width, color_system=None, force_terminal=False)
    parts = []
    for number, block in enumerate(blocks):
        with console.capture() as printed:
            _print(block, console, first=not number)
        # Rich pads its lines, but a space at the end of a script's or a patch's line is content.
        exact = isinstance(block, Code) and block.exact
        lines = printed.get().splitlines()
        parts += [f"{line if exact else line.rstrip()}\n" for line in lines]
    return for_logs("".join(parts))


def show(blocks: Iterable[Block], console: Console) -> None:
    for number, block in enumerate(blocks):
        _print(block, console, first=not number)


def _print(block: Block, console: Console, first: bool) -> None:
    if isinstance(block, Code) and block.exact:
        # Rich would wrap a Text and expand its tabs. A terminal's own wrapping is not copied.
        segments = [Segment.line()]
        for _, text, _ in block.lines():
            style = console.get_style(_code(text, False, block.language).style or "none")
            segments += [Segment(for_margin(text), style), Segment.line()]
        console.print(Segments([*segments, Segment.line()]), crop=False)
        return
    if isinstance(block, Heading) and not first:
        console.print()
    # Prose is hard to read in long lines, but a row that must be cut needs all the room.
    cut = isinstance(block, Table) and block.shrink
    width = console.width if cut else min(console.width, WIDTH + 20)
    console.print(_draw(block, console, width), width=width)


def styled(line: Line, base: str = "") -> Text:
    parts = ((span.text, STYLES[span.style]) for span in spans(line))
    return Text.assemble(*parts, style=base, overflow="fold")


def _draw(block: Block, console: Console, width: int) -> RenderableType:
    match block:
        case Heading(text, level):
            # A second line at the margin could be mistaken for the verdict.
            joined: Line = [Span(part.text.replace("\n", " "), part.style) for part in spans(text)]
            whole = styled(joined, "bold underline" if level == 2 else "bold")
            return Text("\n" + " " * INDENT).join(whole.wrap(console, max(width - INDENT, 1)))
        case Paragraph(text):
            body: RenderableType = styled(text)
        case Fields(rows):
            body = _grid([styled(name, "dim"), styled(text)] for name, text in rows if spans(text))
        case Bullets(items):
            body = _grid(([Text("-"), styled(item)] for item in items), gap=1)
        case Table(head, rows):
            used = [n for n in range(len(head)) if any(spans(row[n]) for row in rows)]
            top = [styled(head[n], "dim") for n in used]
            cells = [top, *([styled(row[n]) for n in used] for row in rows)]
            shrink = [column for column, n in enumerate(used) if head[n] in block.shrink]
            body = _single_lines(cells, shrink, width - INDENT) if shrink else _grid(cells)
        case Code(language=language, start=None):
            body = Text("\n", overflow="fold").join(
                _code(text, marked, language) for _, text, marked in block.lines()
            )
        case Code(language=language):
            body = _grid(
                (
                    [Text(gutter, "bold red" if marked else "dim"), _code(text, marked, language)]
                    for gutter, text, marked in block.lines()
                ),
                gap=0,
            )
    return Padding(body, (0, 0, 0, INDENT), expand=False)


def _single_lines(rows: list[list[Text]], shrink: list[int], width: int) -> Text:
    """A table whose widest columns among `shrink` are cut until it fits."""
    rows = [[Text(" ").join(cell.split("\n")) for cell in row] for row in rows]
    widths = [min(max(cell.cell_len for cell in cells), width) for cells in zip(*rows, strict=True)]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width):
        widest = max(shrink, key=widths.__getitem__)
        widths[widest] -= widths[widest] > NARROWEST
    for row in rows:
        for cell, columns in zip(row, widths, strict=True):
            cell.expand_tabs(1)
            cell.truncate(columns, overflow="ellipsis", pad=True)
    return Text("\n", overflow="fold").join(Text("  ").join(row) for row in rows)


def _code(text: str, marked: bool, language: str) -> Text:
    signs = {"+": "green", "-": "red", "@": "cyan"} if language == "diff" else {}
    style = f"{'bold' if marked else ''} {signs.get(text[:1], '')}"
    return Text(text, style.strip(), overflow="fold")


def _grid(rows: Iterable[list[Text]], gap: int = 2) -> Grid:
    grid = Grid.grid(padding=(0, gap))
    for row in rows:
        grid.add_row(*row)
    return grid
