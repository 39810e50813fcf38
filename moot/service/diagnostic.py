"""One line of `moot doctor`'s answer."""

from typing import Literal, NamedTuple


class Diagnostic(NamedTuple):
    state: Literal["ok", "warn", "fail"]
    """`warn`: reviews can run all the same."""
    subject: str
    detail: str
    sample: str = ""
    """Lines to copy, which must not be wrapped."""
