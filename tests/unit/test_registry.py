"""What a flow's name can load, and what the built-in debates are made of."""

import ast
import sys
from pathlib import Path

import pytest

import moot
from moot_orchestrator import flows
from moot_orchestrator.engine import registry
from moot_orchestrator.errors import ConfigError


@pytest.mark.parametrize("name", ["{folder}/named.py:named", "named:named", "named", "named.py"])
def test_a_runs_name_loads_no_file_and_no_module(tmp_path, monkeypatch, name):
    (tmp_path / "named.py").write_text("raise AssertionError('It was loaded.')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="installed"):
        registry.load(name.format(folder=tmp_path))
    assert "named" not in sys.modules


@pytest.mark.parametrize("module", ["decide", "panel", "panel_room", "stage"])
def test_the_debates_take_from_the_engine_only_what_is_public(module):
    source = Path(flows.__file__).with_name(f"{module}.py").read_text()
    taken = {
        alias.name
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith("moot")
        and not node.module.startswith("moot_orchestrator.flows")
        for alias in node.names
    }
    # `prompt` reads Moot's bundled texts; a user's flow has its own.
    assert taken - {"prompt"} <= set(moot.__all__)
