"""The built-in personas, and the signals that say when one has something to look at."""

import re
from collections.abc import Sequence

from moot_orchestrator.prompts import prompt
from moot_orchestrator.records import Seat

NAMES = (
    "architect",
    "auditor",
    "cartographer",
    "contrarian",
    "executor",
    "grounder",
    "operator",
    "pentester",
    "pragmatist",
    "simplifier",
    "skeptic",
    "skeptic-arithmetic",
    "skeptic-behaviour",
    "state",
)

# Matched against lower-case words, after snake_case and camelCase names are split, so that
# `check_auth` is a signal and `author` is none.
_FIELDS = {
    "pentester": r"""\b(?:o?auth[nz2]?|authenticat\w*|authori[sz]\w*|log\s?in|sign\s?in
        |passw(?:or)?ds?|credentials?|secrets?|api\s?keys?
        |(?:access|bearer|refresh|session)\s?tokens?|jwt|cookies?
        |csrf|cors|xss|crypto\w*|encrypt\w*|decrypt\w*|hmac|hashlib|[bs]crypt|md5|sha1|tls|ssl
        |certificates?|subprocess|popen|shell|os\.system|eval|exec|sudo|chmod|chown|setuid
        |permissions?|privileges?|acl|rbac|is\sadmin|uploads?|saniti[sz]\w*|untrusted|pickle
        |deseriali[sz]\w*|yaml\.load|inner\shtml|sockets?|urlopen|urllib|httpx|axios
        |requests\.(?:get|post|put)|request\.(?:args|form|body|params|query|files)|security)\b
        |\bfetch\(|\.execute\(|\b(?:curl|wget)\b[^\n|]{0,300}\|\s*(?:\w+\s+)?(?:ba|z|da)?sh\b
        |\bsh\b[^\n(]{0,20}\((?:curl|wget)\b""",
    "state": r"""\b(?:r?locks?|mutex|flock|semaphore|atomic|transactions?|commit|rollback|cache[ds]?
        |sqlite\d?|redis|database|migrations?|persist\w*|write\s(?:text|bytes|file)|unlink|rmtree
        |mkdirs?|makedirs|rename|insert\sinto|delete\sfrom)\b|\b(?:f?open|write|save|dump)\(""",
    "operator": r"""\b(?:deploy\w*|dockerfile|docker|kubernetes|k8s|helm|terraform|systemd|services?
        |daemons?|cron\w*|jobs?|workers?|queues?|migrat\w*|rollouts?|rollback|workflows)\b""",
    "simplifier": r"""\b(?:layers?|abstract\w*|frameworks?|factory|factories|adapters?|wrappers?
        |plugins?|registry|middleware|interfaces?|base\sclass|new\smodule)\b""",
    "grounder": r"""`[^`\n]{2,200}`
        |\b\w{1,80}\.(?:py|js|ts|tsx|go|rs|java|rb|c|cpp|h|sql|toml|ya?ml)\b""",
}
_WORD_BREAK = re.compile(r"_|(?<=[a-z0-9])(?=[A-Z])")


def text(name: str) -> str:
    """A built-in persona's prompt; `general` is that of a seat without one."""
    return prompt(f"personas/{name}")


def words(content: str) -> str:
    """Text as the signals read it."""
    return _WORD_BREAK.sub(" ", content).lower()


def signal(lens: str, split_words: str) -> str:
    """The first thing in the text that belongs to a persona's field; empty if nothing does."""
    found = re.search(_FIELDS[lens], split_words, re.VERBOSE)
    return found[0][:60] if found else ""


def reason_to_sit(seat: Seat, paths: Sequence[str], content: str) -> str:
    """Why a seat sits on this target; empty if it is `auto` and the target is not its field."""
    if seat.when == "always":
        return "chosen"
    if seat.paths:
        from pathspec import GitIgnoreSpec

        if path := next(iter(GitIgnoreSpec.from_lines(seat.paths).match_files(paths)), None):
            return f"it touches {path}"
    split = words("\n".join([*paths, content]))
    for word in seat.words:
        if re.search(rf"(?<!\w){re.escape(words(word))}(?!\w)", split):
            return f"it mentions {word!r}"
    if seat.lens in _FIELDS:
        found = signal(seat.lens, split)
        return found and f"it mentions {found!r}"
    return "" if seat.paths or seat.words else "it names no field, so it always sits"
