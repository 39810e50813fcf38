"""What a manifest or a lock file asks for, apart from how it is written. Nothing of it is run."""

import ast
import configparser
import json
import posixpath
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from moot_orchestrator.changes import locks

REQUIREMENTS = r"([\w.-]*(requirements|constraints)[\w.-]*|requirements/[^/]+)\.txt"
_DECLARES = re.compile(
    r"dependenc|^(requires|overrides|resolutions|workspaces|members|sources?|index|patch|features)$",
    re.I,
)
_SETUP_LISTS = ("install_requires", "tests_require", "setup_requires")
_SETUP_KEYS = (*_SETUP_LISTS, "extras_require", "python_requires", "dependency_links")
_POM_PARTS = ("parent", "dependency", "plugin", "extension", "repository", "module", "properties")


class Need(NamedTuple):
    kind: Literal["python", "interpreter", "build", "node", "unknown", "setting"]
    """An unknown one is not understood. Nor is a setting, whose removal matters too."""
    name: str
    wanted: str = ""
    """A whole requirement for Python, a range for Node, and otherwise only a text to compare."""
    group: str = ""
    """The extra or group that holds it, which an environment may go without."""
    optional: bool = False
    """Whether an installer may have left it out, as it does another platform's package."""
    locked: bool = False
    place: str | None = ""
    """The folder, from the file's own, that must find this Node package. None: any."""


def read(path: str, text: str | None) -> frozenset[Need]:
    if text is None:
        return frozenset()
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    name = posixpath.basename(path)
    try:
        if re.search(f"(^|/){REQUIREMENTS}$", path):
            return frozenset(_requirements(name, text))
        if name in _READERS:
            return frozenset(_READERS[name](text))
    # A file of any shape may come here, and one that is not as expected counts as a whole.
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, MemoryError):
        pass
    except (SyntaxError, configparser.Error):
        pass
    return frozenset([Need("unknown", "an edit", text)])


def _python(text: str, group: str = "", *, optional: bool = False, locked: bool = False) -> Need:
    try:
        parsed = Requirement(text)
    except InvalidRequirement:
        return Need("unknown", text)
    parsed.name = canonicalize_name(parsed.name)
    if parsed.url:
        return Need("unknown", f"{parsed.name} from a URL", text)
    return Need("python", parsed.name, str(parsed), group, optional, locked)


def _build(text: str) -> Need:
    need = _python(text)
    return need._replace(kind="build") if need.kind == "python" else need


def _setting(name: str, value: object) -> Need:
    return Need("setting", name, json.dumps(value, sort_keys=True, default=str))


def _settings(table: Any, above: str = "") -> Iterator[Need]:
    """All that speaks of dependencies in what is left of a manifest."""
    for key, value in table.items() if isinstance(table, dict) else ():
        if not _DECLARES.search(key):
            yield from _settings(value, f"{above}{key}.")
        elif value:
            yield _setting(above + key, value)


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.split("\n"))
    joined = "\n".join(lines).replace("\\\n", " ").split("\n")
    return [" ".join(line.split()) for line in joined if line.strip()]


def _requirements(name: str, text: str) -> Iterator[Need]:
    group = re.sub(r"requirements|\.txt$", "", name).strip("-_.")
    for line in _lines(text):
        line = re.sub(r" --hash[= ]\S+", "", line)
        if line.startswith("-"):
            # An index's address may hold a password.
            yield Need("unknown", re.sub(r"\S*://.*", "a URL", line), line)
        else:
            yield _python(line, group, optional="constraints" in name)


def _pyproject(text: str) -> Iterator[Need]:
    table = tomllib.loads(text)
    project, tool = table.get("project", {}), table.get("tool", {})
    own = canonicalize_name(project.get("name", ""))
    extras = project.pop("optional-dependencies", {})
    groups = table.pop("dependency-groups", {})

    def listed(entries: list[Any], group: str, seen: set[tuple[str, str]]) -> Iterator[Need]:
        for entry in entries:
            if isinstance(entry, dict):
                inner = [("group", entry["include-group"])]
            elif (need := _python(entry, group)).name == own and ";" not in entry:
                inner = [("extra", name) for name in Requirement(entry).extras]
            else:
                yield need
                continue
            for kind, name in set(inner) - seen:
                seen.add((kind, name))
                yield from listed((groups if kind == "group" else extras)[name], group, seen)

    lists = [("", project.pop("dependencies", [])), *extras.items(), *groups.items()]
    lists += [("dev", tool.get("uv", {}).pop("dev-dependencies", []))]
    for group, entries in lists:
        yield from listed(entries, group, set())
    if wanted := project.get("requires-python"):
        yield Need("interpreter", "Python", wanted)
    yield from map(_build, table.get("build-system", {}).pop("requires", []))
    poetry = tool.get("poetry", {})
    yield from _tabled(poetry.pop("dependencies", {}), "")
    yield from _tabled(poetry.pop("dev-dependencies", {}), "dev")
    for group, inner in poetry.get("group", {}).items():
        yield from _tabled(inner.pop("dependencies", {}), group)
    yield from _settings(table)


