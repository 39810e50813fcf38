"""What agents and proofs get of a project's environment, on both runners."""

import json
import os
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.support.mock_model import MockModel, Reply
from tests.support.scripts import editable_venv

SETUP = """
[environment]
setup = "mkdir node_modules && echo installed >node_modules/p && echo made >config.h"
build = "cp app.py built.py"
test = "sh check"
timeout = 45
"""
SHELL = """
import subprocess
def sh(command):
    return subprocess.run(command, shell=True, text=True, stdout=-1, stderr=-2).stdout
"""
FINDING = {"file": "app.py", "line": 6, "severity": "major", "claim": "Divides by zero"}


def test_a_verifier_gets_a_copy_and_the_base_and_its_proof_reaches_no_store(moot):
    moot.configure(SETUP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = urlsplit(moot.cluster.url if moot.cluster else "")
        address = (url.hostname, url.port) if url.port else url.path or listener.getsockname()
        family = "AF_UNIX" if isinstance(address, str) else "AF_INET"
        proof = (
            f'python3 -c "import socket; socket.socket(socket.{family}).connect({address!r})" '
            "2>/dev/null && exit 0\ncat node_modules/p; ! grep -q mean built.py"
        )
        moot.script(f"""{SHELL}
def reply(step, prompt):
    if step["role"] == "review":
        return dict(findings=[claim(sh("cat node_modules/p config.h; touch x"))])
    seen = sh(f"grep -c mean built.py {{step['base']}}/app.py; echo >app.py && echo wrote")
    return dict(status="confirmed", reason=seen + step["test"], proof={proof!r})
""")
        done = moot.json("review", "--seats", "a")
    (finding,) = done.report["findings"]
    assert finding["claim"].split()[:2] == ["installed", "made"]
    assert "Read-only" in finding["claim"]
    assert " ".join(finding["reason"].split()).endswith("/app.py:0 wrote sh check")
    assert (finding["proved"], finding["patch"]) == (True, None)
    assert finding["proof"]["change"]["output"].strip() == "installed"


def test_a_failed_set_up_is_said_once_and_the_review_goes_on(moot):
    moot.configure('[environment]\nsetup = "echo no compiler; exit 7"')
    moot.script("def reply(step, prompt): return dict(findings=[])", seats=["a", "b"])
    done = moot.json("review", "--seats", "a,b")
    (note,) = (note for note in done.report["notes"] if "set-up" in note)
    assert ("exit 7" in note, "no compiler" in note, done.code) == (True, True, 0)


def test_a_proof_that_a_failed_set_up_kept_from_running_is_run_after_the_mend(local):
    local.configure('[environment]\nsetup = "exit 7"')
    local.script(f"""
def reply(step, prompt):
    return dict(findings=[{FINDING}], status="confirmed", reason="So", proof="! grep mean app.py")
""")

    def review():
        report = local.json("review", "--seats", "a").report
        return report["findings"][0]["proved"], [s["role"] for s in report["steps"]].count("verify")

    assert [review(), review()] == [(False, 1), (False, 0)]
    shown = local("show", "last").out
    assert ("could not be tried" in shown, "exited 125" in shown) == (True, False)
    local.config.write_text(local.config.read_text().replace("exit 7", "true"))
    assert [review(), review()] == [(True, 0), (True, 0)]


def test_a_virtual_environment_that_git_does_not_ignore_is_not_reviewed(local):
    local.repo.write({".venv/pyvenv.cfg": "home = /usr/bin\n", ".venv/lib/a.py": "a = 1\n"})
    local.repo.write({"venv/mine.py": "b = 1\n"})
    local.script("def reply(step, prompt): return dict(findings=[])")
    report = local.json("review", "--seats", "a").report
    assert [row["path"] for row in report["coverage"] if "venv" in row["path"]] == ["venv/mine.py"]
    assert any(note.startswith(".venv/ is a virtual environment") for note in report["notes"])


def test_only_a_local_run_borrows_and_an_agent_in_the_checkout_keeps_its_own_files(moot):
    moot.repo.write({".git/info/exclude": ".venv\n"})
    editable_venv(moot.repo.path)
    moot.script(f"""{SHELL}
def reply(step, prompt):
    return dict(findings=[claim("In " + sh("ls .venv"))], status="refuted", reason="So")
""")

    def borrows():
        return "pyvenv.cfg" in moot.json("review", "--seats", "a").report["findings"][0]["claim"]

    assert borrows() == (moot.cluster is None)
    mounts = f'mounts = ["{moot.repo.path}/app.py", '
    moot.config.write_text(moot.config.read_text().replace("mounts = [", mounts))
    assert not borrows()


def test_the_built_in_agent_is_told_what_is_there_and_waits_only_if_it_runs(local):
    local.configure(SETUP)
    heard = {}

    def script(request):
        if "unverifiable" not in json.dumps(request.body):
            heard["seat's tools"] = json.dumps(request.body["tools"])
            heard.setdefault("set up", (local.state / "environments").exists())
            return {"findings": [FINDING]}
        if not request.results:
            runs = [
                {"command": "cat node_modules/p app.py; echo spoilt | tee app.py >$TMPDIR/kept"},
                {"command": "cat $TMPDIR/kept built.py", "on_base": True},
                {"command": "cat app.py"},
                {"command": "cat $TMPDIR/kept app.py", "reset": True},
            ]
            return Reply(calls=[*(("run", run) for run in runs), ("read", {"path": "app.py"})])
        heard.update(tools=json.dumps(request.body["tools"]), results=request.results)
        return {"status": "refuted", "reason": "It cannot happen"}

    with MockModel(script) as mock:
        local.keys = mock.env()
        done = local.json("review", "--model", "openai:gpt-5.5")
    ran, base, edited, reset, read = heard["results"]
    assert (done.code, heard["set up"]) == (0, False)
    assert all(words in heard["tools"] for words in ("45 seconds", "sh check", "on_base"))
    assert heard["tools"] == heard["seat's tools"]
    assert all(words in ran for words in ("in node_modules", "installed\ndef total", "[exit 0]"))
    assert ("spoilt\ndef total" in base, "def mean" in base) == (True, False)
    assert edited.startswith("spoilt")
    assert all(words in reset for words in ("spoilt\ndef total", "def mean"))
    assert "def mean" in read


def test_a_built_in_seat_can_run_tests_that_write_into_the_tree(local):
    local.configure(SETUP)
    heard = []

    def script(request):
        if not request.results:
            return Reply(calls=[("run", {"command": "mkdir .test-cache && cat built.py"})])
        heard.extend(request.results)
        return {"findings": []}

    with MockModel(script) as mock:
        local.keys = mock.env()
        assert local.json("review", "--model", "openai:gpt-5.5").code == 0
    assert heard
    assert all("def mean" in result and "[exit 0]" in result for result in heard)


@pytest.mark.parametrize("sandbox", ["bwrap", "landlock"])
def test_an_authors_patch_holds_nothing_of_the_environment(local, sandbox):
    local.configure(f'{SETUP}[sandbox]\nbackend = "{sandbox}"\n')
    (local.folder / "flow.py").write_text("""
import moot
from pydantic import BaseModel
class Done(BaseModel):
    seen: str
def edit(request: moot.Request):
    test = "cat node_modules/p && grep -q mended built.py"
    asked = moot.ask(request.seats[0], "Mend it", Done, key="edit", writable=True, test=test)
    seen, step = asked.result().seen, asked.step
    return dict(seen=seen, patch=step.patch, passed=[step.before.passed, step.after.passed])
""")
    local.script(f"""{SHELL}
def reply(step, prompt):
    return dict(seen=sh("cat node_modules/p config.h; echo '# mended' >>app.py"))
""")
    outcome = local.json("run", local.folder / "flow.py", "Text", "--seats", "a").report["outcome"]
    assert (outcome["seen"].split(), outcome["passed"]) == (["installed", "made"], [False, True])
    assert outcome["patch"].count("diff --git") == 1


@pytest.mark.parametrize("sandbox", ["bwrap", "landlock"])
@pytest.mark.parametrize("installed", ["borrowed", "set up"])
def test_a_command_in_the_base_runs_the_bases_code(local, sandbox, installed):
    install = """
python3 -m venv --without-pip .venv
echo "$PWD/src" >"$(echo .venv/lib/python*/site-packages)/project.pth"
printf '#!%s\\nimport project\\n' "$PWD/.venv/bin/python" >.venv/bin/tool
chmod +x .venv/bin/tool
mkdir -p node_modules/runner && ln -s ../src node_modules/own
echo lent >node_modules/runner/run
"""
    files = {".gitignore": ".venv\nnode_modules\n", "install": install}
    local.repo.commit("Add a project", files | {"src/project.py": "print('old')\n"})
    local.repo.write({"src/project.py": "print('new')\n"})
    if installed == "borrowed":
        subprocess.run(["sh", "install"], cwd=local.repo.path, env={"PATH": os.defpath}, check=True)
    setup = 'setup = "sh install"' if installed == "set up" else ""
    build = """build = 'tool >built; echo "cat $PWD/built" >show'"""
    local.configure(f'[environment]\n{setup}\n{build}\n[sandbox]\nbackend = "{sandbox}"\n')
    local.script(f"""{SHELL}
def reply(step, prompt):
    each = "python -c 'import project'; tool; sh show; python node_modules/own/project.py; "
    seen = sh(f"PATH=$MOOT_PATH; {{each}} cd {{step['base']}}; {{each}} cat node_*/runner/run")
    return dict(findings=[claim(seen)], status="refuted", reason="So")
""")
    (finding,) = local.json("review", "--seats", "a").report["findings"]
    assert finding["claim"].split()[:9] == ["new"] * 4 + ["old"] * 4 + ["lent"]


def test_a_base_that_does_not_build_is_only_read_and_the_review_goes_on(local):
    local.configure('[environment]\nbuild = "grep -q mean app.py"')
    local.script("""
def reply(step, prompt):
    said = f"{step['base']} {step['environment']}"
    return dict(findings=[claim(said)], status="refuted", reason="So")
""")
    report = local.json("review", "--seats", "a").report
    said = report["findings"][0]["claim"]
    assert (said.split()[0], "Run nothing there" in said) == ("None", True)
    assert not any("build failed" in note for note in report["notes"])
