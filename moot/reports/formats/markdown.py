"""Blocks as Markdown in which no agent's text is markup, a link or a mention."""

import itertools
import re
from collections.abc import Iterable, Iterator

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
    spans,
)
from moot.reports.views.document import view
from moot_orchestrator.results import Report

JOINER = "\u2060"
"""An invisible character that breaks up what a forge would take for a link, mention or emoji."""

_INLINE_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|#(?=\s*$)")
_BLOCK_START = re.compile(r"(?m)^[ \t]*(\d*)([-+#=:]|(?<=\d)[.)](?!\d))?")
# Forges act on these even when they are escaped.
_AUTOLINK = re.compile(r"(?i)@|[#!%](?=\d)|gh-(?=\d)|:(?=//|[\w+-]+:)|www(?=\.)")


def render(report: Report) -> str:
    # A proof's output stands in a code block as it was printed, and this may go to a CI log.
    return for_logs(write(view(report, "all")))


def write(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def inline(line: Line, newline: str = "  \n") -> str:
    written = ""
    # Adjacent spans of one style are joined first, or "@" and a name would each look safe.
    for kind, pieces in itertools.groupby(_pieces(line), key=lambda piece: piece.style):
        text = "".join(piece.text for piece in pieces)
        if kind == "code":
            written += f"`{text}`"
        else:
            written += _strong(text) if kind else _escape(text)
    lines = _BLOCK_START.sub(lambda m: m[1] + (f"\\{m[2]}" if m[2] else ""), written).split("\n")
    return newline.join(filter(None, map(str.rstrip, lines)))


def unlinked(text: str) -> str:
    return _AUTOLINK.sub(rf"\g<0>{JOINER}", text)


def _pieces(line: Line) -> Iterator[Span]:
    """The line as spans of the three styles that Markdown has: plain, strong and code."""
    for text, style in spans(line):
        if style == "code":
            yield _code(text)
        elif style in ("", "dim"):
            # Models write names in backticks; nothing inside a code span is markup.
            parts = enumerate(_INLINE_CODE.split(text))
            yield from (_code(part) if n % 2 else Span(part) for n, part in parts if part)
        else:
            yield Span(text, "strong" if text.strip() else "")


def _code(text: str) -> Span:
    # Text with a bar or a backtick is escaped instead, because renderers disagree on where such a
    # code span ends. So is text with `<`, which would be HTML if the span ended early.
    return Span(text.replace("\n", " "), "" if re.search("[<|`]", text) else "code")


def _strong(text: str) -> str:
    # Asterisks next to punctuation or a space may be shown, and not be read as emphasis.
    edge = "" if text[0].isalnum() and text[-1].isalnum() else JOINER
    return f"**{edge}{_escape(' '.join(text.split()))}{edge}**"


def _escape(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(r"\\\g<0>", unlinked(text))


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
            # GitHub lets any 255 backticks close a fence, however long that is.
            text = re.sub("`{100}", rf"\g<0>{JOINER}", text)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}{language if language.isalnum() else ''}\n{text}\n{fence}"
