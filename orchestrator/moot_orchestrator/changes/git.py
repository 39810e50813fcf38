"""Running git with an environment that is chosen, never inherited by accident."""

import hashlib
import os
import re
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from moot_orchestrator.disk import is_full, no_space
from moot_orchestrator.errors import InputError

CHUNK = 1 << 20
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
FILE, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
_NO_SPACE = ("No space left on device", "Disk quota exceeded", "Out of diskspace")


class GitError(InputError):
    """A git command failed. The message holds its error output."""


def object_id(text: str) -> str:
    """Refuse all but a full object id, which git cannot mistake for an option, ref or path."""
    if not re.fullmatch("[0-9a-f]{40}", text):
        raise InputError(f"{text[:80]!r} is not a git object id: that is 40 hex digits.")
    return text


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()


def terminated(items: Iterable[bytes]) -> bytes:
    """The items as NUL-terminated input, for a command that is given `-z`."""
    return b"".join(item + b"\0" for item in items)


@dataclass(frozen=True)
class Git:
    cwd: Path
    env: Mapping[str, str]

    @classmethod
    def private(cls, folder: Path) -> "Git":
        """Git in one of Moot's own directories, ignoring the user's and the system's settings."""
        return cls(
            folder,
            {
                "PATH": os.environ.get("PATH", os.defpath),
                "LC_ALL": "C",
                "GIT_DIR": str(folder),
                "GIT_CONFIG_NOSYSTEM": "1",
                "GIT_CONFIG_GLOBAL": os.devnull,
                "GIT_ATTR_NOSYSTEM": "1",
            },
        )

    def using(self, **env: str | Path) -> "Git":
        return replace(self, env={**self.env, **{key: str(value) for key, value in env.items()}})

    def configured(self, settings: Mapping[str, str]) -> "Git":
        first = int(self.env.get("GIT_CONFIG_COUNT") or 0)
        env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
        for number, (key, value) in enumerate(settings.items(), first):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self.using(**env)

    def within(self, folder: Path) -> "Git":
        """A copy that uses this folder as its working tree."""
        return replace(self.using(GIT_WORK_TREE=folder), cwd=folder)

    def borrowing(self, objects: Path) -> "Git":
        """A copy that also reads this store. Writing an object that is there updates its time."""
        quoted = str(objects).replace("\\", "\\\\").replace('"', '\\"')
        return self.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{quoted}"')

    def start(self, *args: str, **streams: Any) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(["git", *args], cwd=self.cwd, env=self.env, **streams)
        except OSError as error:
            if error.filename == "git":
                raise InputError("git was not found. Install git 2.32 or newer.") from error
            raise InputError(f"Cannot run git in {self.cwd}: {error.strerror}.") from error

    def stream(
        self, *args: str, feed: bytes | Iterable[bytes] = b"", ok: tuple[int, ...] = (0,)
    ) -> Iterator[bytes]:
        """The output, in chunks. Input and errors go through files, so no pipe can fill up."""
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
            given.writelines([feed] if isinstance(feed, bytes) else feed)
            given.seek(0)
            with self.start(*args, stdin=given, stdout=subprocess.PIPE, stderr=errors) as process:
                assert process.stdout
                try:
                    while chunk := process.stdout.read(CHUNK):
                        yield chunk
                except BaseException:
                    process.kill()
                    raise
            if process.returncode not in ok:
                errors.seek(0)
                stderr = errors.read(2000).decode(errors="replace").strip()
                # Git gives no reason for some failed writes, and has removed the file of others.
                private = self.env.get("GIT_OBJECT_DIRECTORY")
                if stderr.endswith(_NO_SPACE) or (private and is_full(private)):
                    raise no_space()
                raise GitError(f"git {args[0]} failed: {stderr}")

    def run(
        self, *args: str, feed: bytes | Iterable[bytes] = b"", ok: tuple[int, ...] = (0,)
    ) -> bytes:
        return b"".join(self.stream(*args, feed=feed, ok=ok))

    def text(self, *args: str, feed: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return self.run(*args, feed=feed, ok=ok).decode(errors="replace").strip()

    def fields(self, *args: str, feed: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[bytes]:
        """The output of a command that was given `-z`."""
        return self.run(*args, feed=feed, ok=ok).split(b"\0")[:-1]

    def store(self, contents: Iterable[bytes]) -> list[str]:
        """Write blobs with one process, and return their ids."""
        with tempfile.TemporaryDirectory(dir=self.env["GIT_DIR"]) as folder:
            files = []
            for number, content in enumerate(contents):
                files.append(Path(folder, str(number)))
                files[-1].write_bytes(content)
            if not files:
                return []
            feed = b"\n".join(map(bytes, files))
            return self.text(
                "hash-object", "-w", "--no-filters", "--stdin-paths", feed=feed
            ).split()


class Blobs:
    """Reads any number of blobs through one process, which ends when this object does."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def read(self, blob: str, limit: int | None = None) -> bytes:
        """The blob, or its first `limit` bytes."""
        with self._lock:
            requests, replies = self._pipes()
            try:
                requests.write(f"{blob}\n".encode())
                requests.flush()
                size = int(replies.readline().split()[2])
                content = replies.read(size if limit is None else min(size, limit))
                for rest in range(size - len(content) + 1, 0, -CHUNK):
                    if not replies.read(min(rest, CHUNK)):
                        raise EOFError
            except (OSError, IndexError, EOFError) as error:
                self._process = None
                raise GitError(f"The snapshot has lost object {blob}. Start a new run.") from error
            return content

    def _pipes(self) -> tuple[IO[bytes], IO[bytes]]:
        if self._process is None:
            # In its own session, so that it outlives Ctrl-C and still serves the report.
            self._process = self._git.start(
                "cat-file",
                "--batch",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            weakref.finalize(self, _end, self._process)
        assert self._process.stdin
        assert self._process.stdout
        return self._process.stdin, self._process.stdout


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()
