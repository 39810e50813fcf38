"""What an archive holds. Only its start may be at hand, so no index at its end is used."""

import bz2
import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

MAX_SIZE = 64 << 20
"""Packed or unpacked."""
HEAD = 128
_DEFLATED = 8
_ZIP_MEMBER = re.compile(rb"PK\x03\x04.{4}(..).{16}(..)(..)", re.DOTALL)
_UNPACKERS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: zlib.decompressobj(31),
    b"\xfd7zXZ": lambda: lzma.LZMADecompressor(memlimit=256 << 20),
    b"BZh": bz2.BZ2Decompressor,
}
_DAMAGED = (zlib.error, lzma.LZMAError, tarfile.TarError, OSError, EOFError, ValueError)


def members(path: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and the first bytes of each file in it. Nothing, if it is no archive."""
    with suppress(*_DAMAGED):
        if content.startswith(b"PK\3\4"):
            yield from _zipped(content)
        elif (plain := _unpacked(content)[0])[257:262] == b"ustar":
            with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as tar:
                yield from (
                    (one.name, plain[one.offset_data : one.offset_data + HEAD]) for one in tar
                )
        elif plain is not content:
            yield path.rpartition(".")[0], plain[:HEAD]


def is_partly_listed(content: bytes) -> bool:
    """Whether it is an archive that may hold more files than `members` gives."""
    if content.startswith(b"PK\3\4"):
        return len(content) > MAX_SIZE
    with suppress(*_DAMAGED):
        plain, rest = _unpacked(content)
        if plain[257:262] == b"ustar":
            return max(len(content), len(plain)) > MAX_SIZE or not _reaches_end(plain)
        # So short a first stream cannot show what the file is.
        return len(plain) < tarfile.BLOCKSIZE and bool(rest.strip(b"\0"))
    return False


def _reaches_end(plain: bytes) -> bool:
    """Whether a tar file's members lead up to the empty block that closes it."""
    with suppress(*_DAMAGED), tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as tar:
        tar.getmembers()
        return plain[tar.offset : tar.offset + tarfile.BLOCKSIZE] == bytes(tarfile.BLOCKSIZE)
    return False


def _zipped(content: bytes) -> Iterator[tuple[str, bytes]]:
    for header in _ZIP_MEMBER.finditer(content):
        method, name, extra = (int.from_bytes(field, "little") for field in header.groups())
        start = header.end() + name + extra
        head = content[start : start + 1024]
        with suppress(zlib.error):
            head = zlib.decompressobj(-15).decompress(head, HEAD) if method == _DEFLATED else head
        yield content[header.end() : header.end() + min(name, 1024)].decode(errors="replace"), head


def _unpacked(content: bytes) -> tuple[bytes, bytes]:
    """The first stream, and what follows it where a parallel compressor has written several."""
    for start, unpacker in _UNPACKERS.items():
        if content.startswith(start):
            stream = unpacker()
            return stream.decompress(content, MAX_SIZE + 1), stream.unused_data
    return content, b""
