"""What the built-in agent saw of the repository, in a form that can be repeated."""

from typing import Literal

from moot_orchestrator.records import Record


class Read(Record):
    """One call of a tool that only looks. It holds no command, since it comes back from a store."""

    tool: Literal["read", "search", "list"]
    path: str
    """From the repository's root."""
    pattern: str = ""
    first: int = 0
    last: int = 0
    result: str = ""
    """A hash of what it gave, even if that was an error."""

    def command(self, path: str) -> list[str]:
        """`path` is this one's, checked and made safe as an argument."""
        if self.tool == "read":
            return ["sed", "-n", f"{self.first},{self.last}p;{self.last}q", path]
        if self.tool == "search":
            return ["grep", "-rnHIE", "-e", self.pattern, path]
        return ["find", path, "-name", self.pattern, "!", "-type", "d"]
