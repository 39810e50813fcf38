"""The built-in agent's tools. Each is a command in the sandbox; the model reads the docstrings."""

import hashlib
import os
import posixpath
import re
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from moot_orchestrator.errors import MootError
from moot_sandbox.interface import CommandResult, Policy, Sandbox, SandboxError
from moot_worker import guidance
from moot_worker.agents.base import Task
from moot_worker.agents.builtin import recoding
from moot_worker.agents.processes import decode, tail
from moot_worker.agents.reads import Read
from moot_worker.environments.commands import scratch_folder, shell
from moot_worker.environments.workspace import COMPARE

MAX_RESULT = 40_000
MAX_LINES = 800
COMMAND_SECONDS = 120
_NOT_FOUND = re.compile(r"(\S*sh: .{1,200}: (command )?not found\n?)+")
CANNOT_RUN = (126, 127)
"""A shell's exit codes for a command that is not executable, or not found."""
_PLACE = re.compile(rb":\d+:")
_SURROGATE = re.compile("[\ud800-\udfff]")


class ToolError(Exception):
    """A call failed. The message is for the model."""


@dataclass(frozen=True)
class _Shell:
    """A sandbox of `run`, which has the project's environment."""

    sandbox: Sandbox
    variables: dict[str, str]
    opened: ExitStack


