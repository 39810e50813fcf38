"""Lent folders, for a sandbox that cannot show a tree at the path for which they were installed.

A mirror stands in the tree in place of such a folder. It has its own copy of the few entries that
lead back to the old place, and symbolic links to the originals for all else. Those stay read-only,
and the rest of the old place unreadable, so an entry that is missed here runs no other code.
"""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

MAX_TEXT = 2**20
_TREE, _TREE_URL = "\0tree\0", "\0url\0"
"""Stand for the path of the tree. No text holds a NUL."""
_SEARCHED = re.compile(
    r"@[^/]+|\.?local|(\.?local/)?"
    r"(\.?bin|lib(64)?(/py[^/]*(/(site|dist)-packages(/[^/]+\.dist-info)?)?)?)"
)
"""The folders in which installers put what leads back to a project."""
_PATH = re.compile(r"(?<![\w./}-])/[^\n\"']+")
_PYTHON_SHEBANG = re.compile(r"#! ?(/.*?/(?:python|pypy)[\w.]*)( -.*)?\n")


@dataclass(frozen=True)
class _File:
    text: str = ""
    mode: int = 0o644


_Entry = _File | str | dict[str, "_Entry"]
"""A string is the target of a link, and a dictionary is a folder."""


@dataclass
class Mirror:
    entries: dict[str, _Entry] = field(default_factory=dict)
    installed: set[str] = field(default_factory=set)
    """The paths in the project from which it imports code."""
    linked: set[str] = field(default_factory=set)
    """The names of the packages that are links to those."""
    dependent: str = ""
    """A package of another's that depends on a linked one. Node resolves that from the package's
    real path, and so in the old place."""

    shown: dict[str, Path] = field(default_factory=dict)
    """Its empty folders, over which a sandbox that moves paths is to show the originals."""

    def lay(self, target: Path, root: Path) -> None:
        """Every entry is made anew in a new folder, so no link can be in the way."""
        _make(self.entries, str(target), str(root))


def _make(entry: _Entry, path: str, root: str) -> None:
    if isinstance(entry, str):
        os.symlink(entry, path)  # noqa: PTH211 (there are thousands)
    elif isinstance(entry, _File):
        text = entry.text.replace(_TREE, root).replace(_TREE_URL, quote(os.fsencode(root)))
        with Path(path).open("xb") as file:
            file.write(os.fsencode(text))
            os.fchmod(file.fileno(), entry.mode)
    else:
        Path(path).mkdir()
        for name, child in entry.items():
            _make(child, f"{path}/{name}", root)


def survey(at: Path, lent: Mapping[str, Path], hidden: tuple[Path, ...]) -> dict[str, Mirror]:
    """A mirror for each lent folder of the project that stood at `at`."""
    place = _OldPlace(at, lent)
    mirrors = {name: _Survey(place, name, source, hidden).mirror() for name, source in lent.items()}
    linked = {name for mirror in mirrors.values() for name in mirror.linked}
    for name, source in lent.items():
        if linked and name.endswith("node_modules"):
            mirrors[name].dependent = next(_dependents(place, source, linked), "")
    return mirrors


def elsewhere(
    name: str, lent: Mapping[str, Path], hidden: tuple[Path, ...], top: Path, at: Path, to: Path
) -> Mirror:
    """For a sandbox that moves paths, and shows the tree at `to` while another has its place `at`.

    On the host, the lent folder's project is in `top`. The original is shown inside the mirror,
    so that nothing is looked up from the old place.
    """
    source, own = lent[name], posixpath.basename(name)
    mirror = _Survey(_OldPlace(top, lent, at), name, source, hidden).mirror()
    old, new = f"{source}/", f"{to}/{name}/.moot/{own}/"

    def moved(entry: _Entry) -> _Entry:
        if isinstance(entry, str):
            return new + entry.removeprefix(old) if entry.startswith(old) else entry
        if isinstance(entry, _File):
            text = entry.text.replace(old, new).replace(_TREE, str(to))
            return _File(text.replace(_TREE_URL, str(to)), entry.mode)
        return {child: moved(inner) for child, inner in entry.items()}

    mirror.entries = {child: moved(entry) for child, entry in mirror.entries.items()}
    mirror.entries[".moot"], mirror.shown = {own: {}}, {f".moot/{own}": source}
    return mirror


