"""Reading what a user wrote: a plan, a decision, a problem or a topic."""

import contextlib
import io
import itertools
import os
import re
import sys
from pathlib import Path

from moot_orchestrator.errors import InputError
from moot_orchestrator.masking import mask
from moot_orchestrator.records import Record

MAX_BYTES = 400_000
"""About 100,000 tokens. Every seat reads a document whole, in every round."""

_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+)[ \t]*\n(?![ \t]*\n)(?:.*\n)*?(?:\1|\.\.\.)[ \t]*(?:\n|\Z)"
)
_FILE_NAME = re.compile(r"\S+\.(?:md|markdown|txt|log)|[.~]{0,2}/\S*", re.IGNORECASE)


class Document(Record):
    title: str
    text: str
    """All of it, with LF line ends and no byte-order mark."""
    body: str
    """The text without the lines of its title."""


def read_document(source: str | Path) -> Document:
    """A file, or standard input for `-`."""
    return parse_document(read_text(source), "" if str(source) == "-" else Path(source).stem)


def read_or_take(given: str) -> str:
    """Read the file that is named, or standard input for `-`. Anything else is the text itself."""
    # A mistyped file name must not be paid for as if it were the subject.
    if given == "-" or os.path.isfile(given) or _FILE_NAME.fullmatch(given):  # noqa: PTH113
        return read_text(given)
    return given


def read_text(source: str | Path, limit: int = MAX_BYTES) -> str:
    """UTF-8 text that is not blank, with LF line ends and no byte-order mark."""
    where = "Standard input" if str(source) == "-" else str(source)
    try:
        data = _read(source, limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {where}: {error.strerror}. Name a text file.") from None
    text = _decode(data, where, limit)
    if not text.strip():
        raise InputError(f"{where} is empty. Check that it is the right one, and was saved.")
    return text


def clean(words: str, what: str) -> str:
    """Check text that was given directly as `read_text` checks a file, but allow it to be blank."""
    return _decode(words.encode(errors="surrogatepass"), what, MAX_BYTES)


def headline(text: str) -> str:
    """The text's title, short enough for a list of runs."""
    return _short(parse_document(text).title)


def parse_document(text: str, name: str = "") -> Document:
    """The title is the first H1 outside code, quotes and front matter; else `name` or line one."""
    from markdown_it import MarkdownIt

    front = _FRONT_MATTER.match(text)
    start = front.end() if front else 0
    # On some keyboards, the modifier that types `#` makes the next space a no-break one.
    markdown = text[start:].replace("\N{NO-BREAK SPACE}", " ")
    # Only the blocks matter, and inline markup is most of the time that parsing takes.
    tokens = MarkdownIt().disable("inline").parse(markdown)
    for opening, inline in itertools.pairwise(tokens):
        if opening.tag != "h1" or opening.level or not opening.map or not inline.content:
            continue
        first, last = opening.map
        lines = text[start:].split("\n")
        body = text[:start] + "\n".join([*lines[:first], *lines[last:]])
        return Document(title=" ".join(inline.content.split()), text=text, body=body.strip("\n"))
    title = name or _short(markdown.strip().partition("\n")[0].lstrip("# "))
    return Document(title=title, text=text, body=text.strip("\n"))


def _short(title: str) -> str:
    title = mask(title)
    return title if len(title) <= 80 else f"{title[:79]}…"


def _decode(data: bytes, where: str, limit: int) -> str:
    if len(data) > limit:
        raise InputError(f"{where} is over {limit:,} bytes. Shorten it, or split it.")
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    raise InputError(f"{where} is binary, or is not UTF-8. Give it as UTF-8 text.")


def _read(source: str | Path, size: int) -> bytes:
    if str(source) != "-":
        with Path(source).open("rb") as file:
            return file.read(size)
    if sys.stdin is None:
        return b""
    if sys.stdin.isatty():
        print("Reading from the terminal; end with Ctrl-D.", file=sys.stderr, flush=True)
    return sys.stdin.buffer.read(size)