def _tabled(table: dict[str, Any], group: str) -> Iterator[Need]:
    """Poetry's and Pipenv's way to write requirements."""
    for name, value in table.items():
        entry = value if isinstance(value, dict) else {"version": value}
        version = entry.get("version")
        if not isinstance(version, str) or entry.keys() - {"version", "extras", "optional"}:
            yield Need("unknown", name, json.dumps(value, sort_keys=True, default=str))
        elif name == "python":
            yield Need("interpreter", "Python", _specifier(version))
        else:
            extras = ",".join(entry.get("extras", []))
            yield _python(f"{name}[{extras}]{_specifier(version)}", group)


def _specifier(version: str) -> str:
    if short := re.fullmatch(r"([~^]) *(\d+(?:\.\d+)*)", version):
        parts = list(map(int, short[2].split(".")))
        first = next((at for at, part in enumerate(parts) if part), len(parts) - 1)
        at = first if short[1] == "^" else min(1, len(parts) - 1)
        return f">={short[2]},<{'.'.join(map(str, [*parts[:at], parts[at] + 1]))}"
    return "" if version == "*" else f"=={version}" if version[:1].isdigit() else version


def _pipfile(text: str) -> Iterator[Need]:
    for name, table in tomllib.loads(text).items():
        if name in ("source", "requires", "pipenv"):
            yield _setting(name, table)
        elif name != "scripts":
            yield from _tabled(table, name.removesuffix("packages").rstrip("-"))


def _setup_cfg(text: str) -> Iterator[Need]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    sections = {name: dict(parser[name]) for name in parser.sections()}
    options = {key.replace("-", "_"): value for key, value in sections.get("options", {}).items()}
    extras = options.get("extras_require") or sections.get("options.extras_require", {})
    return _setup_options({**options, "extras_require": extras})


def _setup_options(options: dict[str, Any]) -> Iterator[Need]:
    def entries(value: str | Iterable[str]) -> list[str]:
        return _lines(value if isinstance(value, str) else "\n".join(value))

    yield from map(_python, entries(options.get("install_requires", "")))
    yield from map(_build, entries(options.get("setup_requires", "")))
    yield from (_python(entry, "test") for entry in entries(options.get("tests_require", "")))
    for group, value in options.get("extras_require", {}).items():
        # A key such as `:python_version<"3.9"` is a condition, and no extra.
        yield from (_python(entry, group.partition(":")[0]) for entry in entries(value))
    if wanted := options.get("python_requires"):
        yield Need("interpreter", "Python", wanted)
    if links := options.get("dependency_links"):
        yield _setting("dependency_links", links)


