"""The user's repository. Only commands that read refs, commits and settings run in it."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from moot_orchestrator.changes.git import Git, GitError, lines
from moot_orchestrator.changes.text import path_text
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import digest

# These settings decide what counts as changed or ignored, and none of them names a program.
_COPIED_SETTINGS = (
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.sparsecheckout",
    "core.symlinks",
    "core.trustctime",
)
_URL = re.compile(r"(?:[\w+]+://(?:[^/]*@)?([^/:]+)(?::\d*)?/|(?:[^/]*@)?([^/:]+):(?!//))(.+)")


class NoRepository(InputError):
    """The folder is in no git repository."""


UNCONVERTED = b"* -ident -working-tree-encoding\n"
"""Under a change's own attributes, these two would rewrite what seats read."""


class Repository:
    def __init__(self, cwd: Path) -> None:
        # Keep the user's environment: in a hook, it names the index that will be committed.
        self.git = Git(cwd, dict(os.environ)).using(
            LC_ALL="C",
            GIT_ALLOW_PROTOCOL="",
            GIT_NO_LAZY_FETCH="1",
            GIT_NO_REPLACE_OBJECTS="1",
            GIT_OPTIONAL_LOCKS="0",
        )
        self.git = self.git.configured({"core.fsmonitor": ""})
        try:
            facts = self.git.run(
                *("rev-parse", "--show-object-format", "--is-shallow-repository"),
                *("--path-format=absolute", "--show-toplevel", "--git-dir", "--git-path", "index"),
                *("--git-path", "objects", "--git-path", "info"),
            )
        except GitError as error:
            if "not a git repository" in str(error):
                raise NoRepository(
                    f"{cwd} is not in a git repository. Run Moot inside one, or give it a plan."
                ) from error
            raise InputError(f"Cannot read a working tree at {cwd}: {error}") from error
        hashing, shallow, *paths = os.fsdecode(facts).removesuffix("\n").split("\n")
        if len(paths) != 5:
            raise InputError(
                "Moot needs git 2.32 or newer, and no line break in the folder's name."
            )
        if hashing != "sha1":
            raise InputError(
                f"This repository names its objects by {hashing}, which Moot cannot read. "
                "Review the change in a SHA-1 repository."
            )
        self.shallow = shallow == "true"
        self.root, self.folder, self.index, self.objects, self._info = map(Path, paths)
        self._every_setting: list[tuple[str, str]] = []
        for row in self.git.fields("config", "--list", "-z"):
            key, has_value, value = os.fsdecode(row).partition("\n")
            self._every_setting.append((key, value if has_value else "true"))
        self.settings = dict(self._every_setting)

    @property
    def filters(self) -> set[str]:
        """The filters that git would run on a file before it stores it."""
        found = (re.fullmatch(r"filter\.(.+)\.(?:clean|process)", key) for key in self.settings)
        return {match[1] for match in found if match and self.settings[match[0]]}

    @property
    def remotes(self) -> list[str]:
        """The names of the remotes, with origin first."""
        found = (re.fullmatch(r"remote\.([^-].*)\.url", key) for key in self.settings)
        return sorted((match[1] for match in found if match), key=lambda name: name != "origin")

    @property
    def name(self) -> str:
        """What people call it: `acme/shop` from its remote, else the name of its folder."""
        for remote in self.remotes[:1]:
            if name := _hosted_name(self.settings[f"remote.{remote}.url"]):
                return name
        shared = self.objects.parent  # So that every worktree of a repository has one name.
        return path_text(os.fsencode((shared.parent if shared.name == ".git" else self.root).name))

    @property
    def branch(self) -> str:
        """The branch that is checked out; empty with a detached HEAD."""
        return self.git.text("branch", "--show-current")

    @property
    def shared_folder(self) -> Path:
        """The git folder that all worktrees of this clone have in common."""
        return self._info.parent.resolve()

    def fetches_all(self, remote: str) -> bool:
        """Whether every branch is fetched, which is not so in a single-branch clone."""
        return any(
            key == f"remote.{remote}.fetch" and value.lstrip("+").startswith("refs/heads/*:")
            for key, value in self._every_setting
        )

    def resolve(self, *names: str) -> list[str]:
        """The object id for each name; empty where there is none."""
        feed = b"".join(os.fsencode(name.replace("\n", " ")) + b"\n" for name in names)
        rows = self.git.text("cat-file", "--batch-check=%(objectname)", feed=feed).split("\n")
        return [row if re.fullmatch("[0-9a-f]{40}", row) else "" for row in rows]

    def count(self, commits: str) -> int:
        """How many commits a range, or a commit's history, holds."""
        return int(self.git.text("rev-list", "--count", commits, "--"))

    def shallow_ends(self) -> frozenset[str]:
        """The commits whose parents a shallow clone lacks."""
        if not self.shallow:
            return frozenset()
        path = self.git.run("rev-parse", "--path-format=absolute", "--git-path", "shallow")
        return frozenset(Path(os.fsdecode(path.removesuffix(b"\n"))).read_text().split())

    def project(self, head: str) -> str:
        """An id for the project that is the same in all of its clones."""
        origin = self.settings.get("remote.origin.url", "")
        if not (name := remote_name(origin)) and head and not self.shallow:
            name = self.git.text("rev-list", "--first-parent", "--max-parents=0", head)
        return project_id(name or origin or str(self.root))

    @property
    def remote(self) -> str:
        """What its project's id is made of, if that is a hosted name that holds no credential."""
        origin = self.settings.get("remote.origin.url", "")
        return remote_name(origin) if _hosted_name(origin) and not re.search("[?#]", origin) else ""

    def working_tree(self, git: Git) -> Git:
        """Point a workspace at this working tree, with the user's rules but no programs."""
        info = git.cwd / "info"
        with suppress(FileNotFoundError):
            shutil.copyfile(self._info / "exclude", info / "exclude")
        local = self._info / "attributes"
        rules = local.read_bytes() if local.is_file() else b""
        # No filter is defined here, so none can run.
        (info / "attributes").write_bytes(rules + b"\n" + UNCONVERTED)
        settings = {key: self.settings[key] for key in _COPIED_SETTINGS if key in self.settings}
        home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
        for key, name in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")):
            path = self.settings.get(key, f"{home}/git/{name}")
            settings[key] = os.path.expanduser(path)  # noqa: PTH111 (Path raises without a home)
        settings |= {"core.safecrlf": "false", "core.untrackedcache": "false"}
        return git.within(self.root).configured(settings)

    def copy_objects(self, git: Git, trees: list[str], blobs: list[str]) -> None:
        """Copy into a workspace's store whatever it lacks of these trees and blobs."""
        if not trees and not blobs:
            return
        borrower = git.borrowing(self.objects)
        try:
            if trees:
                reachable = borrower.text("rev-list", "--objects", "--no-object-names", *trees)
                blobs = blobs + reachable.split()
            rows = git.text("cat-file", "--batch-check=", "--buffer", feed=lines(set(blobs)))
            if missing := re.findall(r"(\w+) missing", rows):
                prefix = f"{git.env['GIT_OBJECT_DIRECTORY']}/pack/pack"
                borrower.configured({"pack.compression": "1"}).run(
                    "pack-objects", "-q", "--window=0", prefix, feed=lines(missing)
                )
        except GitError as error:
            raise InputError(
                f"Cannot copy the repository's files ({error}). Moot never fetches: in a partial "
                "clone, run `git fetch --refetch --no-filter` first. Otherwise run `git fsck`."
            ) from error


def remote_name(address: str) -> str:
    """`HOST/PATH`, the same for every protocol, user and port. Empty for a local path."""
    url = _URL.fullmatch(address)
    return f"{url[1] or url[2]}/{url[3].strip('/')}".lower().removesuffix(".git") if url else ""


def project_id(name: str) -> str:
    return digest(name)[:16]


def _hosted_name(remote: str) -> str:
    """Empty for a local path, and for any URL that is odd enough to hide a credential."""
    url = _URL.fullmatch(remote)
    if not url or remote.lower().startswith("file:"):
        return ""
    path = re.split("[?#]", url[3])[0]
    if "@" in url[3] or not re.fullmatch(r"[\w.~%/+-]+", path):
        return ""
    name = unquote(path).strip("/").removesuffix(".git").rstrip("/")
    # After `host:`, such a path is a folder of that machine, and no name.
    return name.rpartition("/")[2] if path.startswith(("/", "~/")) else name
