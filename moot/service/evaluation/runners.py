"""Running single tests of a project, and reading how they came out.

A run keeps only 8,000 characters of output, so each script picks the lines that matter.
"""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from moot.service.evaluation.locating import is_test
from moot_orchestrator.records import Recipe, ScriptRun, digest

MAX_TESTS = 3
"""How many of a fix's failing tests are followed. They share the output of one run."""
WHOLE = "all tests"

Outcome = Literal["passed", "failed", "unclear"]
Read = Callable[[str], str]

_LOG = '"${TMPDIR:-/tmp}/moot-test.log"'
_NEXT, _OUTPUT = "@@moot-next", "@@moot-output"
_NOT_THERE = re.compile(
    r"\b(?:ImportError|ModuleNotFoundError)\b|Cannot find (?:module|package)"
    r"|does not provide an export"
)
_NOT_BUILT = re.compile(
    r"\[(?:build|setup) failed\]|could not compile|COMPILATION ERROR|undefined reference to"
    r"|\d: (?:fatal )?error: |SyntaxError|No rule to make target|: (?:command )?not found"
)
# The same errors are a true failure where the project's own code raises them.
_MISUSED = re.compile(
    r"(?<!'NoneType' object )has no attribute|NameError"
    r"|unexpected keyword argument|positional arguments? but|required (?:positional|keyword-only)"
    r"|does not have the attribute|(?P<js>is not a (?:function|constructor))"
)
_FRAME = re.compile(r"""([\w./-]+\.(?:py|[cm]?[jt]sx?))(?::|", line )\d+""")
_REASON = re.compile(r"(?m)^E .*|^.*(?:Error|actual|_test\.go|panic|left|Received).*")
_PYTHON_BLOCK = re.compile(r"\n\s*\n(?=(?!import |from )[@\w]| {4}(?:@pytest|(?:async )?def test))")
_NOISE = re.compile(r"0x\w+|(?::|line )\d+|[\d.]+ ?m?s\b")


class Result(NamedTuple):
    outcome: Outcome
    output: str = ""

    @property
    def manner(self) -> tuple[Outcome, str]:
        """The same for two runs that failed in the same way."""
        lines = _REASON.findall(self.output) or self.output.splitlines()[-1:]
        return self.outcome, digest(_NOISE.sub("", "\n".join(lines)))


class Dialect(NamedTuple):
    """How a runner reports. The first group of `passed` and `failed` is the test's name."""

    lines: str
    """For `grep -E`: the lines that the other two read."""
    passed: str
    failed: str
    rewrite: str = ""
    """A filter that brings the output into that form."""


_PYTEST_ID = r"(\S+\.py::[^\s\[]+(?:\[.*?\])?)(?: - .*)?$"
PYTEST = Dialect(
    "^(PASSED|FAILED|SUBFAILED)", f"^PASSED {_PYTEST_ID}", f"^(?:SUB)?FAILED.*? {_PYTEST_ID}"
)
# It does not name what passed on a line of its own, but then only one test was asked for.
UNITTEST = Dialect(
    "^(OK|FAIL: |ERROR: )",
    r"^OK()$",
    r"^(?:FAIL|ERROR): \w+ \((?!unittest\.)([\w.]+)\)",
    "sed '/^Ran 0 tests/q'",
)
GO = Dialect("^ *--- (PASS|FAIL)", r"--- PASS: (\S+)", r"--- FAIL: (\S+)")
CARGO = Dialect(r"^test .* \.\.\. ", r"^test (\S+) .*\.\. ok$", r"^test (\S+) .*\.\. FAILED$")
_TAP_NAME = r"ok \d+ (?:- )?(?!.*# (?i:skip|todo))(.+?)(?: # time=.*)?$"
TAP = Dialect("^ *(not )?ok ", f"^ *{_TAP_NAME}", f"^ *not {_TAP_NAME}")
JEST = Dialect("^ *(✓|✕) ", r"✓ (.+?)(?: \(\d+ m?s\))?$", r"✕ (.+?)(?: \(\d+ m?s\))?$")
# Tape reports assertions and not tests, and says nothing of a test that throws.
TAPE = TAP._replace(
    rewrite=r"""awk '
function finish() { if (test != "") print (bad ? "not ok 0 " : "ok 0 ") test; test = ""; bad = 0 }
/^1\.\./ { finish(); ended = 1 }
/^# / && !ended { finish(); test = substr($0, 3); next }
/^(not )?ok [0-9]+ / {
  bad += /^not/; match($0, /[0-9]+ /)
  print substr($0, 1, RSTART + RLENGTH - 1) test "/" substr($0, RSTART + RLENGTH); rest = ""; next
}
{ print; rest = rest "\n" $0 }
END { if (!ended && test != "") print "not ok 0 " test rest }'"""
)


