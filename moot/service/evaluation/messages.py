"""What a commit's message says about earlier commits. Only English is understood."""

import re

DESCRIPTION_CHARS = 1200

_ID = r"(?<![\w#!])[0-9a-f]{7,40}\b"
_NUMBER = r"(?:(?<![\w/])[#!]|\b(?:PR|MR|GH|pull request)[ -]?#?)\d{1,7}\b"
_LINK = r"https?://\S+/(?:commit/[0-9a-f]{7,40}|(?:pulls?|merge_requests)/\d{1,7})\b"
_REFERENCE = re.compile(f"{_LINK}|{_ID}|{_NUMBER}", re.IGNORECASE)
_ANY = f"(?:{_REFERENCE.pattern})"
_MORE = rf"(?:(?:,|,? and| &) (?:commit )?{_ANY})*"
_LIST = f"(?P<references>{_ANY}{_MORE})"
# A few words may come between, as in "introduced in 8.4.0 by #3126", but no sentence's end.
_GAP = r"[ :(]+(?:(?!(?:fix|close|see|resolve|report|issue)\w*\b)[\w'.-]*\w,?[ (]+){0,4}?[`(\[]?"
_HARM = r"regress(?:ion|ions|ed)|broken?|breakage|bugs?|mistakes?|crash|leak|oversight"
_BLAMES = re.compile(
    rf"\b(?:(?:{_HARM})[ -](?:from|in|since|by|with|after|of)|caused[ -]by|bisected to)"
    rf"{_GAP}{_LIST}",
    re.IGNORECASE,
)
_BROKE = re.compile(
    rf"{_LIST}(?: \(.{{0,100}}?\))?,? (?:which |that |\w+ly )?"
    rf"(?:broke|regressed|(?:introduced|caused) an? (?:\w+ )?(?:{_HARM}))\b",
    re.IGNORECASE,
)
# Looser wording counts only with an id, since a number in it is as often an issue's.
_COMMIT = rf"(?:commit )?`?(?P<references>{_ID})"
_WORD = r"(?: (?!(?:fix|revert|see|ref|follow|but|so|as)(?:e[ds])?\b)[\w'`()./-]*[\w`)])"
_SLIP = r"(?:accidental|mistaken|wrong|erroneous|inadvertent|unintentional|incorrect)ly"
_ADMITS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b(?:{_SLIP}|should(?: \w+)? have been){_WORD}{{1,4}}? (?:in|by|with) {_COMMIT}",
        rf"{_COMMIT}`?(?: #\d+)?,? (?:which )?(?:{_SLIP}|forgot|missed|was missing)\b",
        rf"\bcaused by{_WORD}{{1,8}}? in {_COMMIT}",
        rf"\bregression,?{_WORD}{{0,8}}? \(?(?:via|from) {_COMMIT}",
        rf"\b(?:issue|problem) \(?(?:was )?introduced (?:in|by|with) {_COMMIT}",
        rf"\b(?:prior to|before) this (?:change|patch),? (?:since )?{_COMMIT}"
        r"(?!(?: \(.{0,40}?\))? (?:did the same|already))",
    )
)
_SINCE = re.compile(
    rf"(?:(?:^|\. )(?:Since|After|With)|\bcame back (?:in|with)|\b[Ll]eft-?overs? from)\s{_COMMIT}",
    re.MULTILINE,
)
_HARMS = re.compile(r"\b(?:caus(?:es|ed|ing)|mistake|fails)\b", re.IGNORECASE)
_REGRESSION = re.compile(
    r"(?:^|\. )Regression (?:in|from|since|shipped|within)\b"
    r"|\b(?:is|was|[Ff]ix(?:es)?) an? regression\b(?!.test)",
    re.MULTILINE,
)
_FOLLOWS = re.compile(rf"\bfollow.?up (?:to|from|for):? {_COMMIT}", re.IGNORECASE)
_DATES = re.compile(
    rf"\b(?:introduced|brought(?: in)?|crept in)[ -](?:in|by|with){_GAP}{_LIST}", re.IGNORECASE
)
# With a number, "Fixes" names the issue that is closed, not a cause.
_FIXES = re.compile(rf"^[ \t]*(?:fixes|regression):? +(?:commit )?({_ID})", re.I | re.MULTILINE)
_REVERTS = re.compile(
    rf"\b(?:reverts?|reverting|reverted|revert of|backs? out):? (?:commits? |[\w.-]+/[\w.-]+(?=#))?"
    rf"(?P<references>(?:{_ANY}|#\d{{1,7}}\b){_MORE})",
    re.IGNORECASE,
)
_REVERTS_SUBJECT = re.compile(r'Revert "(.+)"(?: \(#\d+\))?')
_PULL_REQUEST = re.compile(
    r"\A(?:Merge pull request #|Merged PR |.*\((?:pull request )?#(?=\d+\)(?: from .*)?$))(\d+)"
    r"|^See merge request \S*!(\d+)$"
    r"|^(?:Closes|PR-URL:|Pull-request:) (?:#|\S+/pull/)(\d+)\.?$",
    re.IGNORECASE | re.MULTILINE,
)
_FIX = re.compile(
    r"\b(?:(?:bug|hot)?fix(?:e[sd]|ing|up)?|bugs?|regress\w*|crash\w*|broken?|leaks?|panics?"
    r"|incorrect\w*|wrong\w*|segfault|deadlock|overflow|off.by.one|repair\w*|CVE)\b",
    re.IGNORECASE,
)
_AMENDS = re.compile(r"\b(?:follow.?up|revert\w*|correct|avoid|prevent|reported.by)\b", re.I)
_COSMETIC = re.compile(
    r"\b(?:typos?|spell\w*|grammar|wording|docs?|documentation|docstrings?|comments?|readme"
    r"|changelog|\w*lint\w*|flake8|mypy|pyright|typing|type (?:hints?|annotations?)|style"
    r"|formatting|whitespace|indent\w*|warnings?|tests?|flaky|ci|chore|nits?|review"
    r"|examples?|rst|ruff|merge conflicts?|^merge)\b",
    re.IGNORECASE,
)
_BOILERPLATE = re.compile(
    r'^Merge .*|Revert ".*"|This reverts commit[^.]*\.?|Reverts \S+|^.{0,20}Revert pull request.*',
    re.MULTILINE,
)
_TRAILER = re.compile(
    r"^[ \t]*(?:[\w-]+-by|cc|change-id|reviewed-on):.*\n?|^-{3,}$", re.IGNORECASE | re.MULTILINE
)