class Toolbox:
    def __init__(self, task: Task, sandbox: Sandbox, root: Path, cleanup: ExitStack) -> None:
        self.reads: frozenset[Read] | None = frozenset()
        """None once the model has seen something that cannot be repeated."""
        self.room = MAX_RESULT
        """The most characters that the next result may have."""
        self.busy = threading.Lock()
        self.guidance = guidance.put(task.question, sandbox)
        self._task, self._sandbox, self._root = task, sandbox, root
        self._cleanup = cleanup
        self._shells: dict[bool, _Shell] = {}
        """By whether it is the base's."""
        self._seconds = task.environment.timeout if task.environment else COMMAND_SECONDS

    def offered(self) -> dict[str, Callable[..., str]]:
        tools: dict[str, Callable[..., str]] = {
            "read": self.read,
            "search": self.search,
            "list": self.list_files,
        }
        if self._task.backend.name != "none":

            def run(command: str) -> str:
                return self.run(command)

            def run_in_copy(command: str, on_base: bool = False, reset: bool = False) -> str:
                return self.run(command, on_base, reset)

            tools["run"] = run_in_copy if self._has_copies else run
            tools["run"].__doc__ = self._run_description()
        if self._task.question.writable:
            tools |= {"edit": self.edit, "write": self.write}
        return tools

    def read(self, path: str, start: int = 1, lines: int = MAX_LINES) -> str:
        """Read a file of the repository, with line numbers, from the line `start` on."""
        start, lines = max(start, 1), min(max(lines, 1), MAX_LINES)
        result = self._run_and_record(Read(tool="read", path=path, first=start, last=start + lines))
        found = decode(result.stdout).removesuffix("\n").split("\n") if result.stdout else []
        shown: list[str] = []
        room = self.room
        for number, line in enumerate(found, start):
            room -= len(line) + 8
            if len(shown) == lines or (shown and room < 0):
                shown.append(f"[More follows. Read on with start={number}.]")
                break
            shown.append(f"{number}\t{_clip(line.rstrip(chr(13)), self.room)}")
        return "\n".join(shown) or f"[The file has no line {start}.]"

    def search(self, pattern: str, path: str = ".") -> str:
        """Find lines that match a POSIX extended regular expression, in a file or folder."""
        result = self._run_and_record(Read(tool="search", path=path, pattern=pattern), ok_code=1)
        return _listing(result, self.room) or "[No match.]"

    def list_files(self, path: str = ".", name: str = "*") -> str:
        """List the files under a folder whose name matches a glob, such as *.py."""
        result = self._run_and_record(Read(tool="list", path=path, pattern=name))
        return _listing(result, self.room) or "[No file.]"

    def run(self, command: str, on_base: bool = False, reset: bool = False) -> str:
        self.reads = None
        task, said = self._task, ""
        with self.busy:
            try:
                if reset and on_base in self._shells:
                    self._shells.pop(on_base).opened.close()
                if on_base not in self._shells:
                    self._shells[on_base], said = self._open_shell(on_base)
                sandbox, variables = self._shells[on_base].sandbox, self._shells[on_base].variables
                timeout = min(self._seconds, task.seconds_left)
                result = sandbox.run(shell(command), env=variables, timeout=timeout, stop=task.stop)
            except (SandboxError, MootError) as error:  # The turn so far is paid for.
                raise ToolError(str(error)) from error
        ending = f"exit {result.code}" if result.ended == "exited" else f"killed: {result.ended}"
        output = _clip(decode(result.stdout + result.stderr), self.room)
        shown = f"[{said}]\n{output}\n[{ending}]" if said else f"{output}\n[{ending}]"
        # In a pipe, the exit code is that of the last command.
        if result.ended == "exited" and (result.code in CANNOT_RUN or _NOT_FOUND.fullmatch(output)):
            raise ToolError(shown)
        return shown

    @property
    def _has_copies(self) -> bool:
        return bool(self._task.open_tree) and not self._task.question.writable

    @cached_property
    def _scratch(self) -> Path:
        """One for both trees, so that a script that is written once runs on either."""
        return scratch_folder(self._cleanup)

    def _open_shell(self, on_base: bool) -> tuple[_Shell, str]:
        """Not before the first command, so that a model that only reads waits for no set-up."""
        task, scratch = self._task, self._scratch
        opened = self._cleanup.enter_context(ExitStack())
        if task.open_tree:  # The model must have time left to read.
            tree = task.open_tree(on_base, task.seconds_left / 2)
            task = replace(task, workspace=opened.enter_context(tree))
        workspace = task.place(task.agent.mounts)
        policy = replace(workspace.policy(task.agent.mounts), scratch=scratch)
        sandbox = opened.enter_context(task.backend.open(policy))
        guidance.put(task.question, sandbox)
        return _Shell(sandbox, workspace.variables(sandbox), opened), workspace.describe(sandbox)

    def _run_description(self) -> str:
        """It is the same for every seat and verifier, so that they share the prompt cache."""
        task = self._task
        said = [f"Run a shell command, with no network, for up to {self._seconds:g} seconds."]
        if self._has_copies:
            said.append(
                "It runs in a throwaway copy of the change, which the other tools do not see, or "
                f"with `on_base` in one of the code before it. {COMPARE} "
                "Edits last until `reset` starts that copy afresh."
            )
        elif not task.question.writable:
            said.append("The repository is read-only.")
        said.append(
            "Files in $TMPDIR (not /tmp) and $HOME last across all calls; "
            "`cd`, variables and processes do not."
        )
        if task.open_tree and task.environment:
            if task.environment.build:
                said.append(f"The project is built with `{task.environment.build}`.")
            if task.environment.test:
                said.append(f"Its tests run with `{task.environment.test}`.")
        return " ".join(said)

    def edit(self, path: str, old: str, new: str) -> str:
        """Replace the text `old`, which must occur exactly once in the file, with `new`."""
        result = _checked(self._execute("cat", self._inside(path)))
        if result.ended != "exited":
            raise ToolError("The file is too large to edit.")
        content, before, after = result.stdout, old.encode(), new.encode()
        if b"\r\n" in content and b"\r" not in before + after:
            before, after = before.replace(b"\n", b"\r\n"), after.replace(b"\n", b"\r\n")
        if (count := content.count(before)) != 1:
            raise ToolError(f"`old` occurs {count} times in the file. It must occur once.")
        return self._save(path, content.replace(before, after))

    def write(self, path: str, content: str) -> str:
        """Create a file, or replace all of it."""
        return self._save(path, content.encode())

    def repeats(self, read: Read) -> bool:
        """Whether a call that was made on another snapshot gives the same on this one."""
        try:
            result = self._look(read, self._inside(read.path))
        except (ToolError, ValueError, OSError):
            return False
        return result.ended == "exited" and _hash(read, result) == read.result

    def _run_and_record(self, read: Read, ok_code: int = 0) -> CommandResult:
        """Make the call and record it, even if it fails: a missing file is information too."""
        if self.guidance and read.path == self.guidance:  # The reuse key covers its text.
            return _checked(self._execute(*read.command(read.path)), ok_code)
        path = self._inside(read.path)
        result = self._look(read, path)
        # Output that was cut short differs each time, and half a surrogate pair cannot be stored.
        if result.ended != "exited" or _SURROGATE.search(path + read.pattern):
            self.reads = None
        if self.reads is not None:
            self.reads |= {read.but(path=path.removeprefix("./"), result=_hash(read, result))}
        return _checked(result, ok_code)

    def _look(self, read: Read, path: str) -> CommandResult:
        if read.tool == "read" and (text := recoding.text(self._root / path)):
            return self._execute(*read.command(path)[:-1], stdin=text)
        result = self._execute(*read.command(path))
        for texts in recoding.batches(self._root, path) if read.tool == "search" else ():
            if not _is_sound(result):
                break
            if len(result.stdout) > recoding.BATCH:
                return replace(result, ended="flooded")
            found = self._execute(
                "grep", "-naE", "-e", read.pattern, stdin=b"".join(texts.values())
            )
            result = _joined(result, found, texts)
        return result

    def _save(self, path: str, content: bytes) -> str:
        script = 'mkdir -p "${1%/*}" && cat >"$1"'
        _checked(self._execute("sh", "-c", script, "sh", self._inside(path), stdin=content))
        return "Saved."

    def _inside(self, path: str) -> str:
        """The path as an argument, once it is known to lead to no place outside the workdir."""
        if change := self._shells.get(False):  # Its commands print the paths of their own copy.
            path = path.removeprefix(f"{change.sandbox.workdir}/")
        asked = posixpath.relpath(
            posixpath.join(self._sandbox.workdir, path), self._sandbox.workdir
        )
        real = Path(os.path.realpath(self._root / asked))
        if not real.is_relative_to(self._root):
            raise ToolError(f"{path} is outside the repository.")
        target = real.relative_to(self._root).as_posix()
        return "." if target == "." else f"./{target}"

    def _execute(self, *argv: str, stdin: bytes = b"") -> CommandResult:
        timeout = min(COMMAND_SECONDS, self._task.seconds_left)
        with self.busy:
            return self._sandbox.run(argv, stdin=stdin, timeout=timeout, stop=self._task.stop)


