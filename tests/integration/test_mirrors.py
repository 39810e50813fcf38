"""Environments under Landlock, which shows each tree at a path of its own."""

import json
import py_compile
import sys
from pathlib import Path

import pytest

from moot_orchestrator.findings.places import Places
from moot_worker.environments import mirrors, trees
from moot_worker.environments.dependencies import Dependencies
from tests.integration.test_environments import BASE, CHANGE, IMPORTS, table, three
from tests.support.needs import require
from tests.support.repos import fingerprint
from tests.support.sandboxes import script
from tests.support.scripts import PYTHON, Project, editable_venv

EACH = ["change", "base", "patched"]
SHOW = '"""Says which."""\nfrom __future__ import annotations\nimport shop; print(shop.VALUE)\n'


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """Its path has a space, and is too long for a script's first line."""
    require(sys.platform == "linux" and Path(PYTHON).exists(), "needs Linux and python3")
    monkeypatch.setenv("MOOT_STATE_DIR", str(tmp_path / "Application Support" / ("long" * 50)))


def outputs(project, *wanted):
    return project.outputs(*wanted, sandbox="landlock")


def doubt(project, command="true"):
    return project.run(command, sandbox="landlock")[0]["doubt"]


def workspace(tmp_path):
    """As npm leaves it, with a package of the project's and one of another's."""
    project = Project(tmp_path, BASE | {"package.json": "{}"}, CHANGE)
    project.repo.write({"node_modules/other/package.json": "{}"})
    modules = project.repo.path / "node_modules"
    (modules / "@acme").mkdir()
    (modules / "@acme/shop").symlink_to("../../src/shop")
    return project, modules


def test_an_editable_install_and_its_scripts_run_the_tree_under_test(tmp_path):
    project = Project(tmp_path, BASE, CHANGE)
    packages, alias = editable_venv(project.repo.path), tmp_path / "alias"
    alias.symlink_to(project.repo.path)
    (packages / "project.pth").write_text("import finder\n")
    (packages / "finder.py").write_text(f"import sys; sys.path.append('{alias}/src')\n")
    never_checked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(packages / "finder.py", invalidation_mode=never_checked)
    script(alias / ".venv/bin/short", f"#!{alias}/.venv/bin/python -E\n{SHOW}")
    start = f"#!/bin/sh\n'''exec' {alias}/.venv/bin/python \"$0\" \"$@\"\n' '''\n"
    script(alias / ".venv/bin/long", f"{start}import shop; print(shop.VALUE)\n")
    every = f"{IMPORTS}; short; long; python .venv/bin/short"
    assert [text.split() for text in outputs(project, *three(every))] == [[n] * 4 for n in EACH]