@dataclass(frozen=True)
class Runner:
    """A way to run some test files. Without a dialect, only its exit status is understood."""

    folder: str
    every: str
    """The command for all the tests in those files."""
    dialect: Dialect | None = None
    select: Callable[[str], str] | None = None
    """The command for one of them, if the runner can choose."""

    def command(self, name: str = "") -> str:
        command = self.select(name) if name and self.select else self.every
        return f"cd {shlex.quote(self.folder)} && {command}" if self.folder else command

    def survey(self) -> str:
        """A script that lists the tests which fail, and one that passes."""
        if self.dialect is None:
            return f"# Not the same run as the first of the search.\n{self.script([WHOLE])}"
        lines = f"grep -aE {shlex.quote(self.dialect.lines)} {_LOG} | cut -c -300"
        bad = "'FAIL|ERROR: |not ok|✕'"
        return (
            f"{self._logged()}\n{lines} | grep -aE {bad} | head -c 6000; echo\n"
            f"{lines} | grep -avE {bad} | head -n 3"
        )

    def failing(self, survey: ScriptRun) -> list[str] | None:
        """None if no test ran. A test whose own parts are named is left to them."""
        if self.dialect is None:
            [result] = self.results([WHOLE], survey)
            return {"passed": [], "failed": [WHOLE], "unclear": None}[result.outcome]
        if survey.doubt or survey.ended != "exited":
            return None
        names = list(dict.fromkeys(re.findall(self.dialect.failed, survey.output, re.MULTILINE)))
        if not names and not re.search(self.dialect.passed, survey.output, re.MULTILINE):
            return None
        return [name for name in names if not any(n.startswith(f"{name}/") for n in names)]

    def script(self, names: Sequence[str]) -> str:
        """Each test runs by itself where it can, so that no other test decides for it."""
        parts = [] if self.select else [self._logged()]
        for name in names:
            parts += [self._logged(name)] if self.select else []
            parts += [f"echo; echo {_NEXT} $code"]
            shown = f"head -c 600 {_LOG}; tail -c +601 {_LOG} | tail -c 1300"
            if self.dialect:
                lines = f"grep -aE {shlex.quote(self.dialect.lines)} {_LOG}"
                own = "" if self.dialect is UNITTEST else f" | grep -aF -e {shlex.quote(name)}"
                # A failure comes first, in case many tests have the name in theirs.
                parts += [f"{lines}{own} | sort | cut -c -300 | head -c 600"]
            if self.dialect and not self.select:
                start = f"grep -aA 24 '^ *not ok ' {_LOG} | grep -aF -A 24 -e {shlex.quote(name)}"
                shown = f"{start} | head -c 1900"
            parts += [f"echo; echo {_OUTPUT}; {shown}"]
        return "\n".join(parts)

    def results(self, names: Sequence[str], run: ScriptRun) -> list[Result]:
        parts = run.output.split(f"\n{_NEXT} ")[1:]
        if run.doubt or run.ended != "exited" or len(parts) != len(names):
            return [Result("unclear", run.doubt or run.output)] * len(names)
        return [self._result(name, part) for name, part in zip(names, parts, strict=True)]

    def _result(self, name: str, part: str) -> Result:
        head, _, output = part.partition(f"\n{_OUTPUT}\n")
        code, _, lines = head.partition("\n")
        if self.dialect:
            passed, failed = (
                {name, ""} & set(re.findall(pattern, lines, re.MULTILINE))
                for pattern in (self.dialect.passed, self.dialect.failed)
            )
            fails, passes = bool(failed), bool(passed)
        else:
            fails = code not in ("0", "126", "127") and not _NOT_BUILT.search(output)
            passes = code == "0"
        if fails:
            return Result("unclear" if _lacks_something(output) else "failed", output.strip())
        return Result("passed" if passes else "unclear", output.strip())

    def _logged(self, name: str = "") -> str:
        command = f"(\n{self.command(name)}\n) </dev/null"
        if self.dialect and self.dialect.rewrite:
            return f"{command} 2>&1 | {self.dialect.rewrite} >{_LOG}; code=$?"
        return f"{command} >{_LOG} 2>&1; code=$?"


