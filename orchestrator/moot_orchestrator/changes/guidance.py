"""Finding a project's guidance for some paths. Flows may import this module: it calls no git."""

import functools
import json
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from moot_orchestrator.changes.records import Files, Scope
from moot_orchestrator.changes.render import quoted
from moot_orchestrator.changes.selection import matcher
from moot_orchestrator.errors import ConfigError, InputError

MAX_GLOBS = 500
GLOB_KEYS = ("paths", "globs", "applyto")
"""Those of Claude Code, Cursor and Copilot."""

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|\Z)")
_VALUE = re.compile(r"^(\w+:|[ \t]*-(?=[ \t]))[ \t]*([^|>\s].*?)[ \t]*$", re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s,;()*])+)")
WHOLE = "."
"""In place of a path: the repository as a whole, to which only the general rules apply."""
MAX_HOPS = 5
"""Of imports, and of symbolic links."""
MAX_READS = 1000
MAX_CHARS = 1_000_000
"""All that a run stores. One prompt takes far less."""

_SOURCE = re.compile(
    r"(?P<folder>(?:.*?/)??)(?:"
    r"(?P<plain>REVIEW\.md|AGENTS\.md|(?:\.claude/)?CLAUDE\.md|\.cursorrules"
    r"|\.github/copilot-instructions\.md)"
    r"|(?P<rule>\.(?:claude|cursor)/rules/.+\.mdc?|\.github/instructions/.+\.instructions\.md)"
    r"|(?P<coderabbit>\.coderabbit\.ya?ml)"
    r"|(?P<link>\.claude|\.cursor|\.(?:claude|cursor)/rules(?:/[^.]+)?|\.github/instructions))"
)
# Other words after an `@` are people, packages and decorators, and are not missed.
_MEANT_AS_FILE = re.compile(r"[.~]{0,2}/.*|.*\.(?:mdc?|txt|rst)")


def sets_rules(path: str) -> bool:
    """Whether the file, once merged, says how later changes are reviewed."""
    name = posixpath.basename(path)
    return name in ("moot.toml", ".gitattributes") or bool(_SOURCE.fullmatch(path))


class Rule(NamedTuple):
    text: str
    globs: tuple[str, ...] = ()
    """Empty: it applies to every path."""


def _rule_file(text: str) -> Rule | None:
    """A Markdown file whose front matter may say where it applies. None: it is not for reviews."""
    front = _FRONT_MATTER.match(text)
    if not front:
        return Rule(text)
    try:
        fields = _yaml(front[1])
    except InputError:
        # Cursor writes `globs: *.ts` without quotes, which YAML takes for an alias.
        fields = _yaml(_VALUE.sub(lambda row: f"{row[1]} {json.dumps(row[2])}", front[1]))
    if not isinstance(fields, dict):
        return Rule(text)
    fields = {str(key).lower(): value for key, value in fields.items()}
    if "code-review" in _strings(fields.get("excludeagent")):
        return None
    always = [word.lower() for word in _strings(fields.get("alwaysapply"))]
    body = text[front.end() :].strip("\n")
    if always == ["true"]:
        return Rule(body)
    if globs := tuple(glob for key in GLOB_KEYS for glob in _globs(fields.get(key))):
        return Rule(body, globs)
    if description := " ".join(_strings(fields.get("description"))):
        return Rule(f"{description}\n\n{body}")
    # Cursor applies such a rule only when a person asks for it.
    return None if always == ["false"] else Rule(body)


def _path_instructions(text: str) -> Iterator[Rule | None]:
    """Each of CodeRabbit's `reviews.path_instructions`; None for one that lacks a part."""
    settings = _yaml(text) or {}
    reviews = settings.get("reviews") or {} if isinstance(settings, dict) else None
    entries = reviews.get("path_instructions") or [] if isinstance(reviews, dict) else None
    if not isinstance(entries, list):
        raise InputError("reviews.path_instructions is not a list")
    for entry in entries:
        fields = entry if isinstance(entry, dict) else {}
        globs, words = _globs(fields.get("path")), _strings(fields.get("instructions"))
        yield Rule("\n".join(words), globs) if globs and words else None


