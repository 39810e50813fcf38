import os
from pathlib import Path

import pytest

from moot_sandbox.programs import SYSTEM_PATH, install_mounts, search_path


@pytest.fixture
def home():
    return Path.home().resolve()


def make(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("program", ["sh", "/usr/bin/env", "no-such-program", "/no/such/program"])
def test_a_system_program_or_a_missing_one_needs_nothing(program):
    assert install_mounts(program) == []
    assert search_path(program) == SYSTEM_PATH


@pytest.mark.parametrize("folder", [".", "bin", ".local/bin", ".cargo/bin"])
def test_a_lone_program_brings_none_of_its_neighbours(home, folder):
    make(home / ".local/lib/node_modules/other/index.js")
    make(home / "lib/python3.12/os.py")
    program = make(home / folder / "tool", "#!/bin/sh\n")
    assert install_mounts(program) == [program]


@pytest.mark.parametrize("mark", ["conda-meta/history", "lib/node_modules/npm/package.json"])
def test_a_program_in_a_prefix_brings_the_prefix(home, mark):
    make(home / "prefix" / mark)
    assert install_mounts(make(home / "prefix/bin/tool")) == [home / "prefix"]


def test_a_script_of_a_virtual_environment_brings_that_and_its_base(home):
    make(home / "base/bin/python3")
    make(home / "base/lib/python3.12/os.py")
    make(home / "venv/pyvenv.cfg", f"home = {home}/base/bin\n")
    make(home / "venv/bin/python")
    make(home / "venv/bin/tool", f"#!{home}/venv/bin/python\n")
    link = make(home / ".local/bin/other").with_name("tool")
    link.symlink_to(home / "venv/bin/tool")
    assert install_mounts(link) == [link, home / "base", home / "venv"]


def test_an_interpreter_named_through_env_is_found_on_the_path(home, monkeypatch):
    node = make(home / "runtime/node")
    program = make(home / "app/node_modules/@scope/tool/cli.js", "#!/usr/bin/env -S node --flag\n")
    monkeypatch.setenv("PATH", f"{node.parent}:{os.environ['PATH']}")
    assert install_mounts(program) == [home / "app/node_modules", node]
    assert search_path(program) == f"{program.parent}:{node.parent}:{SYSTEM_PATH}"


def test_loops_of_links_and_of_interpreters_end(home):
    (home / "loop").symlink_to("loop")
    assert install_mounts(home / "loop") == []
    assert install_mounts(make(home / "self", f"#!{home}/self\n")) == [home / "self"]