def _lacks_something(output: str) -> bool:
    """Whether the test failed for want of what it tests, which says nothing of a defect."""
    if _NOT_THERE.search(output):
        return True
    if not (error := _MISUSED.search(output)):
        return False
    if error["js"]:
        frames = _FRAME.findall(output[error.end() :])[:1]
    else:
        # The excerpt may quote the error before its traceback; the last frame is where it arose.
        frames = _FRAME.findall(output[: output.rfind(error[0])])[-1:]
    return all(is_test(frame) or frame.endswith("/mock.py") for frame in frames)


class Source(NamedTuple):
    """The files of a fix and of its parent. A file that is not there is empty."""

    after: Read
    before: Read


def runners(files: Sequence[str], source: Source, recipes: Mapping[str, Recipe]) -> list[Runner]:
    """The ways to run a fix's test files, in the order in which to try them."""
    found: list[Runner] = []
    for pattern, manifests, make in _KINDS:
        projects = defaultdict(list)
        for path in filter(re.compile(pattern).search, files):
            folder = _project(path, manifests, source.after)
            projects[folder].append(posixpath.relpath(path, folder or "."))
        for folder, inside in projects.items():
            found += make(folder, inside, source)
    for folder, recipe in reversed([*recipes.items()]):
        if recipe.test and any(not folder or path.startswith(f"{folder}/") for path in files):
            found.append(Runner(folder, recipe.test))
    return found


def _project(path: str, manifests: Sequence[str], read: Read) -> str:
    while path := posixpath.dirname(path):
        if any(read(f"{path}/{name}") for name in manifests):
            break
    return path


def _python(folder: str, files: list[str], source: Source) -> Iterator[Runner]:
    def blocks(read: Read) -> set[str]:
        texts = (read(posixpath.join(folder, file)).rstrip() for file in files)
        return {block for text in texts for block in _PYTHON_BLOCK.split(text)[1:]}

    pytest = "python3 -m pytest -q -rfp --tb=short --show-capture=no --maxfail=1000"
    every = f"{pytest} --continue-on-collection-errors {shlex.join(files)}"
    edited = [re.findall(r"def (test\w*)", b) for b in blocks(source.after) - blocks(source.before)]
    # The file's other tests may be slow. But an edit of a table or a helper may be for any of them.
    if edited and all(edited):
        every += f" -k {shlex.quote(' or '.join(sorted({n for names in edited for n in names})))}"
    yield Runner(folder, every, PYTEST, lambda name: f"{pytest} {shlex.quote(name)}")
    # Python 3.10 and older leave the method out of a test's name, so its class is run.
    unittest = "python3 -m unittest"
    every = f"{unittest} {shlex.join(files)}"
    yield Runner(folder, every, UNITTEST, lambda name: f"{unittest} {shlex.quote(name)}")


