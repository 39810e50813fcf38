"""The projects in a repository, and the tables that Moot proposes for them."""

import json
import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pathspec

from moot.service import registries
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.errors import MootError
from moot_orchestrator.records import Recipe

TEST_GROUPS = ("test", "tests", "testing", "dev")
REQUIREMENTS = re.compile(r"((dev|tests?)[-_])?requirements([-_](dev|tests?))?\.txt")
ASIDE = re.compile(
    r"(^|/)(\.[^/]+|docs?|examples?|samples|templates|tests?|(__)?fixtures(__)?|testdata|vendor"
    r"|third[-_]party|node_modules)(/|$)"
)
"""Folders whose manifests are not those of the repository's own projects."""
POETRY = (
    'python3 -m venv "$HOME/poetry" && "$HOME/poetry/bin/pip" install poetry && '
    'POETRY_VIRTUALENVS_IN_PROJECT=true "$HOME/poetry/bin/poetry" install'
)
HEAD = "# To let Moot run this project's code, commit this in the repository's moot.toml:\n"
HOSTS = """\
# The set-up reaches only the hosts that you list under [sandbox] in your own configuration,
# or the worker's. `moot doctor` tries it, and names each further host that was refused.
"""


class Part(NamedTuple):
    """What one language asks for in one folder."""

    tool: str = ""
    """The one that knows where the user gets its packages."""
    setup: str = ""
    build: str = ""
    test: str = ""


def proposal(folder: Path) -> str:
    """Empty outside a repository, for an unknown kind of project, or if it has a table."""
    try:
        top = Repository(folder).root
    except MootError:
        return ""
    if _table(top / "moot.toml", tomllib.loads).keys() & {"environment", "environments"}:
        return ""
    found = _parts(top)
    tables = "\n".join(table(name, _joined(parts)) for name, parts in found.items())
    return HEAD + tables + _hosts(top, found) if found else ""


def recipes(top: Path) -> dict[str, Recipe]:
    """For each project, by its folder. The top's is empty."""
    return {name: _joined(parts) for name, parts in _parts(top).items()}


def heading(folder: str) -> str:
    return f"[environments.{json.dumps(folder, ensure_ascii=False)}]" if folder else "[environment]"


def table(folder: str, recipe: Recipe) -> str:
    commands = {"setup": recipe.setup, "build": recipe.build, "test": recipe.test}
    lines = [f"{key} = {json.dumps(command)}\n" for key, command in commands.items() if command]
    return "".join([heading(folder), "\n", *lines])


def _joined(parts: list[Part]) -> Recipe:
    return Recipe(
        setup=" && ".join(part.setup for part in parts if part.setup),
        build=" && ".join(part.build for part in parts if part.build),
        test=" && ".join(part.test for part in parts if part.test),
    )


def _parts(top: Path) -> dict[str, list[Part]]:
    listed = Repository(top).git.fields("ls-files", "-z", "-c", "-o", "--exclude-standard")
    paths = [posixpath.split(os.fsdecode(path)) for path in listed]
    found: dict[str, list[Part]] = {"": []}
    for manifests, propose, members in _LANGUAGES:
        folders = {folder for folder, name in paths if name in manifests} | {""}
        workspaces: dict[str, pathspec.GitIgnoreSpec] = {}
        for folder in sorted(folders):
            if ASIDE.search(folder) or not folder.isprintable() or _is_member(folder, workspaces):
                continue
            workspaces[folder] = _globs(members(top / folder))
            found.setdefault(folder, []).extend(propose(top / folder, bool(folder)))
    found[""] = found[""] or [*_make(top)]
    return {folder: parts for folder, parts in sorted(found.items()) if parts}


def _is_member(folder: str, workspaces: Mapping[str, pathspec.GitIgnoreSpec]) -> bool:
    path = PurePosixPath(folder)
    return any(
        path.is_relative_to(top) and globs.match_file(path.relative_to(top))
        for top, globs in workspaces.items()
    )


def _globs(members: object) -> pathspec.GitIgnoreSpec:
    lines = []
    for glob in map(str, members if isinstance(members, list) else []):
        if (path := posixpath.normpath(glob.removeprefix("!"))) != ".":
            lines.append(f"{'!' * glob.startswith('!')}/{path}")
    try:
        return pathspec.GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return pathspec.GitIgnoreSpec.from_lines([])


def _hosts(top: Path, found: Mapping[str, list[Part]]) -> str:
    """As comments, since they belong in another file."""
    if not any(part.setup for parts in found.values() for part in parts):
        return ""
    tools = dict.fromkeys(part.tool for parts in found.values() for part in parts if part.tool)
    sources = {f"From your own {tool}": registries.of_tool(tool, top) for tool in tools}
    for folder in found:
        for name, named in registries.of_files(top / folder).items():
            path = posixpath.join(folder, name)
            sources[f"From the repository's {path}, so list only those that you trust"] = named
    hosts, lines = list[str](), []
    for source, named in sources.items():
        if new := [host for host in named if host not in hosts]:
            hosts += new
            lines.append(f"# {source}: {', '.join(new)}\n")
    return "".join(["\n", HOSTS, f"#   setup_hosts = {json.dumps(hosts)}\n", *lines])