def writable_top(modules: Path, hidden: tuple[Path, ...]) -> Mirror:
    """For a sandbox that moves paths and has no layers: a `node_modules` that tools can add to.

    A mount for each package would be slow. So all share one, from which Node finds the others.
    """
    whole = ".moot/node_modules"
    mirror = Mirror({".moot": {"node_modules": {}}}, shown={whole: modules})

    def entry(path: Path) -> _Entry:
        name = path.relative_to(modules)
        if path.is_symlink():
            return str(path.readlink())
        if path.is_dir() and name.name.startswith("@") and len(name.parts) == 1:
            return {child.name: entry(child) for child in path.iterdir()}
        if path.is_dir() and name.parts[0].startswith("."):  # Its links count their way up.
            mirror.shown[str(name)] = path
            return {}
        return f"{'../' * (len(name.parts) - 1)}{whole}/{name}"

    children = (path for path in modules.iterdir() if path not in hidden and path.name != ".moot")
    mirror.entries |= {path.name: entry(path) for path in children}
    return mirror


class _OldPlace:
    """Knows its folders by their inodes, as an installer may have reached them through a link."""

    def __init__(self, at: Path, lent: Mapping[str, Path], seen_at: Path | None = None) -> None:
        """`seen_at` is the path that it had in a sandbox."""
        self._at, self._lent, self._seen_at = at, lent, seen_at and str(seen_at)
        self._names = {_identity(path): name for name, path in {**lent, "": at}.items()}
        self._names.pop(None, None)

    def split(self, path: str) -> tuple[str, str] | None:
        """The name in the tree for how an absolute path starts, and the rest of that path."""
        found = None
        # In a script, a path may also end at a space, or at the colon before the next.
        for end in re.finditer(r"(?<=.)(?=[/\s:;,)]|$)", path):
            start, rest = path[: end.start()], path[end.start() :]
            if start == self._seen_at:
                return "", rest
            if (identity := _identity(start)) is None:
                if rest.startswith("/") and not (self._seen_at or "").startswith(f"{start}/"):
                    break
            elif identity in self._names:
                found = self._names[identity], rest
            elif found is None and (name := self._name_within(Path(start).resolve())):
                found = name, rest
        return found

    def name(self, path: str) -> str | None:
        found = self.split(path)
        return found and posixpath.normpath(f"./{found[0]}{found[1]}")

    def _name_within(self, real: Path) -> str:
        for parent in real.parents:
            if (name := self._names.get(_identity(parent))) is not None:
                return str(name / real.relative_to(parent))
        return ""

    def source_at(self, path: str) -> str:
        """The name of what it has at this path, unless that is lent."""
        name = self.name(path)
        if not name or any(Path(name).is_relative_to(folder) for folder in self._lent):
            return ""
        # Setuptools names a module without its suffix.
        return next((n for n in (name, f"{name}.py") if os.path.lexists(self._at / n)), "")