def _go(folder: str, files: list[str], source: Source) -> Iterator[Runner]:
    def functions(read: Read) -> set[tuple[str, str]]:
        text = "\n".join(read(posixpath.join(folder, file)) for file in files)
        return set(re.findall(r"(?ms)^func ((?:Test|Fuzz|Example)\w*)(\(.*?^})", text))

    def command(pattern: str) -> str:
        packages = sorted({f"./{posixpath.dirname(file)}" for file in files})
        return f"go test -count=1 -vet=off -v -run {shlex.quote(pattern)} {shlex.join(packages)}"

    def select(name: str) -> str:
        return command("/".join(f"^{_escaped(part)}$" for part in name.split("/")))

    # One panic ends a whole package's tests, so only those that the fix edits are run.
    now = functions(source.after)
    names = sorted({name for name, _ in now - functions(source.before) or now})
    yield Runner(folder, command(f"^({'|'.join(names)})$"), GO, select)


def _cargo(folder: str, files: list[str], source: Source) -> Iterator[Runner]:
    targets = {re.match(r"tests/([\w-]+)(?:\.rs$|/)|", file) for file in files}
    flags = set()
    for name in (target[1] if target else None for target in targets):
        mains = (f"tests/{name}.rs", f"tests/{name}/main.rs")
        if name is None:
            flags.add("--lib")
        elif any(source.after(posixpath.join(folder, main)) for main in mains):
            flags.add(f"--test {name}")
    cargo = " ".join(["cargo test -q --no-fail-fast", *sorted(flags), "-- --format pretty"])
    yield Runner(folder, cargo, CARGO, lambda name: f"{cargo} --exact {shlex.quote(name)}")


def _javascript(folder: str, files: list[str], source: Source) -> Iterator[Runner]:
    text = "\n".join(source.after(posixpath.join(folder, file)) for file in files)
    imported = set(re.findall(r"""(?:require\(|from )['"]([\w:-]+)['"]""", text))
    # In a workspace, the runner is often a dependency of the top alone.
    manifest = source.after(posixpath.join(folder, "package.json")) + source.after("package.json")
    paths = shlex.join(files)

    def ending(name: str) -> str:
        return shlex.quote(f"{_escaped(name.rpartition(' > ')[2])}$")

    if "tape" in imported:
        yield Runner(folder, f"tape {paths}", TAPE)
    if "node:test" in imported:
        yield Runner(folder, f"node --test --test-reporter=tap {paths}", TAP)
    if "ava" in imported:
        yield Runner(folder, f"ava --tap {paths}", TAP)
    if "vitest" in imported or '"vitest"' in manifest:
        vitest = f"vitest run --reporter=tap-flat {paths}"
        yield Runner(folder, vitest, TAP)
    if '"jest"' in manifest:
        jest = f"jest --verbose --coverage=false --runTestsByPath {paths}"
        yield Runner(folder, jest, JEST, lambda name: f"{jest} -t {ending(name)}")
    if '"mocha"' in manifest:
        script = re.search(r'"test": *"[^"]*\bmocha\b([^"&|;]*)', manifest)
        needs = re.findall(r" (?:--require|-r|--ui|-u)[ =][\w@./-]+", script[1] if script else "")
        mocha = f"mocha{''.join(needs)} --reporter tap --no-bail --exit {paths}"
        yield Runner(folder, mocha, TAP, lambda name: f"{mocha} --fgrep {shlex.quote(name)}")


def _escaped(name: str) -> str:
    """Go and JavaScript refuse some of the escapes that `re.escape` writes."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name)


_KINDS = (
    (
        r"(?:^|/)(?:test[^/]*|[^/]*_tests?)\.py$",
        ("pyproject.toml", "setup.py", "setup.cfg", "manage.py"),
        _python,
    ),
    (r"_test\.go$", ("go.mod",), _go),
    (r"\.rs$", ("Cargo.toml",), _cargo),
    (r"^(?!.*(?:fixtures|support|helpers)/).*\.[cm]?[jt]sx?$", ("package.json",), _javascript),
)