def _python(folder: Path, is_inner: bool) -> Iterator[Part]:
    manifest = _table(folder / "pyproject.toml", tomllib.loads)
    extras = _inner(manifest, "project", "optional-dependencies")
    extra = next((name for name in TEST_GROUPS if name in extras), "")
    files = [path for path in sorted(folder.glob("*.txt")) if REQUIREMENTS.fullmatch(path.name)]
    test = "python -m pytest -q"
    if (folder / "manage.py").is_file():
        texts = map(_text, [folder / "pyproject.toml", *files])
        test = test if any("pytest" in text for text in texts) else "python manage.py test"
    if (folder / "uv.lock").is_file():
        yield Part("pip", "uv sync --frozen" + (f" --extra {extra}" if extra else ""), test=test)
        return
    if (folder / "poetry.lock").is_file() or _inner(manifest, "tool", "poetry", "dependencies"):
        yield Part("pip", POETRY + (f" --extras {extra}" if extra else ""), test=test)
        return
    wanted = []
    if manifest.keys() & {"project", "build-system"} or (folder / "setup.py").is_file():
        wanted += ["-e", f".[{extra}]" if extra else "."]
    wanted += [word for path in files for word in ("-r", path.name)]
    # Only a recent pip installs a dependency group by its name.
    groups = _inner(manifest, "dependency-groups")
    lists = [groups[name] for name in TEST_GROUPS if isinstance(groups.get(name), list)]
    group = lists[0] if lists else []
    wanted += [entry for entry in group if isinstance(entry, str) and entry.isascii()]
    if wanted or (manifest and not is_inner):
        install = shlex.join(wanted if "pytest" in wanted else [*wanted, "pytest"])
        yield Part("pip", f"python3 -m venv .venv && .venv/bin/pip install {install}", test=test)


def _python_members(folder: Path) -> object:
    workspace = _inner(_table(folder / "pyproject.toml", tomllib.loads), "tool", "uv", "workspace")
    return _without_excluded(workspace)


def _node(folder: Path, is_inner: bool) -> Iterator[Part]:
    manifest = _table(folder / "package.json", json.loads)
    # Inside a package, such a file may only say how the modules beside it are loaded.
    is_project = manifest.keys() & {"dependencies", "devDependencies", "scripts", "workspaces"}
    if not (folder / "package.json").is_file() or (is_inner and not is_project):
        return
    installs = {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "bun.lock": "bun install --frozen-lockfile",
        "bun.lockb": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci",
        "pnpm-workspace.yaml": "pnpm install --no-lockfile",
    }
    locked = (command for lock, command in installs.items() if (folder / lock).is_file())
    setup = next(locked, "npm install --no-package-lock")
    tool, scripts = setup.split()[0], _inner(manifest, "scripts")
    has_tests = "test" in scripts and "no test specified" not in str(scripts["test"])
    test = f"{tool} test" if has_tests else ""
    if tool == "bun":  # `bun test` is its own runner, and not the script.
        test = "bun run test" if has_tests else "bun test"
    build = f"{tool} run build" if "build" in scripts else ""
    yield Part("yarn" if tool == "yarn" else "npm", setup, build, test)


def _node_members(folder: Path) -> object:
    if listed := _table(folder / "pnpm-workspace.yaml", _yaml).get("packages"):
        return listed
    listed = _table(folder / "package.json", json.loads).get("workspaces")
    return listed.get("packages") if isinstance(listed, dict) else listed


def _go(folder: Path, _: bool) -> Iterator[Part]:
    if (folder / "go.mod").is_file():
        yield Part("go", "go mod download", test="go test ./...")


def _rust(folder: Path, _: bool) -> Iterator[Part]:
    if (folder / "Cargo.toml").is_file():
        test = "cargo test --offline"
        yield Part(setup="cargo fetch", build=f"{test} --no-run", test=test)


def _rust_members(folder: Path) -> object:
    """A crate under a workspace is a member unless it is excluded, listed or not."""
    manifest = _table(folder / "Cargo.toml", tomllib.loads)
    workspace = _inner(manifest, "workspace") | {"members": ["**"]}
    return _without_excluded(workspace) if "workspace" in manifest else []


def _maven(folder: Path, _: bool) -> Iterator[Part]:
    if (folder / "pom.xml").is_file():
        # Maven fetches its test runner only when it has tests to run.
        setup = "mvn -B -q -Dmaven.test.failure.ignore test clean"
        yield Part(setup=setup, test="mvn -B -o test")


def _maven_members(folder: Path) -> object:
    return re.findall(r"<module>\s*([^<\s]+)\s*</module>", _text(folder / "pom.xml"))


def _without_excluded(workspace: dict[str, Any]) -> list[str]:
    members, excluded = (workspace.get(key) for key in ("members", "exclude"))
    left_out = [f"!{glob}" for glob in excluded] if isinstance(excluded, list) else []
    return [*members, *left_out] if isinstance(members, list) else []


def _make(top: Path) -> Iterator[Part]:
    rules = "\n".join(_text(top / name) for name in ("GNUmakefile", "makefile", "Makefile"))
    if (top / "configure").is_file():
        yield Part(build="./configure && make", test="make check")
    elif rules.strip():
        target = re.search(r"(?m)^(test|check)\s*:(?!=)", rules)
        yield Part(build="make", test=f"make {target[1]}" if target else "")


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return ""


def _table(path: Path, parse: Callable[[str], object]) -> dict[str, Any]:
    try:
        table = parse(_text(path))
    except (ValueError, RecursionError):
        return {}
    return table if isinstance(table, dict) else {}


def _yaml(text: str) -> object:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return None


def _inner(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        table = value if isinstance(value := table.get(key), dict) else {}
    return table


_LANGUAGES: list[
    tuple[set[str], Callable[[Path, bool], Iterator[Part]], Callable[[Path], object]]
] = [
    ({"pyproject.toml", "setup.py", "requirements.txt"}, _python, _python_members),
    ({"package.json"}, _node, _node_members),
    # `./...` leaves out other modules, even those of a go.work.
    ({"go.mod"}, _go, lambda _: []),
    ({"Cargo.toml"}, _rust, _rust_members),
    ({"pom.xml"}, _maven, _maven_members),
]
"""Each one's manifests, its part for a folder, and the globs of that folder's members."""
