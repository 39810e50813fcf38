"""The files that sed and grep cannot read as they are: other encodings, and text with a NUL byte.

Only decoding happens here. A model's pattern is matched in the sandbox, which can kill it.
"""

import os
import stat
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.text import encoding_of, file_text
from moot_sandbox.folders import walk

MAX_FILE = 32 << 20
BATCH = 8 << 20


def text(file: Path) -> bytes | None:
    """The file as UTF-8, or None if it needs no recoding."""
    encoding = _encoding(str(file))
    return file_text(_content(str(file)), encoding).encode() if encoding else None


def batches(root: Path, path: str) -> Iterator[dict[bytes, bytes]]:
    """Such files at or under the path, by the name that grep gives them, a few MiB at a time."""
    batch: dict[bytes, bytes] = {}
    size, top = 0, str(root / path)
    inside = (found.path for found in walk(top) if not found.is_dir(follow_symlinks=False))
    for file in sorted(filter(_encoding, (top, *inside))):
        content = (text(Path(file)) or b"").removesuffix(b"\n") + b"\n"
        batch[os.fsencode(f"./{Path(file).relative_to(root)}")] = content
        if (size := size + len(content)) > BATCH:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _encoding(file: str) -> str:
    try:
        facts = os.lstat(file)
        if not stat.S_ISREG(facts.st_mode) or facts.st_size > MAX_FILE:
            return ""
        return _detected(file, (facts.st_ino, facts.st_size, facts.st_ctime_ns))
    except OSError:  # The command in the sandbox says what is wrong with it.
        return ""


@lru_cache(maxsize=200_000)
def _detected(file: str, version: tuple[int, ...]) -> str:
    """Remembered, so that only the first search of a checkout reads every file."""
    content = _content(file)
    if (content.isascii() and b"\0" not in content) or kinds.holds_binary(file, content):
        return ""
    encoding = encoding_of(content)
    return encoding if b"\0" in content or file_text(content, encoding).encode() != content else ""


def _content(file: str) -> bytes:
    with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        return opened.read(MAX_FILE)
