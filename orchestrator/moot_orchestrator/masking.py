"""Masking the secrets in whatever leaves for a forge, a file or a log. What is stored stays whole.

Mask a text before it is clipped, wrapped or escaped: no rule knows a secret by its pieces.
"""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from moot_orchestrator.results import DiffLine, Excerpt

T = TypeVar("T")
MARK = "[masked: "
SHORTEST = 8
"""Local servers take any word as their key, and masking a short one would garble the text."""

_MARKER = re.compile(r"\[masked: [^\]\n]{1,80}\]")
_SECRET_NAME = re.compile(r"(?i)(API_?KEY|ACCESS_KEY|TOKEN|TOKEN_BEDROCK|SECRET|PASSWORD)$")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{1,15}")
"""CI often sets a password such as `postgres`, which is also in paths and code."""
# detect-secrets takes a fifth of a second to load, and each of its tokens has a run like this.
_LONG_RUN = re.compile(r"[\w+/=-]{20}", re.ASCII)
_ASSIGNS = re.compile(r"""[:=>][ \t]{0,9}\\?["'`][^\s"'`]{8}""")
# Its rule for URLs misses an empty user name, and a password with punctuation.
_URL_PASSWORD = re.compile(r"""://[^\s:/"`]*+:([^\s/"`\\]+)@(?!sha256:)""")
# Values without quotes: in a header, a variable, an XML element, and a URL that does not escape it.
_BARE_VALUE = re.compile(
    r"""(?: [Bb]earer\ (?=\S{20}) | (?:PASSWORD|PASSWD|SECRET|TOKEN|API_KEY)=
        | <[Pp]assword> | &lt;[Pp]assword&gt; )
        ( (?: (?!&lt;) [^\s"'`\\()\[\]<>,;] ){8,400}+ ) (?![(\[])
      | ://[^\s:/"`]*+: (?![\d$\{]+/) ( [^\s"`\\@]{8,200}+ ) @(?!sha256:)""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(r"\$\w+|\$?\{.*\}|<.*>|%s|%\(\w+\)s|\*+|#\{.*\}")
# Its rule for private keys finds only the header. A few lines from the middle of one have none.
_KEY_HEADER = re.compile(r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY")
_KEY_PART = re.compile(
    r"""(?: \\[nr] | \d+(?=[\s:]) | [^A-Za-z0-9] | BLOCK
        | (?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,99} ){0,200}+
    ( [A-Za-z0-9+/=]{16,}+ | [A-Za-z0-9+/=]++ (?=(?:\\[nr]|[^A-Za-z]){1,40}END\ ) )""",
    re.VERBOSE,
)
_KEY_LINE = re.compile(r"""(?m)^[ \t"'-]*+([A-Za-z0-9+/]{64,71})(?:\\n)?["', +\r]*+$""")
# A command's output and a long line of code are cut before they are stored, maybe in a secret.
_CUT_OUTPUT = re.compile(
    r"(?:\[only the end is kept|characters left out)\]\n([^\s\[]{8,}+)"
    r"|(?<!\S)(\S{8,}+)(?=\n\[[\d,]+ characters left out)"
)
_CUT_LINE = re.compile(r"""(?<![^\s"'`,;()\]])[^\s"'`,;()\]]{8,}+(?= \[\.\.\.\]$)""")
_WORD = re.compile(r"""[^\s"'`()<>,:;=@\\]{8,}""")
_CUT = "cut word"
_QUOTING = ("claim", "evidence", "failure", "fix", "output", "quote", "reason", "text")

_held: dict[str, str] = {}


class Secret(NamedTuple):
    start: int
    end: int
    kind: str

    @property
    def marker(self) -> str:
        return f"{MARK}{self.kind}]"


def hold(keys: Mapping[str, str], named: Collection[str] = ()) -> None:
    """From now on, mask the values of the `named` variables, and of all named like a secret."""
    global _held
    wanted = {
        name: value
        for name, value in keys.items()
        if name in named or (_SECRET_NAME.search(name) and not _PLAIN_WORD.fullmatch(value))
    }
    values = {v.strip(): name for name, v in wanted.items() if len(v.strip()) >= SHORTEST}
    # Replaced and not changed, as another thread may be reading it.
    _held = values | _held


def mask(text: str, known: Mapping[str, str] | None = None) -> str:
    """The text with a marker, which names the kind, in place of each secret."""
    parts, done = [], 0
    for secret in secrets_in(text, known):
        # The lines stay as many, since they may be numbered.
        parts += [text[done : secret.start], secret.marker]
        parts.append("\n" * text.count("\n", secret.start, secret.end))
        done = secret.end
    return "".join([*parts, text[done:]])


def opening(text: str, length: int) -> str:
    """The start of a text, masked first so that the cut leaves no piece of a secret."""
    return mask(text[: length + 2000])[:length]


def masked(value: T) -> T:
    """A record, or JSON data, with each of its texts masked. What holds no secret stays equal.

    A password is known only by what stands around it, and is then masked wherever it is quoted.
    """
    known = learned(value)

    @cache
    def change(text: str, field: str) -> str:
        # Or code that calls an id or a path its password would take that out of the ledger.
        return mask(text, {} if text in known and field not in _QUOTING else known)

    shown: T = _rewritten(value, change) if known else _rewritten(value, lambda text, field: text)
    return shown


def learned(value: object) -> dict[str, str]:
    """The kind of each secret in a record or in JSON data, by the secret."""
    known: dict[str, str] = {}

    @cache
    def learn(text: str, field: str) -> str:
        known.update((text[start:end], kind) for start, end, kind in secrets_in(text))
        return text

    _rewritten(value, learn)
    return known


def secrets_in(text: str, known: Mapping[str, str] | None = None) -> list[Secret]:
    """In order, and with those that overlap joined. `known` has the kinds of more values."""
    if len(text) < SHORTEST:
        return []
    found = [*_by_rules(text), *_by_value(text, known or {})]
    joined: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if joined and secret.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(secret.end, joined[-1].end))
        else:
            joined.append(secret)
    return joined


def stands_for(shown: str, text: str) -> bool:
    """Whether `shown` is that text, or may be what masking made of it."""
    if MARK not in shown:
        return shown == text
    first, *rest = _MARKER.split(shown)
    done = len(first)
    for piece in rest[:-1]:
        if (start := text.find(piece, done)) < 0:
            return False
        done = start + len(piece)
    return bool(rest) and text.startswith(first) and text[done:].endswith(rest[-1])


def _rewritten(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    if type(value) is str:
        return change(value, field)
    if isinstance(value, Excerpt):
        code = change("\n".join(map(_uncut, value.lines)), "text")
        return value if code == "\n".join(value.lines) else value.but(lines=tuple(code.split("\n")))
    if isinstance(value, DiffLine):
        return value.but(text=change(_uncut(value.text), "text"))
    if isinstance(value, BaseModel):
        fields = {name: _rewritten(item, change, name) for name, item in value}
        changed = {name: new for name, new in fields.items() if new != getattr(value, name)}
        return value.model_copy(update=changed) if changed else value
    if isinstance(value, dict):
        # A flow's outcome holds its findings as plain data.
        for shape in (Excerpt, DiffLine):
            if value.keys() == shape.model_fields.keys():
                with contextlib.suppress(ValueError):
                    return _rewritten(shape.model_validate(value), change).model_dump(mode="json")
        return {
            _rewritten(key, change): _rewritten(item, change, str(key))
            for key, item in value.items()
        }
    if type(value) in (list, tuple):
        return type(value)(_rewritten(item, change) for item in value)
    return value


def _uncut(line: str) -> str:
    return _CUT_LINE.sub(f"{MARK}{_CUT}]", line) if line.endswith(" [...]") else line


def _by_value(text: str, known: Mapping[str, str]) -> Iterator[Secret]:
    for value, name in _held.items():
        start = text.find(value)
        while start >= 0:
            yield Secret(start, start + len(value), f"value of {name}")
            start = text.find(value, start + len(value))
    for word in _WORD.finditer(text) if known else ():
        value = word[0] if word[0] in known else word[0].rstrip(".")
        if known.get(value, _CUT) != _CUT and _is_random(value, digits=1):
            yield Secret(word.start(), word.start() + len(value), known[value])


def _by_rules(text: str) -> Iterator[Secret]:
    has_long_run = _LONG_RUN.search(text)
    for kind, rule in _token_rules() if has_long_run else ():
        for found in rule.finditer(text):
            # A name such as keyJson.parse starts like a web token.
            if kind != "JSON Web Token" or ".eyJ" in found[0]:
                yield Secret(*found.span("secret" if "secret" in rule.groupindex else 0), kind)
    for found in _URL_PASSWORD.finditer(text):
        if not _PLACEHOLDER.fullmatch(found[1]):
            yield Secret(*found.span(1), "password in a URL")
    for found in _keyword_rule().finditer(text) if has_long_run or _ASSIGNS.search(text) else ():
        group = found.lastindex or 0
        if _is_random(found[group], 1 if group == 1 else 3):
            yield Secret(*found.span(group), "password or key")
    for found in _BARE_VALUE.finditer(text):
        if _is_random(value := found[found.lastindex or 0], 1) and value[0] not in "$[":
            yield Secret(*found.span(found.lastindex or 0), "password or key")
    yield from _private_keys(text) if has_long_run else ()
    for found in _CUT_OUTPUT.finditer(text) if "]\n" in text else ():
        if not found[found.lastindex or 0].endswith("]"):
            yield Secret(*found.span(found.lastindex or 0), _CUT)


def _private_keys(text: str) -> Iterator[Secret]:
    done = 0
    while header := _KEY_HEADER.search(text, done):
        done = header.end()
        while part := _KEY_PART.match(text, done):
            done = part.end()
            yield Secret(*part.span(1), "Private Key")
    for line in _KEY_LINE.finditer(text):
        if _is_random(line[1], 1) and not (line[1].islower() or line[1].isupper()):
            yield Secret(*line.span(1), "line of a key or certificate")


def _is_random(value: str, digits: int) -> bool:
    """Whether it is unlike a name, a word and a template."""
    mixed = sum(map(str.isdigit, value)) >= digits and any(map(str.isalpha, value))
    # A long key may have few digits, but has more capitals than any name in camel case.
    fewest = min(sum(map(str.isupper, value)), sum(map(str.islower, value)))
    mixed = mixed or (len(value) >= 32 and fewest >= len(value) / 4)
    return mixed and len(value) >= SHORTEST and not _PLACEHOLDER.fullmatch(value)


@cache
def _token_rules() -> list[tuple[str, re.Pattern[str]]]:
    """Only the plugins' patterns are used, so none of them can try a secret on its service."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins: Mapping[str, Any] = get_mapping_from_secret_type_to_class()
    rules = [(kind, re.compile(pattern, re.ASCII)) for kind, pattern in _NEWER.items()]
    for kind in _KINDS:
        patterns: Iterable[re.Pattern[str]] = plugins[kind].denylist
        rules += [(kind, _whole_token(pattern, _PREFIXES.get(kind))) for pattern in patterns]
    return rules


def _whole_token(rule: re.Pattern[str], prefix: str | None) -> re.Pattern[str]:
    """The library's rules only detect, so many match no more than a token's start."""
    pattern = rf"(?:{rule.pattern})[A-Za-z0-9_-]*"
    if rule.pattern.startswith("aws"):  # It takes in the name before the value, and the quotes.
        pattern = rule.pattern.replace("([", "(?P<secret>[")
    elif prefix:
        pattern = rf"(?<![\w=-])(?>[\w=-]*?(?={prefix}))(?P<secret>{pattern})"
    return re.compile(pattern, rule.flags & re.IGNORECASE | re.ASCII)


@cache
def _keyword_rule() -> re.Pattern[str]:
    """The library's names for a secret. Its own rules for their values take quadratic time."""
    from detect_secrets.plugins.keyword import DENYLIST

    return re.compile(
        rf"(?:{'|'.join(DENYLIST)}|token(?![a-z]))"
        r"""\w{0,30}+[\\"'\]]{0,3}[ \t]{0,9}(?::=|=>|[:=])[ \t]{0,9}"""
        r"""(?:\\?["'`]([^\s"'`\\]{8,200}+)\\?["'`]|([\w+/=-]{20,}))""",
        re.IGNORECASE,
    )


_NEWER = {
    "Anthropic Key": r"\bsk-ant-[\w-]{30,}",
    "GitHub Token": r"github_pat_\w{22,}",
    "Google API Key": r"\bAIza[\w-]{35}",
    "Hugging Face Token": r"\bhf_[A-Za-z0-9]{34,}",
    "npm Token": r"\bnpm_[A-Za-z0-9]{36}",
    "OpenAI or OpenRouter Key": r"\bsk-(?:proj|svcacct|admin|or-v1)-[\w-]{30,}",
}
"""Kinds that the library lacks."""
# Its other plugins match hashes, addresses or plain words, or take more than linear time.
_KINDS = (
    "AWS Access Key",
    "Azure Storage Account access key",
    "Discord Bot Token",
    "GitHub Token",
    "GitLab Token",
    "JSON Web Token",
    "Mailchimp Access Key",
    "OpenAI Token",
    "PyPI Token",
    "SendGrid API Key",
    "Slack Token",
    "Square OAuth Secret",
    "Stripe Access Key",
    "Telegram Bot Token",
    "Twilio API Key",
)
# These rules read to the end of a word from each such prefix, so they get only its first.
_PREFIXES = {"JSON Web Token": "eyJ", "OpenAI Token": "sk-"}