@contextmanager
def toolbox(task: Task) -> Iterator[Toolbox | None]:
    if task.workdir is None or not task.agent.max_tool_calls:
        yield None
        return
    policy = Policy(task.workdir, task.question.writable, task.agent.mounts)
    with task.backend.open(policy) as sandbox, ExitStack() as cleanup:
        tools = Toolbox(task, sandbox, task.workdir.resolve(), cleanup)
        try:
            yield tools
        finally:
            with tools.busy:  # A cancelled call's command may still be ending.
                pass


def _checked(result: CommandResult, ok_code: int = 0) -> CommandResult:
    if result.ended != "flooded" and (result.ended != "exited" or result.code not in (0, ok_code)):
        raise ToolError(tail(result.stderr) or f"The call failed: {result.ended}.")
    return result


def _is_sound(search: CommandResult) -> bool:
    return search.ended == "exited" and search.code in (0, 1)


def _joined(raw: CommandResult, found: CommandResult, texts: dict[bytes, bytes]) -> CommandResult:
    """A search's matches, with those in the recoded texts in place of those in their bytes."""
    names = list(texts)
    ends = list(accumulate((text.count(b"\n") for text in texts.values()), initial=0))
    rows = [row for row in raw.stdout.split(b"\n")[:-1] if _PLACE.split(row, 1)[0] not in texts]
    for row in found.stdout.split(b"\n")[:-1]:
        number, _, line = row.partition(b":")
        if number.isdigit():
            file = bisect_left(ends, int(number)) - 1
            rows.append(b"%s:%d:%s" % (names[file], int(number) - ends[file], line))
    code = int(not rows) if _is_sound(found) else found.code
    return replace(found, code=code, stdout=b"".join(row + b"\n" for row in rows))


def _hash(read: Read, result: CommandResult) -> str:
    """Hash the whole output, since how much the model is shown depends on its window."""
    lines = (result.stdout + result.stderr).split(b"\n")
    if read.tool != "read":
        lines.sort()  # Each checkout lists its folders in an order of its own.
    return hashlib.sha256(b"\n".join([b"%d" % result.code, *lines])).hexdigest()


def _listing(result: CommandResult, room: int) -> str:
    lines = decode(result.stdout + result.stderr).split("\n")
    text = "\n".join(_clip(line.removeprefix("./"), 400) for line in lines).strip()
    return _clip(text, room) + ("\n[Clipped: there is more.]" if result.ended == "flooded" else "")


def _clip(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    return f"{text[: size // 2]}[Clipped: {len(text) - size} characters.]{text[-size // 2 :]}"
