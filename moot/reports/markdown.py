"""Blocks as Markdown in which no agent's text is markup, a link or a mention."""

import re
from collections.abc import Iterable

from moot.reports.blocks import Block, Bullets, Code, Fields, Heading, Line, Paragraph, Table, spans
from moot.reports.views import view
from moot_orchestrator.results import Report

_INLINE_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"(?m)^[ \t]*(\d*)([-+#=:]|(?<=\d)[.)](?!\d))?")
# Forges link these even when they are escaped. A word joiner, which is invisible, stops them.
_AUTOLINK = re.compile(r"(?i)(@(?=\w)|#(?=\d)|gh-(?=\d)|:(?=//)|\bwww(?=\.))")


def render(report: Report) -> str:
    return write(view(report))


def write(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def inline(line: Line, newline: str = "  \n") -> str:
    pieces: list[tuple[str, str]] = []
    for text, style in spans(line):
        if style in ("", "dim"):
            # Models write names in backticks; nothing inside a code span is markup.
            parts = _INLINE_CODE.split(text)
            pieces += [(part, "code" if n % 2 else "") for n, part in enumerate(parts) if part]
        else:
            pieces.append((text, style))
    written = ""
    for text, kind in pieces:
        if kind == "code":
            # Two code spans that touch would fuse their backticks, and spill what they hold.
            written += " " * written.endswith("`") + _code_span(text)
        else:
            written += f"**{_escape(' '.join(text.split()))}**" if kind else _escape(text)
    lines = _BLOCK_START.sub(lambda m: m[1] + (f"\\{m[2]}" if m[2] else ""), written).split("\n")
    return newline.join(filter(None, map(str.rstrip, lines)))


def _escape(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", _AUTOLINK.sub("\\1\u2060", text))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code_span(text: str) -> str:
    text = text.replace("\n", " ")
    # HTML is never left to a code span alone: forges disagree on where one ends in a table.
    if "<" in text or "|" in text:
        return _escape(text)
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {inline(text, ' ')}"
        case Paragraph(text):
            return inline(text)
        case Fields(rows):
            shown = ((inline(name, " "), inline(text, "  \n  ")) for name, text in rows)
            return "\n".join(f"- **{name}:** {text}" for name, text in shown if text)
        case Bullets(items):
            return "\n".join("- " + inline(item, "  \n  ") for item in items)
        case Table(head, rows):
            cells = [[inline(cell, " ") for cell in row] for row in (head, *rows)]
            cells.insert(1, ["---"] * len(head))
            return "\n".join(f"| {' | '.join(row)} |" for row in cells)
        case Code(language=language):
            text = "\n".join(gutter + line for gutter, line, _ in block.lines())
            fence = _ticks(text, 3)
            return f"{fence}{language if language.isalnum() else ''}\n{text}\n{fence}"