def _imports(text: str) -> list[str]:
    """What follows each `@` that starts a word, outside code and comments."""
    if "@" not in text:
        return []
    from markdown_it import MarkdownIt

    # Emphasis would take the underscores out of a name such as __init__.py.
    blocks = MarkdownIt().disable("emphasis").parse(text)
    prose = (
        token.content for block in blocks for token in block.children or () if token.type == "text"
    )
    names = (name for words in prose for name in _IMPORT.findall(words))
    bare = (name.replace("\\ ", " ").partition("#")[0].rstrip(".:!?\"'") for name in names)
    return list(dict.fromkeys(filter(None, bare)))


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"its YAML is not valid{where}") from error


def _strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [text for item in items if isinstance(item, str | int) and (text := str(item).strip())]


def _globs(value: object) -> tuple[str, ...]:
    """A list, or one string with commas. Either may hold braces, as in `*.{ts,tsx}`."""
    import bracex

    found: list[str] = []
    for text in _strings(value):
        text = re.sub(r"\s+#.*", "", text)
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        # In braces of their own, the commas between globs split like those within one.
        listed = "{" + text.replace("\n", ",") + ",}"
        try:
            found += bracex.expand(listed, keep_escapes=True, limit=MAX_GLOBS)
        except (bracex.ExpansionLimitException, RecursionError) as error:
            raise InputError(f"its globs expand to more than {MAX_GLOBS}") from error
    return tuple(dict.fromkeys(filter(None, (glob.strip(" \t\"'") for glob in found))))