def _identity(folder: Path | str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        found = os.stat(f"{folder}/.")  # noqa: PTH116 (Path drops the dot, which asks for a folder)
        return found.st_dev, found.st_ino
    return None


class _Survey:
    """A set-up may have left links to anywhere, so nothing is read through one."""

    def __init__(self, place: _OldPlace, name: str, source: Path, hidden: tuple[Path, ...]) -> None:
        self._place, self._name, self._source = place, name, source
        self._hidden = set(map(str, hidden))
        self._mirror = Mirror()

    def mirror(self) -> Mirror:
        entries = self._mirror.entries = self._folder("")
        if "conda-meta" in entries and "pyvenv.cfg" not in entries:
            # Without it, Python follows the link to itself and takes the original's packages.
            settings = f"home = {self._source}/bin\ninclude-system-site-packages = false\n"
            entries["pyvenv.cfg"] = _File(settings)
        return self._mirror

    def _folder(self, folder: str) -> dict[str, _Entry]:
        with os.scandir(self._source / folder) as listing:
            children = list(listing)
        pth = "\n".join(text_of(Path(c.path)) or "" for c in children if c.name.endswith(".pth"))
        finders = {f"{word}.py" for word in re.findall(r"\w+", pth)}
        entries = {
            child.name: self._entry(child, posixpath.join(folder, child.name), finders)
            for child in children
        }
        if "__pycache__" in entries and finders:
            entries["__pycache__"] = self._bytecode(folder, entries)
        return entries

    def _entry(self, child: os.DirEntry[str], name: str, finders: set[str]) -> _Entry:
        path = Path(child.path)
        in_bin = path.parent.name in ("bin", ".bin")
        if child.is_symlink():
            return self._link(path, name, in_bin)
        if child.path in self._hidden:
            return {} if child.is_dir() else _File()
        if child.is_dir():
            inner = self._folder(name) if _SEARCHED.fullmatch(name) else {}
            same = all(entry == f"{path}/{each}" for each, entry in inner.items())
            return child.path if same else inner
        if in_bin and (text := text_of(path)) and text.startswith("#!"):
            # Even one without the old path, since it may look for that from its own.
            return _File(self._script(text), 0o755)
        if path.suffix in (".pth", ".egg-link") or path.name in finders:
            text = text_of(path) or ""
            moved = self._pointers(text)
        elif path.name == "direct_url.json":
            text = text_of(path) or ""
            moved = re.sub(r'(?<="file://)/[^"]*', self._url, text)
        else:
            return child.path
        return child.path if moved == text else _File(moved)

    def _bytecode(self, folder: str, entries: dict[str, _Entry]) -> _Entry:
        """That of a finder holds the old path too."""
        own = {Path(name).stem for name, entry in entries.items() if isinstance(entry, _File)}
        cache = self._source / folder / "__pycache__"
        if cache.is_symlink() or not cache.is_dir():
            return {}
        return {c.name: str(c) for c in cache.iterdir() if c.name.partition(".")[0] not in own}

    def _link(self, path: Path, name: str, in_bin: bool) -> str:
        end = os.path.normpath(path.parent / path.readlink())
        if (target := self._place.name(end)) is None:
            return str(path)
        # A workspace's programs often lie in an ignored build, and most commands need none.
        if not in_bin and self._place.source_at(end):
            self._mirror.installed.add(target)
            self._mirror.linked.add(name)
        return posixpath.relpath(f"/{target}", posixpath.dirname(f"/{self._name}/{name}"))

    def _pointers(self, text: str) -> str:
        for path in _PATH.findall(text):
            if name := self._place.source_at(path.rstrip()):
                self._mirror.installed.add(name)
        return self._moved(text, shell=False)

    def _url(self, match: re.Match[str]) -> str:
        name = self._place.name(unquote(match[0]))
        return match[0] if name is None else _TREE_URL + quote(f"/{name}".removesuffix("/."))

    def _script(self, text: str) -> str:
        shebang = _PYTHON_SHEBANG.match(text)
        if shebang and (python := self._place.name(shebang[1])):
            # The new path may be too long for a first line, or have a space. After a form feed,
            # `#` starts a comment for Python, and is the name of a missing command for the shell.
            start = f'\f# 2>/dev/null || exec "{_TREE}/{python}"{shebang[2] or ""} "$0" "$@"'
            return f"#!/bin/sh\n{start}\n{self._moved(text[shebang.end() :], shell=False)}"
        first, newline, rest = text.partition("\n")
        return first + newline + self._moved(rest, shell=bool(re.search(r"sh\b", first)))

    def _moved(self, text: str, *, shell: bool) -> str:
        done, position = "", 0
        while match := _PATH.search(text, position):
            done += text[position : match.start()]
            if found := self._place.split(match[0]):
                new = f"{_TREE}/{found[0]}".removesuffix("/")
                line = done.rpartition("\n")[2]
                bare = shell and not (line.count('"') % 2 or line.count("'") % 2)
                done += f'"{new}"' if bare else new
                position = match.end() - len(found[1])
            else:
                done += "/"
                position = match.start() + 1
        return done + text[position:]


def _dependents(place: _OldPlace, modules: Path, linked: set[str]) -> Iterator[str]:
    for package in _packages(modules):
        for name in linked & _needed(package):
            # The nearest one counts, which may be a published release.
            nearest = (folder / "node_modules" / name for folder in (package, *package.parents))
            found = next(filter(Path.is_dir, nearest), None)
            if found and place.source_at(str(found.resolve())):
                yield str(package).rpartition("node_modules/")[2]


def _packages(modules: Path) -> Iterator[Path]:
    """At any depth, and in the stores of pnpm, Bun and Yarn."""
    pending = [modules]
    while pending:
        for child in _real_folders(pending.pop()):
            if child.name in (".pnpm", ".bun", ".store"):
                pending += [each / "node_modules" for each in _real_folders(child)]
            elif child.name.startswith("@"):
                pending.append(child)
            else:
                yield child
                pending.append(child / "node_modules")


def _real_folders(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return []
    with os.scandir(folder) as listing:
        return [Path(child.path) for child in listing if child.is_dir(follow_symlinks=False)]


def _needed(package: Path) -> set[str]:
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        manifest = json.loads(text_of(package / "package.json") or "{}")
        tables = ("dependencies", "peerDependencies", "optionalDependencies")
        return {name for table in tables for name in manifest.get(table) or ()}
    return set()


def text_of(path: Path) -> str | None:
    """None for a link, and for all but a small file of text."""
    with suppress(OSError):
        if not path.is_symlink() and path.is_file() and path.stat().st_size <= MAX_TEXT:
            content = path.read_bytes()
            return None if b"\0" in content else os.fsdecode(content)
    return None
