"""What a change does to a lock file, as a list that is shorter than its lines and hides no field.

No format is known by its schema. A package is whatever has a version, and all else is compared
field by field, so a field that a package manager adds tomorrow is listed too.
"""

import json
import posixpath
import re
import tomllib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from moot_orchestrator.changes.records import Hunk

NOTE = (
    "lock file, shown as a list of what changes and not as its lines: numbers are lines of the "
    "file, and a new version's own hashes, sizes and dates are left out"
)
WARNING = "NOTE: "
"""Starts an entry that a plain bump does not have."""
MAX_DEPTH = 50
MAX_ALIGNED = 2000
"""Aligning fields is quadratic. With more than these in one package, the lines are shown."""

_JSON = (".json", "composer.lock", "deno.lock", "flake.lock", "package.resolved", "pipfile.lock")
_TOML = (".toml", "cargo.lock", "pdm.lock", "poetry.lock", "uv.lock")
_YAML = (".yaml", "pixi.lock", "pubspec.lock")
_VERSIONED_KEY = re.compile(r"(.+?)@(\d.*)")
_SOURCE = re.compile(
    r"(?<![\w+.-])[\w+.-]{1,30}+(?::(?:\\?/){2}|@(?=[a-z][\w-]*+\.[\w.-]++:\w))[^\s/\\\"',]*"
)
_HASH_FIELD = re.compile(r"(integrity|checksum|hash(es)?|shasum|sha256)(\[])?$", re.IGNORECASE)
_NEEDS = re.compile("dependencies|require", re.IGNORECASE)
"""Under these a key is a package's name, which may end in `hash`."""
_DIGEST = re.compile(r'[A-Za-z0-9+/]{27,}+=*(?="$)')
_INCIDENTAL = re.compile(r"(^|\.)(size|time|upload[-_]time)$")
_CONTENT_FOLDERS = re.compile(r"/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/")
_WORD = re.compile(r"[\w@/-]+")


class _Field(NamedTuple):
    name: str
    value: str
    """As JSON."""


@dataclass
class _Package:
    place: tuple[str, ...]
    """The keys that lead to it, the last being its name. The file's own fields have none."""
    version: str = ""
    key: str = ""
    fields: list[_Field] = field(default_factory=list)

    @property
    def name(self) -> str:
        return _dotted(self.place) or "the file's other fields"


class _Lock:
    def __init__(self, path: str, text: str) -> None:
        self.text = text
        self.packages: dict[tuple[tuple[str, ...], str], _Package] = {}
        self._ends = [end.start() for end in re.finditer("\n", text)]
        rows = reversed([*re.finditer(r"\S[^\r\n]*", text)])
        self._starts = {row[0]: row.start() for row in rows}
        """Where each line first stands. Searching the text for every package is quadratic."""
        root = self._add(_Package(()))
        if text:
            self._walk(parsed(path, text), root, ())

    def line(self, package: _Package, fields: Sequence[_Field] = ()) -> int:
        """Where the first of these fields stands, or else the package."""
        key = package.key
        heads = (f'"{key}": {{', f'"name": "{key}",', f'name = "{key}"', f"{key}:", f"'{key}':")
        start = next((self._starts[head] for head in heads if head in self._starts), None)
        start = max(self.text.find(key), 0) if start is None else start
        found = (self.text.find(each.value.strip('"'), start) for each in fields[:1])
        return bisect_left(self._ends, max(start, next(found, start))) + 1

    def _add(self, package: _Package) -> _Package:
        if self.packages.setdefault((package.place, package.version), package) is not package:
            raise ValueError("a package is listed twice")
        return package

    def _walk(self, node: object, owner: _Package, keys: tuple[str, ...]) -> None:
        if isinstance(node, dict) and (package := _package(node, owner, keys)):
            if not owner.place and "[]" in keys[:-1]:
                raise ValueError("a package stands in an item that has no name")
            if owner.place:  # Two versions of the owner have one place, and may swap these.
                owner.fields.append(_Field(_dotted(keys), json.dumps(package.version)))
            owner, keys = self._add(package), ()
        if isinstance(node, dict) and node:
            for key in sorted(node):
                self._walk(node[key], owner, (*keys, key))
        elif isinstance(node, list) and node:
            for item in node:
                # Without this, a field could pass unseen from one item to the next.
                if isinstance(item, dict | list) and not _package(item, owner, (*keys, "[]")):
                    owner.fields.append(_Field(_dotted((*keys, "[]")), "next"))
                self._walk(item, owner, (*keys, "[]"))
        else:
            owner.fields.append(_Field(_dotted(keys), json.dumps(node, default=repr)))


def listed(path: str, old: str, new: str) -> list[Hunk] | None:
    """An entry for each package that differs. None if either side cannot be parsed for certain."""
    try:
        return list(_entries(_Lock(path, old), _Lock(path, new)))
    except (ValueError, RecursionError):
        return None


def new_sources(old: str, new: str) -> list[Hunk]:
    """An entry for each scheme and host that the old text does not name, in any format."""
    known, found = set(_SOURCE.findall(old)), []
    for number, line in enumerate(new.split("\n"), 1):
        for source in _SOURCE.findall(line):
            if source not in known:
                known.add(source)
                found.append(_entry(number, f"{WARNING}new host or source {source}"))
    return found


def _entry(number: int, text: str) -> Hunk:
    return Hunk(old_start=0, new_start=number, lines=(f"+{text}",))