@dataclass
class Guidance:
    texts: dict[str, str] = field(default_factory=dict)
    scopes: dict[str, tuple[Scope, ...]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """Each names a file that was not used as it was meant, and says why."""


def applies(scope: Scope, paths: Iterable[str]) -> bool:
    inside = (path.removeprefix(scope.folder) for path in paths if path.startswith(scope.folder))
    if scope.globs in ((), ("**",), ("**/*",)):
        return next(inside, None) is not None
    matches = _matcher(scope.globs)
    return any(matches(path) for path in inside if path != WHOLE)


def gather(files: Files, paths: Sequence[str], globs: Sequence[str] = ()) -> Guidance:
    """The guidance that applies to any of these paths. `globs` name further files."""
    collector = _Collector(files, [WHOLE, *paths])
    for path in sorted(filter(_SOURCE.fullmatch, files.paths), key=_outermost_first):
        collector.add_source(path)
    configured = sorted(filter(matcher(globs), files.paths)) if globs else []
    for path in configured:
        collector.add_file(path, "", "rule")
    for glob in globs:
        if not glob.startswith("!") and not any(map(matcher([glob]), configured)):
            collector.report(glob, "this glob of [review] guidance matches no file")
    collector.follow_imports()
    found = collector.found
    found.texts = {name: found.texts[name] for name in sorted(found.texts, key=_outermost_first)}
    return found


class _Collector:
    def __init__(self, files: Files, paths: Sequence[str]) -> None:
        self.found = Guidance()
        self._files, self._paths = files, paths
        self._read: dict[str, str] = {}
        self._importers: deque[tuple[str, str, Scope, int]] = deque()
        self._seen: set[tuple[str, Scope]] = set()
        self._chars = 0

    def report(self, path: str, why: str) -> None:
        if (problem := f"{quoted(path)} ({why})") not in self.found.problems:
            self.found.problems.append(problem)

    def add_source(self, path: str) -> None:
        source = _SOURCE.fullmatch(path)
        assert source is not None
        folder, kind = source["folder"], source.lastgroup or ""
        if not applies(Scope(folder=folder), self._paths):
            return
        if kind != "link":
            self.add_file(path, folder, kind)
        elif self._files.is_link(path):
            self.report(path, "a link to a folder is not followed; list that in [review] guidance")

    def add_file(self, path: str, folder: str, kind: str) -> None:
        try:
            real, text = self._open(path)
            if kind == "coderabbit":
                self._add_instructions(path, folder, text)
                return
        except InputError as error:
            self.report(path, str(error))
            return
        try:
            rule = _rule_file(text) if kind == "rule" else Rule(text)
        except InputError as error:
            # A rule that is shown too widely does less harm than one that is lost.
            self.report(path, f"front matter: {error}, so it was applied to every path")
            rule = Rule(text)
        if rule:
            self._add(real, rule.text, Scope(folder=folder, globs=rule.globs), hops=0)

    def follow_imports(self) -> None:
        """An imported file applies wherever the one that imports it does."""
        while self._importers:
            importer, text, scope, hops = self._importers.popleft()
            for name in _imports(text):
                places = (posixpath.join(posixpath.dirname(importer), name), scope.folder + name)
                known = (p for p in map(posixpath.normpath, places) if p in self._files.paths)
                if (path := next(known, None)) is None:
                    if _MEANT_AS_FILE.fullmatch(name):
                        self.report(importer, f"it imports {quoted(name)}, which the commit lacks")
                elif hops < MAX_HOPS:
                    try:
                        self._add(*self._open(path), scope, hops + 1)
                    except InputError as error:
                        self.report(path, str(error))
                elif path not in self.found.texts:
                    self.report(path, f"it is more than {MAX_HOPS} imports away")

    def _add_instructions(self, path: str, folder: str, text: str) -> None:
        for number, rule in enumerate(_path_instructions(text), 1):
            if rule is None:
                self.report(path, f"entry {number} lacks its path or its instructions")
            else:
                scope = Scope(folder=folder, globs=rule.globs)
                self._add(f"{path}#{number}", rule.text, scope, hops=None)

    def _add(self, name: str, text: str, scope: Scope, hops: int | None) -> None:
        """`hops` is None for a text that cannot import."""
        try:
            _matcher(scope.globs)
        except ConfigError:
            self.report(name, "a glob is not valid, so it was applied to every path")
            scope = scope.but(globs=())
        if not (text.strip() and applies(scope, self._paths)):
            return
        found = self.found
        if name not in found.texts:
            if (text, scope) in self._seen:  # CLAUDE.md is often a copy of AGENTS.md.
                return
            if self._chars + len(text) > MAX_CHARS:
                self.report(name, f"guidance is limited to {MAX_CHARS:,} characters")
                return
            self._chars += len(text)
            found.texts[name] = text
        elif scope in found.scopes[name]:
            return
        self._seen.add((text, scope))
        found.scopes[name] = (*found.scopes.get(name, ()), scope)
        if hops is not None:
            self._importers.append((name, text, scope, hops))

    def _open(self, path: str) -> tuple[str, str]:
        """The path that its links lead to within the commit, and the text there."""
        for _ in range(MAX_HOPS):
            if path not in self._read:
                if len(self._read) >= MAX_READS:
                    raise InputError(f"at most {MAX_READS:,} files are read")
                self._read[path] = re.sub(r"\r\n?", "\n", self._files.read(path))
            text = self._read[path]
            if "\0" in text:
                raise InputError("it is binary")
            if not self._files.is_link(path):
                return path, text
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
            if path not in self._files.paths:
                break
        raise InputError("it is a link that leads to no file of the commit")


@functools.lru_cache(maxsize=MAX_READS)
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    # Exceptions alone, such as `!**/*.md`, leave everything else in.
    only_exceptions = globs and all(glob.startswith("!") for glob in globs)
    return matcher(("*", *globs) if only_exceptions else globs)


def _outermost_first(path: str) -> tuple[int, str]:
    return path.count("/"), path
