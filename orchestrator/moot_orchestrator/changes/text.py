"""File names, contents and output as text that JSON can carry."""

import codecs
import re

_LOOKS_ESCAPED = re.compile(rb"\\(?=x(?:5c|[89a-f][0-9a-f]))")
# With rarer ones among them, a short Latin-1 file is taken for Baltic or for EBCDIC.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# Every other byte of Japanese kana in UTF-16 is the digit 0, so that is no sign of plain text.
_PLAIN_TEXT = re.compile(rb"[ -/1-~\t\n]{20,}")
# One letter beside a byte that is not ASCII spells no command. Punctuation or two letters may.
_ACTIVE = re.compile(rb"[\t\n -/:-@\[-^`{-~]|[A-Za-z_1-9]{2}")
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def path_text(name: bytes) -> str:
    r"""The name, with `\xNN` for bytes that are not UTF-8. No two names give the same text."""
    if b"\\" in name:  # A large tree has very many names, and hardly any with a backslash.
        name = _LOOKS_ESCAPED.sub(rb"\\x5c", name)
    return name.decode(errors="backslashreplace")


def without_colours(output: str) -> str:
    """Reports call it too, as runs that an earlier version stored still have the codes."""
    return _COLOUR.sub("", output)


def encoding_of(content: bytes) -> str:
    """The codec to read it with. Valid UTF-8 is never guessed at."""
    if unmarked := _unmarked_utf16(content):
        return unmarked
    if content.isascii() or content.decode(errors="ignore").encode() == content:
        return "utf-8-sig"
    import chardet

    wide = _may_be_wide(content)
    allowed = [name for name in _ENCODINGS if wide or not is_wide(name)]
    # Source is mostly ASCII, which says nothing about the rest and would outweigh it.
    lines = (line for line in content.replace(b"\0", b"").split(b"\n") if not line.isascii())
    found = chardet.detect(content if wide else b"\n".join(lines), include_encodings=allowed)
    return codecs.lookup(found["encoding"] or "utf-8-sig").name


def _unmarked_utf16(content: bytes) -> str:
    """With no mark and little but ASCII, UTF-16 is also valid UTF-8, in which it is half NULs."""
    if len(content) < 16 or len(content) % 2 or content.count(0) * 3 < len(content):
        return ""
    even, odd = content[::2], content[1::2]
    order = "utf-16-le" if 0 not in even else "utf-16-be" if 0 not in odd else ""
    is_text = order and content.isascii() and "".join(content.decode(order).split()).isprintable()
    return order if is_text and len(set(content)) > 4 else ""


def _may_be_wide(content: bytes) -> bool:
    """A script could hide behind a byte order mark, since reading it as UTF-16 would garble it."""
    wide_ends = 2 * max(content.count(b"\n\0"), content.count(b"\0\n")) > content.count(b"\n")
    return (wide_ends or content.startswith(_WIDE_MARKS)) and not any(
        # In UTF-16, the letters of one alphabet share every other byte.
        len(set(run[0][::2])) > 1 and len(set(run[0][1::2])) > 1
        for run in _PLAIN_TEXT.finditer(content)
    )


def holds_wide_text(content: bytes) -> bool:
    return bool(_unmarked_utf16(content)) or (
        _may_be_wide(content) and is_wide(encoding_of(content))
    )


def is_wide(encoding: str) -> bool:
    return encoding.startswith(("utf-16", "utf-32"))


def file_text(content: bytes, encoding: str = "") -> str:
    return content.decode(encoding or encoding_of(content), "backslashreplace")


def hidden_ascii(line: str, encoding: str) -> str:
    """The line as a shell reads it, byte by byte, if its characters conceal ASCII. Else empty."""
    concealed = (char.encode(encoding, "ignore") for char in set(line) if not char.isascii())
    if not any(map(_ACTIVE.search, concealed)):
        return ""
    return line.encode(encoding, "ignore").replace(b"\0", b"").decode("ascii", "replace")


def byte_order(content: bytes, encoding: str) -> str:
    """The codec that writes a part of this content back as it was, with no byte order mark."""
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-{'le' if content.startswith(codecs.BOM_UTF16_LE) else 'be'}"
    return encoding.removesuffix("-sig")