def _setup_py(text: str) -> Iterator[Need]:
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
    nodes = list(ast.walk(module))
    calls = [node for node in nodes if isinstance(node, ast.Call) and _is_setup(node.func)]
    uses = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    assigned = {
        node.targets[0].id: node
        for node in module.body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    options, computed = {}, len(calls) != 1 or bool(calls[0].args)
    for keyword in (keyword for call in calls for keyword in call.keywords):
        value = keyword.value
        # A list that is named a third time may be altered there.
        if isinstance(value, ast.Name) and value.id in assigned and uses[value.id] == 2:
            value = assigned[value.id].value
        if keyword.arg in _SETUP_KEYS:
            try:
                options[keyword.arg] = ast.literal_eval(value)
            except ValueError:
                computed = True
        computed = computed or keyword.arg is None
    yield from _setup_options(options)
    if computed:
        for call in calls:
            kept = {None, *_SETUP_KEYS} - options.keys()
            call.keywords = [keyword for keyword in call.keywords if keyword.arg in kept]
        for name in assigned.keys() & {"version", "VERSION", "__version__"}:
            # It is the project's own version only if nothing that is left reads it.
            if sum(isinstance(n, ast.Name) and n.id == name for n in ast.walk(module)) == 1:
                module.body.remove(assigned[name])
        yield Need("unknown", "a computed list", ast.dump(module))


def _is_setup(function: ast.expr) -> bool:
    return getattr(function, "id", getattr(function, "attr", "")) == "setup"


def _package_json(text: str) -> Iterator[Need]:
    table = json.loads(text)
    peers = table.pop("peerDependenciesMeta", {})
    for key in ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies"):
        for name, wanted in table.pop(key, {}).items():
            spare = key == "peerDependencies" and peers.get(name, {}).get("optional")
            optional = key == "optionalDependencies" or bool(spare)
            yield Need("node", name, wanted.strip(), optional=optional)
    table.pop("scripts", None)
    yield from _settings(table)


def _cargo(text: str) -> Iterator[Need]:
    def without_own_versions(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        own = isinstance(node.get("path"), str)
        return {k: without_own_versions(v) for k, v in node.items() if not (own and k == "version")}

    return _settings(without_own_versions(tomllib.loads(text)))


def _go_mod(text: str) -> Iterator[Need]:
    block: list[str] = []
    for line in text.split("\n"):
        words = line.partition("//")[0].replace("(", " ( ").split()
        if words[-1:] == ["("]:
            block = words[:-1]
        elif words == [")"]:
            block = []
        elif words and [*block, *words][0] != "retract":
            yield Need("unknown", " ".join([*block, *words]))


def _pom(text: str) -> Iterator[Need]:
    if "<!DOCTYPE" in text:
        raise ValueError("an entity can unfold to gigabytes")
    root = ElementTree.fromstring(text)
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
    group = root.findtext("groupId") or root.findtext("parent/groupId")
    version = root.findtext("version") or root.findtext("parent/version")

    def content(node: ElementTree.Element) -> object:
        is_own = (node.findtext("groupId"), node.findtext("version")) == (group, version)
        skipped = {"revision", "project.build.outputTimestamp", "version" if is_own else ""}
        inner = [(child.tag, content(child)) for child in node if child.tag not in skipped]
        return sorted(inner, key=str) or (node.text or "").strip()

    def parts(node: ElementTree.Element, above: str) -> Iterator[Need]:
        for child in node:
            if child.tag in _POM_PARTS:
                yield _setting(above + child.tag, content(child))
            else:
                yield from parts(child, f"{above}{child.tag}.")

    return parts(root, "")


def _pinned(package: dict[str, Any], optional: bool) -> Need:
    return _python(f"{package['name']}=={package['version']}", optional=optional, locked=True)


def _uv_lock(text: str) -> Iterator[Need]:
    packages = tomllib.loads(text).get("package", [])
    own = [p for p in packages if p.get("source", {}).keys() & {"editable", "virtual"}]
    always: dict[str, list[str]] = {}
    named = set()
    for package in packages:
        edges = package.get("dependencies", [])
        always.setdefault(package["name"], []).extend(e["name"] for e in edges if "marker" not in e)
        groups = (package.get(key, {}) for key in ("optional-dependencies", "dev-dependencies"))
        named |= {e["name"] for e in edges} | {e["name"] for g in groups for n in g for e in g[n]}
    required, todo = set(), [*(always.keys() - named), *(package["name"] for package in own)]
    while todo:
        if (name := todo.pop()) not in required:
            required.add(name)
            todo += always.get(name, [])
    for package in packages:
        source = package.get("source", {})
        if package in own:
            yield Need("unknown", f"the member {package['name']}", str(source))
        elif source.keys() - {"registry"}:
            yield Need("unknown", package["name"], str(source))
        else:
            yield _pinned(package, package["name"] not in required)


def _python_lock(text: str) -> Iterator[Need]:
    """Poetry's, PDM's and the standard one."""
    table = tomllib.loads(text)
    for package in table.get("package", table.get("packages", [])):
        keys = ("source", "git", "revision", "path", "url", "vcs", "directory", "archive")
        source = {key: package[key] for key in keys if key in package}
        if source and source.get("source", {}).get("type") != "legacy":
            yield Need("unknown", package["name"], str(source))
            continue
        is_main = {"main", "default"} & set(package.get("groups", ["main"]))
        conditional = any(map(package.get, ("optional", "marker", "markers")))
        yield _pinned(package, conditional or not is_main)


def _pipfile_lock(text: str) -> Iterator[Need]:
    for group, packages in json.loads(text).items():
        for name, entry in packages.items() if group != "_meta" else ():
            if "version" in entry:
                optional = group != "default" or "markers" in entry
                yield _python(name + entry["version"], optional=optional, locked=True)
            else:
                yield Need("unknown", name, json.dumps(entry, sort_keys=True))


def _npm_lock(text: str) -> Iterator[Need]:
    table = json.loads(text)
    if "packages" not in table:
        yield _setting("dependencies", table.get("dependencies"))
    for path, entry in table.get("packages", {}).items():
        place, found, name = path.rpartition("node_modules/")
        if not found:  # The project itself, or a member of its workspace.
            continue
        source = entry.get("resolved", "")
        if entry.get("link"):
            yield Need("node", name, "workspace:*", place=place)
        elif source and not re.fullmatch(r"https?://.*\.tgz(\?.*)?", source):
            yield Need("unknown", name, source)
        else:
            optional = bool(entry.get("optional"))
            yield Need("node", name, entry["version"], "", optional, True, place)


def _anywhere(package: str, optional: bool) -> Need:
    """From `name@version`, in a lock file that does not say where a package is put."""
    at = package.index("@", 1)
    return Need("node", package[:at], package[at + 1 :], "", optional, True, None)


def _pnpm_lock(text: str) -> Iterator[Need]:
    table: Any = locks.parsed("pnpm-lock.yaml", text)
    for key in ("overrides", "patchedDependencies", "packageExtensionsChecksum"):
        if key in table:
            yield _setting(key, table[key])
    for place, importer in table.get("importers", {".": table}).items():
        for key in ("dependencies", "devDependencies", "optionalDependencies"):
            for name, entry in importer.get(key, {}).items():
                version = "".join(entry["version"]).partition("(")[0].rpartition("@")[2]
                version = "workspace:*" if version.startswith("link:") else version
                yield Need("node", name, version, "", key.startswith("optional"), True, place)
    for key, entry in table.get("snapshots", table.get("packages", {})).items():
        yield _anywhere(key.removeprefix("/").partition("(")[0], "optional" in entry)


def _yarn_lock(text: str) -> Iterator[Need]:
    lists = "".join(re.findall(r"(?m)^  optionalDependencies:\n((?:    .*\n)*)", text))
    optional = set(re.findall(r'(?m)^    "?([^\s"]+)', lists))
    for block in re.split(r"\n(?=\S)", re.sub(r"(?m)^#.*", "", text)):
        head = block.strip().partition("\n")[0].partition(",")[0].strip('":')
        if not head or head == "__metadata" or "@workspace:" in head:
            continue
        fields = dict(re.findall(r'(?m)^  (\w+):? "?([^"\n]*)', block))
        # An alias is installed under the name of what it stands for.
        asked = re.sub(r"^.+?@npm:(?=.+@)", "", head)
        name, wanted = _anywhere(asked, False)[1:3]
        if "/" in wanted and "builtin<" not in wanted:
            yield Need("unknown", name, block.strip())
        else:
            yield _anywhere(
                f"{name}@{fields['version']}", name in optional or "conditions" in fields
            )


def _bun_lock(text: str) -> Iterator[Need]:
    table = json.loads(re.sub(r",(?=\s*[]}])", "", text))
    for package, *rest in table["packages"].values():
        if "@workspace:" not in package:
            limited = any(isinstance(part, dict) and part.keys() & {"os", "cpu"} for part in rest)
            yield _anywhere(package, limited)


def _cargo_lock(text: str) -> Iterator[Need]:
    for package in tomllib.loads(text).get("package", []):
        if "source" in package:
            yield Need("unknown", f"{package['name']} {package['version']}", package["source"])


def _gemfile_lock(text: str) -> Iterator[Need]:
    for section in text.split("\n\n"):
        own = section.startswith("PATH\n")
        kept = re.sub(r"(?m)^(    \S+) \(.*\)$", r"\1", section) if own else section
        yield Need("unknown", "an edit", kept.strip())


def _composer(text: str) -> Iterator[Need]:
    table = json.loads(text)
    for key in ("require", "require-dev", "repositories", "packages", "packages-dev", "autoload"):
        if key in table:
            yield _setting(key, table[key])


_READERS: dict[str, Callable[[str], Iterable[Need]]] = {
    "pyproject.toml": _pyproject,
    "setup.py": _setup_py,
    "setup.cfg": _setup_cfg,
    "Pipfile": _pipfile,
    "package.json": _package_json,
    "Cargo.toml": _cargo,
    "go.mod": _go_mod,
    "pom.xml": _pom,
    "composer.json": _composer,
    "composer.lock": _composer,
    "uv.lock": _uv_lock,
    "poetry.lock": _python_lock,
    "pdm.lock": _python_lock,
    "pylock.toml": _python_lock,
    "Pipfile.lock": _pipfile_lock,
    "package-lock.json": _npm_lock,
    "npm-shrinkwrap.json": _npm_lock,
    "pnpm-lock.yaml": _pnpm_lock,
    "yarn.lock": _yarn_lock,
    "bun.lock": _bun_lock,
    "Cargo.lock": _cargo_lock,
    "Gemfile.lock": _gemfile_lock,
}