def test_a_workspace_link_leads_into_the_tree_under_test(tmp_path):
    project, modules = workspace(tmp_path)
    script(modules / ".bin/shim", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")"/../../src/*/*\n')
    (modules / ".bin/link").symlink_to("../@acme/shop/__init__.py")
    seen = outputs(project, *three("cat node_modules/@acme/shop/* node_modules/.bin/link; shim"))
    assert [text.split("'")[1::2] for text in seen] == [[name] * 3 for name in EACH]


def test_the_users_files_stay_as_they_are_and_their_settings_hidden(tmp_path):
    project, _ = workspace(tmp_path)
    checkout = project.repo.path
    editable_venv(checkout)
    names = [".env", ".venv/pip.conf", "node_modules/.npmrc", "node_modules/other/.npmrc"]
    project.repo.write(dict.fromkeys(names, "canary"))
    script(checkout / ".venv/bin/postactivate", f"#!/bin/sh\ncd {checkout}; KEY=canary")
    before = fingerprint(checkout)
    spoil = f"""exec 2>/dev/null
        grep -Rl canary . {checkout}/.venv {checkout}/node_modules {checkout}/.env
        . .venv/bin/activate && {IMPORTS}
        for file in $(find -L .venv/lib node_modules -type f); do echo spoilt >>$file; done
        rm -rf .venv/* node_modules/*/*
    """
    assert outputs(project, spoil) + outputs(project, spoil) == ["change"] * 2
    assert fingerprint(checkout) == before


def test_what_a_set_up_and_a_build_made_follows_each_tree(tmp_path):
    setup = """python3 -m venv --without-pip .venv
        echo "$PWD/src" >"$(echo .venv/lib/*/site-packages)/shop.pth"
        echo "cat '$PWD'/src/shop/*.py" >configured; ln -s "$PWD/src/shop" linked
        printf '\\0%s' "$PWD" >binary"""
    build = """echo "cat '$PWD'/src/shop/*.py" >built; printf '\\0%s' "$PWD" >program"""
    project = Project(tmp_path, BASE, CHANGE, table(setup=setup, build=build))
    command = """cat "$(tr -d '\\0' <program)"/src/shop/*.py
        cat "$(tr -d '\\0' <binary)"/src/shop/*.py 2>/dev/null
        sed -i s/VALUE/EDITED/ src/shop/*.py; sh configured; sh built; cat linked/*.py
        python -c 'import shop; print("EDITED =", repr(shop.EDITED))'"""
    assert [text.split("\n") for text in outputs(project, *three(command))] == [
        [f"VALUE = '{name}'", *[f"EDITED = '{name}'"] * 4] for name in EACH
    ]


def test_an_install_that_imports_from_an_ignored_build_is_a_doubt(tmp_path):
    project = Project(tmp_path, BASE | {".gitignore": ".venv\nbuild\n"}, CHANGE)
    (editable_venv(project.repo.path) / "strict.pth").write_text(f"{project.repo.path}/build\n")
    assert doubt(project) == ""
    project.repo.write({"build/shop.py": "", ".venv/bin/new": ""})
    assert ".venv imports from build" in doubt(project)


def test_a_package_that_depends_on_a_linked_one_is_a_doubt(tmp_path):
    project, modules = workspace(tmp_path)
    manifest = json.dumps({"peerDependencies": {"@acme/shop": "*"}})
    project.repo.write({"node_modules/other/package.json": manifest})
    assert "other in node_modules depends on" in doubt(project)
    (modules / "other/node_modules/@acme/shop").mkdir(parents=True)
    (modules / ".modules.yaml").touch()
    assert doubt(project) == ""


def test_a_tree_with_its_own_folder_in_place_of_a_mirror_is_a_doubt(tmp_path):
    project = Project(tmp_path, BASE | {".gitignore": ""}, {"node_modules/p": ""})
    project.configure(table(setup="mkdir node_modules"))
    assert "a node_modules of its own" in doubt(project)


def test_a_run_that_missed_the_tree_or_needed_tmp_is_a_doubt(tmp_path):
    project, modules = workspace(tmp_path)
    node = f"Cannot find module '@acme/shop'\nRequire stack:\n- {modules}/other/index.js"
    refused, missing, tmp, own = project.run(
        f"cat {project.repo.path}/src/shop/__init__.py; true",
        f'echo "{node}"; false',
        "echo 2>/dev/null >/tmp/moot-test; true",
        'echo "Permission denied: $PWD/a $TMPDIR/b"; false',
        sandbox="landlock",
    )
    assert all("looked for the project's files" in run["doubt"] for run in (refused, missing))
    assert "only $TMPDIR" in tmp["doubt"]
    assert own["doubt"] == ""
    assert own["output"].startswith("Permission denied: /work/a ")


def test_no_file_of_the_users_lies_above_a_proofs_tree(tmp_path):
    script(tmp_path / "Application Support/pyproject.toml", "")
    look = 'until [ "$PWD" = / ]; do cd ..; [ ! -e pyproject.toml ] || exit 1; done'
    assert Project(tmp_path, BASE, CHANGE).run(look, sandbox="landlock")[0]["code"] == 0


def test_no_link_in_the_tree_leads_a_write_out_of_it(tmp_path):
    old, root, outside = (tmp_path / name for name in ("old", "root", "outside"))
    for folder in (old / "a/node_modules", old / "node_modules", root, outside):
        folder.mkdir(parents=True)
    for name in ("a", "node_modules", "made"):
        (root / name).symlink_to(outside)
    script(outside / "file", str(old))
    shared = {name: old / name for name in ("a/node_modules", "node_modules")}
    before = fingerprint(outside)
    surveyed = mirrors.survey(old, shared, ())
    assert trees.lay(Dependencies(at=old, shared=shared, mirrors=surveyed), root) == []
    trees.relocate(["made/file"], old, root)
    assert fingerprint(outside) == before


def test_an_absolute_path_that_an_agent_cites_is_found():
    places = Places({"tree/a.py": ""}.get)
    assert places.path("/state/checkouts/copy-1/tree/tree/a.py") == "tree/a.py"