def causes(message: str) -> list[str]:
    """What it names as the cause of a defect. Each is an id's start, or `#` and a number."""
    if not _REFERENCE.search(message):
        return []
    text = " ".join(message.split())
    # Features are "introduced in" a commit too, so those words must be in a fix or open a sentence.
    dated = _FIX.search(text) or " Introduced " in text
    patterns = (_BLAMES, _BROKE, _DATES) if dated else (_BLAMES, _BROKE)
    lists = [found["references"] for pattern in patterns for found in pattern.finditer(text)]
    if re.search(_ID, text, re.IGNORECASE):
        lists += _loosely_named(message, text, bool(lists))
    named, own = mentions(" ".join([*_FIXES.findall(message), *lists])), pull_requests(message)
    return [name for name in named if name not in own]


def _loosely_named(message: str, text: str, has_a_cause: bool) -> list[str]:
    """`text` is the message on one line."""
    ids = [found["references"] for pattern in _ADMITS for found in pattern.finditer(text)]
    # "Since" dates harmless things too, so something must have gone wrong.
    if not is_cosmetic(message.partition("\n")[0]) and (_FIX.search(text) or _HARMS.search(text)):
        ids += _SINCE.findall(message)
    # Most follow-ups mend nothing. One of a regression does, if no other commit could be meant.
    followed = _FOLLOWS.findall(text) if _REGRESSION.search(message) else []
    return followed if len(followed) == 1 and not (ids or has_a_cause) else ids


def reverted(message: str) -> list[str]:
    """What it says that it reverts: as `causes` gives them, or else a commit's subject."""
    named = mentions(" ".join(_REVERTS.findall(" ".join(message.split()))))
    quoted = _REVERTS_SUBJECT.fullmatch(message.partition("\n")[0])
    return named or ([quoted[1]] if quoted else [])


def mentions(text: str) -> list[str]:
    found = []
    for reference in _REFERENCE.findall(text.lower()):
        last = re.findall(r"[0-9a-f]+", reference)[-1]
        is_id = last == reference or "/commit/" in reference
        found.append(last if is_id else f"#{last}")
    return list(dict.fromkeys(found))


def pull_requests(message: str) -> list[str]:
    """The pull requests by which this commit says that it came."""
    return [f"#{''.join(groups)}" for groups in _PULL_REQUEST.findall(message)]


def mends_a_defect(subject: str) -> bool:
    return bool(_FIX.search(subject)) and not is_cosmetic(subject)


def is_cosmetic(subject: str) -> bool:
    return bool(_COSMETIC.search(subject))


def may_mend(message: str) -> bool:
    """Far wider than `mends_a_defect`, since a doubtful control is better left out."""
    return bool(_FIX.search(message) or _AMENDS.search(message))


def gives_a_reason(revert: str) -> bool:
    """Whether a revert says more than git wrote for it."""
    rest = _BOILERPLATE.sub("", _TRAILER.sub("", revert))
    return len(re.findall(r"[^\W\d]{2,}", rest)) >= 3


def description(message: str) -> str:
    """The message on one line, without its signatures."""
    text = _TRAILER.sub("", message)
    subject, *paragraphs = (" ".join(part.split()) for part in text.split("\n\n"))
    if len(text) > DESCRIPTION_CHARS:
        # In a long message, as of squashed commits, the part that names the cause matters most.
        paragraphs.sort(key=lambda paragraph: not causes(paragraph))
    whole = " ".join([subject.rstrip(".") + ".", *filter(None, paragraphs)])
    return whole if len(whole) <= DESCRIPTION_CHARS else f"{whole[:DESCRIPTION_CHARS]} [...]"
