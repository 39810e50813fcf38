"""Each real test runner, on a project whose one function is right, wrong or missing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from moot.service.evaluation.runners import Source, runners
from moot_orchestrator.records import ScriptRun
from tests.support.needs import require

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
RUSTUP = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
PYTHON = "lib.py", "def {name}():\n    return {value}\n"
NODE = "lib.js", "exports.{name} = () => {value};\n"
PROJECTS = {
    "pytest": (
        *PYTHON,
        {
            "test_lib.py": "import lib, pytest\n\ndef test_other():\n    assert 0\n\n"
            "@pytest.mark.parametrize('n', [2], ids=['a - b'])\n"
            "def test_size(n):\n    assert lib.size() == n\n"
        },
    ),
    "node": (
        *NODE,
        {
            "test/lib.js": "const test = require('node:test'), assert = require('assert');\n"
            "test('other', () => assert.fail());\n"
            "test('size (of it)', () => assert.equal(require('../lib').size(), 2));\n"
        },
    ),
    "go": (
        "lib.go",
        "package lib\n\nfunc {name}() int {{ return {value} }}\n",
        {
            "go.mod": "module lib\n",
            "lib_test.go": 'package lib\n\nimport "testing"\n\nfunc TestAll(t *testing.T) {\n'
            '\tt.Run("other", func(t *testing.T) { t.Fail() })\n'
            '\tt.Run("size (of it)", func(t *testing.T) { if size() != 2 { t.Fail() } })\n}\n',
        },
    ),
    "cargo": (
        "src/lib.rs",
        "pub fn {name}() -> u8 {{ {value} }}\n",
        {
            "Cargo.toml": '[package]\nname = "sized"\nversion = "0.1.0"\nedition = "2021"\n',
            "tests/all.rs": "#[test]\nfn other() { panic!() }\n"
            "#[test]\nfn size() { assert_eq!(sized::size(), 2) }\n",
        },
    ),
}
# A compiler with an empty cache is too slow for every run of the suite.
CHOSEN = list(PROJECTS) if os.environ.get("MOOT_TEST_COMPILERS") else ["pytest", "node"]


def check(folder, path, code, files):
    (scratch := folder / "scratch").mkdir()

    def run(script, name="size", value=2):
        for file, text in {**files, path: code.format(name=name, value=value)}.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text)
        env = {"PATH": PATH, "HOME": str(folder), "TMPDIR": str(scratch), "RUSTUP_HOME": RUSTUP}
        env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(
            ["sh", "-c", script], cwd=folder, env=env, capture_output=True, text=True, check=False
        )
        return ScriptRun(code=done.returncode, output=done.stdout + done.stderr)

    source = Source(lambda name: files.get(name, ""), lambda name: "")
    runner, *_ = runners(list(files), source, {})
    failing = runner.failing(run(runner.survey(), value=3))
    assert len(failing) == 2
    names = [name for name in failing if "size" in name]
    outcomes = [
        runner.results(names, run(runner.script(names), **state))[0].outcome
        for state in ({}, {"value": 3}, {"name": "absent"})
    ]
    assert outcomes == ["passed", "failed", "unclear"]


@pytest.mark.parametrize("kind", CHOSEN)
def test_one_test_decides_and_a_missing_function_is_no_failure(tmp_path, kind):
    require(shutil.which(kind, path=PATH), f"{kind} is not installed")
    check(tmp_path, *PROJECTS[kind])
