"""Checking the places that agents name against the snapshot."""

from collections.abc import Callable

from moot_orchestrator.results import Excerpt

_PREFIXES = ("./", "/work/", "a/", "b/")


class Places:
    def __init__(self, read: Callable[[str], str | None]) -> None:
        self._read = read
        self._files: dict[str, list[str] | None] = {}

    def lines(self, path: str) -> list[str] | None:
        """As git counts them; None if the snapshot has no such file."""
        if path not in self._files:
            text = self._read(path)
            self._files[path] = None if text is None else text.removesuffix("\n").split("\n")
        return self._files[path]

    def path(self, named: str) -> str:
        """The snapshot's name for a file, if an agent only put a usual prefix before it."""
        bare = (named.removeprefix(prefix) for prefix in ("", *_PREFIXES))
        return next((path for path in bare if self.lines(path) is not None), named)

    def has(self, path: str, line: int) -> bool:
        lines = self.lines(path)
        return lines is not None and line <= len(lines)

    def excerpt(self, path: str, line: int, around: int = 2, width: int = 240) -> Excerpt | None:
        if not line or not self.has(path, line):
            return None
        start = max(line - around, 1)
        lines = (text.rstrip("\r") for text in (self.lines(path) or [])[start - 1 : line + around])
        clipped = (text if len(text) <= width else f"{text[:width]} [...]" for text in lines)
        return Excerpt(start=start, lines=tuple(clipped))

    def find(self, path: str, code: str, near: int) -> int | None:
        """The nearest line that holds this code."""
        start = code.removesuffix(" [...]")
        hits = [
            number
            for number, text in enumerate(self.lines(path) or (), 1)
            if text.strip() == code or (start != code and text.strip().startswith(start))
        ]
        return min(hits, key=lambda number: abs(number - near), default=None)