def _entries(old: _Lock, new: _Lock) -> Iterator[Hunk]:
    gone: dict[tuple[str, ...], list[_Package]] = defaultdict(list)
    for key, package in old.packages.items():
        if key not in new.packages:
            gone[package.place].append(package)
    for key, package in new.packages.items():
        name, version = package.name, json.dumps(package.version)
        if before := old.packages.get(key):
            if before.fields != package.fields:
                lost, gained = _differing(before.fields, package.fields)
                rehashed = package.version and any(_HASH_FIELD.search(f.name) for f in lost)
                what = f"{WARNING}hash changed under the same version of" if rehashed else "changed"
                title = f"{what} {name} {version}" if package.version else f"{what} {name}"
                yield _entry(new.line(package, gained), title + _details(lost, gained))
        elif gone[package.place]:
            before = gone[package.place].pop(0)
            lost, gained = _differing(_general(before), _general(package))
            title = f"moved {name} from {json.dumps(before.version)} to {version}"
            line = new.line(package, [_Field("", package.version)])
            yield _entry(line, title + _details(lost, gained))
        else:
            title = f"added {name} {version}"
            yield _entry(new.line(package), title + _details([], _general(package)))
    for package in (package for same in gone.values() for package in same):
        text = f"-removed {package.name} {json.dumps(package.version)}"
        yield Hunk(old_start=old.line(package), new_start=0, lines=(text,))


def _differing(old: list[_Field], new: list[_Field]) -> tuple[list[_Field], list[_Field]]:
    """The fields lost and gained. Order counts, as it does in a list of sources."""
    if min(len(old), len(new)) > MAX_ALIGNED:
        raise ValueError("too many fields")
    steps = [s for s in SequenceMatcher(None, old, new).get_opcodes() if s[0] != "equal"]
    return (
        [each for _, start, stop, _, _ in steps for each in old[start:stop]],
        [each for _, _, _, start, stop in steps for each in new[start:stop]],
    )


def _details(lost: Sequence[_Field], gained: Sequence[_Field]) -> str:
    sides = (("was", lost), ("now", gained))
    return "".join(
        f"; {word} {', '.join(f'{name}={value}' for name, value in fields)}"
        for word, fields in sides
        if fields
    )


def _general(package: _Package) -> list[_Field]:
    """Its fields without what every version has of its own. JSON has no raw « to forge one with."""
    version, fields = json.dumps(package.version)[1:-1], []
    for name, value in package.fields:
        if (name, value) == ("version", f'"{version}"') or _is_incidental(name, value):
            continue
        if _HASH_FIELD.search(name) and not (_NEEDS.search(name) or set(value) & set(" .")):
            value = _DIGEST.sub("«hash»", value)
        elif name.endswith(("resolved", "url", "file", "tarball")):
            folder, slash, file = _CONTENT_FOLDERS.sub("/«hash»/", value).rpartition("/")
            value = folder + slash + file.replace(f"-{version}", "-«version»", 1)
        fields.append(_Field(name, value))
    return fields


def _is_incidental(name: str, value: str) -> bool:
    """`time` is also a package's name, so only a number or a date is left out."""
    is_measure = value.isdecimal() or re.fullmatch(r'"\d{4}-\d\d-\d\dT[\d:.+Z-]+"', value)
    return bool(_INCIDENTAL.search(name) and is_measure)


def _package(node: object, owner: _Package, keys: tuple[str, ...]) -> _Package | None:
    if not (keys and isinstance(node, dict)):
        return None
    *above, key = keys
    version, name = node.get("version"), key
    if key == "[]":
        # A list inside a package names what it depends on.
        key = name = "" if owner.place else node.get("name", "")
    elif not version and (parts := _VERSIONED_KEY.fullmatch(key)):
        name, version = parts.groups()
    if not (isinstance(name, str) and isinstance(version, str) and name and version):
        return None
    return _Package((*owner.place, *above, name), version, key)


def _dotted(keys: Iterable[str]) -> str:
    words = (key if key == "[]" or _WORD.fullmatch(key) else json.dumps(key) for key in keys)
    return ".".join(words).replace(".[]", "[]")


def parsed(path: str, text: str) -> object:
    name = posixpath.basename(path).lower()
    if name.endswith(_JSON):
        return json.loads(text, object_pairs_hook=_unique)
    if name.endswith(_TOML):
        return tomllib.loads(text)
    if name.endswith(_YAML):
        return _yaml(text)
    raise ValueError("no parser")


def _unique(pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    """Parsers differ on which of two equal keys wins. `[]` stands for a list's item here."""
    found = dict(pairs)
    if len(found) != len(pairs) or "[]" in found:
        raise ValueError("a key is ambiguous")
    return found


def _yaml(text: str) -> object:
    import yaml

    def value(node: Any) -> object:
        if isinstance(node, yaml.MappingNode):
            if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
                raise ValueError("a key is no text")
            return _unique([(key.value, value(item)) for key, item in node.value])
        if isinstance(node, yaml.SequenceNode):
            return [value(item) for item in node.value]
        # As written, since versions of YAML differ on what 1.10 or `no` mean.
        return node.value if node.tag.endswith(":str") else (node.value,)

    loader, depth = getattr(yaml, "CSafeLoader", yaml.SafeLoader), 0
    try:
        # An alias can unfold to gigabytes, and deep nesting overflows the C parser's stack.
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or getattr(event, "anchor", None) or getattr(event, "tag", None):
                raise ValueError("an alias, a tag or deep nesting")
        root = yaml.compose(text, loader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error
    return root and value(root)
