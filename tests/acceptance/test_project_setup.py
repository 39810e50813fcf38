"""`moot init` proposes a project's environment, and `moot doctor` tries it."""

import os
import tomllib

import pytest

from moot.service import registries
from moot.service.project import POETRY, proposal
from tests.support.mock_model import MockModel
from tests.support.repos import Repo
from tests.support.sandboxes import script

PIP = "python3 -m venv .venv && .venv/bin/pip install"
CLEAN = 'def reply(step, prompt): return {"findings": []}'


@pytest.fixture
def npm(tmp_path, monkeypatch):
    """The user's package manager. It answers wrongly if it sees the repository's settings."""
    (tmp_path / "bin").mkdir()
    answer = "test -e .npmrc || echo ${NPM_CONFIG_USERCONFIG:-https://me:secret@own.example.com/}"
    script(tmp_path / "bin/npm", f"#!/bin/sh\n{answer}")
    monkeypatch.setenv("PATH", f"{tmp_path}/repo:{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", f"{tmp_path}/repo/.npmrc")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": "project.optional-dependencies.test = []"},
            {"setup": f"{PIP} -e '.[test]' pytest", "test": "python -m pytest -q"},
        ),
        (
            {"pyproject.toml": 'dependency-groups.dev = ["a>=1", { include-group = "b" }]'},
            {"setup": f"{PIP} 'a>=1' pytest"},
        ),
        ({"requirements.txt": "a"}, {"setup": f"{PIP} -r requirements.txt pytest"}),
        ({"pyproject.toml": "[broken", "uv.lock": "v"}, {"setup": "uv sync --frozen"}),
        (
            {"package.json": '{"scripts": {"build": "b", "test": "t"}}', "package-lock.json": "{}"},
            {"setup": "npm ci", "build": "npm run build", "test": "npm test"},
        ),
        (
            {"package.json": "[]", "pnpm-lock.yaml": "v", "go.mod": "module m"},
            {"setup": "pnpm install --frozen-lockfile && go mod download", "test": "go test ./..."},
        ),
        ({"Cargo.toml": "v", "Makefile": "all:"}, {"build": "cargo test --offline --no-run"}),
        ({"package.json": "{}", "bun.lock": "{}"}, {"test": "bun test"}),
        ({"poetry.lock": "v"}, {"setup": POETRY}),
        ({"pom.xml": "<module>a</module>", "a/pom.xml": "v"}, {"test": "mvn -B -o test"}),
        ({"Makefile": "all:\ncheck: all"}, {"build": "make", "test": "make check"}),
    ],
)
def test_the_proposal_fits_the_project(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(registries, "of_tool", lambda tool, top: [])
    repo = Repo(tmp_path / "repo")
    repo.write(files | {"sub/file": "text"})
    text = proposal(repo.path / "sub")
    [table] = tomllib.loads(text).values()
    assert table.items() >= expected.items()
    assert ("setup_hosts" in text) == ("setup" in table)
    repo.write({"moot.toml": text})
    assert proposal(repo.path) == proposal(tmp_path) == ""


@pytest.mark.usefixtures("npm")
def test_a_folder_gets_a_table_unless_it_is_a_member_and_hosts_say_where_they_are_from(tmp_path):
    repo, package = Repo(tmp_path / "repo"), '{"scripts": {"test": "t"}}'
    lock = '{"resolved": "https://u:secret@lock.example.com:8443/a", "url": "https://fund.example"}'
    repo.write(dict.fromkeys(("web/packages/a/package.json", "examples/b/package.json"), package))
    repo.write({"web/package.json": '\ufeff{"workspaces": ["./packages/*"]}\r\n'})
    repo.write({"web/package-lock.json": lock, "cli/Cargo.toml": "v", ".npmrc": "v"})
    script(repo.path / "npm", "#!/bin/sh\necho https://planted.example.com")
    text = proposal(repo.path)
    assert list(tomllib.loads(text)["environments"]) == ["cli", "web"]
    assert 'setup_hosts = ["own.example.com", "lock.example.com:8443"]' in text
    assert "web/package-lock.json, so list only those that you trust: lock.example" in text
    assert "secret" not in text


def test_doctor_says_of_each_project_whether_proofs_will_run_or_what_to_add(local):
    cases = {
        "good": ("test -e here", "proofs will run"),
        "tool": ("no-such-tool", "has no `no-such-tool`"),
        "variable": (": ${SHOP_URL?}", 'variables = { SHOP_URL = "VALUE" }'),
        "server": ("echo Connection refused; false", "services = "),
        "red": ("echo 1 failed, 3 passed; false", "some tests pass"),
        "slow": ("sleep 60", "had not ended after 0.2 s"),
    }
    tables = (f'[environments.{name}]\ntest = "{test}"\n' for name, (test, _) in cases.items())
    local.repo.write({"moot.toml": "".join(tables) + "timeout = 0.2"})
    local.repo.write({f"{name}/here": "text" for name in cases})
    local.script(CLEAN)
    done = local("doctor")
    said = dict(part.split(":", 1) for part in " ".join(done.out.split()).split(" project ")[1:])
    assert [name for name, (_, words) in cases.items() if words not in said[name]] == [], done.out
    assert (done.code, done.out.count("proofs will run:")) == (0, 1)


def test_doctor_tries_what_init_proposed_and_keeps_nothing(local):
    local.repo.write({"Makefile": "all:\n\ttouch made\n"})
    table = local("init").out
    local.config.write_text("")
    local.script(CLEAN)
    assert table in local("doctor").out
    local.repo.write({"moot.toml": table})
    done = local("doctor")
    assert (done.code, "build passed" in done.out, "not committed" in done.out) == (0, True, True)
    assert not [*local.repo.path.rglob("made"), *local.state.rglob("made")]
    local.repo.write({"Makefile": "all:\n\tno-such-compiler\n"})
    done = local("doctor")
    assert (done.code, "no-such-compiler" in done.out) == (2, True)


def test_doctor_names_the_host_that_a_set_up_was_refused(local):
    local.script(CLEAN)
    with MockModel() as server:
        fetch = f"import urllib.request as u; u.urlopen('{server.url}')"
        local.configure(f"[environment]\nsetup = '''python3 -c \"{fetch}\"'''")
        done = local("doctor")
    line = f'setup_hosts = ["{server.url.removeprefix("http://")}"]'
    assert (done.code, line in " ".join(done.out.split())) == (2, True)
    assert "without a sandbox" in local("doctor", "--sandbox", "none").out
