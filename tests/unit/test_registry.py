"""What a flow's name can load, and what the built-in debates are made of."""

import ast
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import moot
from moot_orchestrator import flows
from moot_orchestrator.engine import registry
from moot_orchestrator.errors import ConfigError

FLOWS = Path(flows.__file__).parent


@pytest.mark.parametrize("name", ["{folder}/named.py:named", "named:named", "named", "named.py"])
def test_a_runs_name_loads_no_file_and_no_module(tmp_path, monkeypatch, name):
    (tmp_path / "named.py").write_text("raise AssertionError('It was loaded.')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="installed"):
        registry.load(name.format(folder=tmp_path))
    assert "named" not in sys.modules


def imported(path):
    """Each name that a module takes from another, with that other's name."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


def test_no_flow_takes_more_from_the_engine_than_is_public():
    closed = tuple(f"moot_orchestrator.{part}" for part in ("engine", "store", "config.settings"))
    taken = {
        name
        for path in FLOWS.rglob("*.py")
        for module, name in imported(path)
        if f"{module}.{name}".startswith(closed) and ".engine.replies" not in module
        # Only the review of a change keeps a ledger.
        if "ledger_access" not in f"{module}.{name}"
    }
    assert {"ask", "pause"} <= taken <= set(moot.__all__)


@pytest.mark.parametrize("name", ["decide/flow", "panel/flow", "panel/state", "common/roles"])
def test_the_debates_take_nothing_else_that_is_private(name):
    taken = {
        taken
        for module, taken in imported(FLOWS / f"{name}.py")
        if module.startswith("moot") and not module.startswith(flows.__name__)
    }
    # `Prompts` reads Moot's bundled texts; a user's flow has its own.
    assert taken - {"Prompts"} <= set(moot.__all__)


def test_an_installed_flow_that_raises_on_import_is_reported(tmp_path, monkeypatch):
    (tmp_path / "unsound.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    point = EntryPoint("unsound", "unsound:flow", registry.GROUP)
    monkeypatch.setattr(registry, "_installed", lambda: {"unsound": point})
    with pytest.raises(ConfigError, match="does not load: ZeroDivisionError"):
        registry.load("unsound")
