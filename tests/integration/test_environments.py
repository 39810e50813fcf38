"""Script steps, and the environment that they run in."""

import http.server
import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from moot.server.api import NewRun
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.records import Environment
from moot_worker.environments import site
from tests.support import docker_engine as engines
from tests.support.needs import require
from tests.support.repos import fingerprint
from tests.support.scripts import PYTHON, Project, editable_venv

docker_engine = engines.docker_engine

BASE = {"src/shop/__init__.py": "VALUE = 'base'\n"}
CHANGE = {"src/shop/__init__.py": "VALUE = 'change'\n"}
PATCH = (
    "--- a/src/shop/__init__.py\n+++ b/src/shop/__init__.py\n@@ -1,7 +1,4 @@\n"
    "-VALUE = 'change'\n+VALUE = 'patched'"
)
IMPORTS = "python -c 'import shop, dependency; print(shop.VALUE)'"
FETCH = """import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, timeout=10).read().decode())
    except OSError as error:
        sys.exit(f"no: {error}")
"""


@pytest.fixture(autouse=True)
def programs():
    require(shutil.which("bwrap") and Path(PYTHON).exists(), "needs bubblewrap and python3")


@pytest.fixture(params=["as bwrap allows", "copied"])
def either_way(request, monkeypatch):
    """Before 0.11, bubblewrap has no overlays."""
    if request.param == "copied":
        monkeypatch.setattr(site, "takes_layers", lambda backend, folder: False)


@pytest.fixture
def serve():
    """Starts a server on loopback. It has its `address`, and the paths that were `asked`."""
    servers = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"package")

        def log_message(self, *_):
            pass

    def start():
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.asked, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def three(script):
    return script, {"script": script, "base": True}, {"script": script, "patch": PATCH}


def table(hosts=(), cache_mb=100, **environment):
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in environment.items())
    sandbox = f"setup_hosts = {json.dumps(hosts)}\ncache_mb = {cache_mb}\n"
    return f"[environment]\n{keys}[sandbox]\n{sandbox}"


def cache():
    return Settings.load().state() / "environments"


def test_a_borrowed_editable_install_runs_the_tree_under_test(tmp_path):
    project = Project(tmp_path, BASE, CHANGE)
    editable_venv(project.repo.path)
    assert project.outputs(*three(IMPORTS), max_cost=0) == ["change", "base", "patched"]
    assert project.report.usage.cost_usd == 0
    assert project.outputs(IMPORTS) == ["change"]


def test_a_script_gets_nothing_else_of_the_checkout_and_changes_nothing(
    tmp_path, serve, either_way
):
    server = serve()
    project = Project(tmp_path, BASE | {"fetch.py": FETCH}, CHANGE)
    checkout = project.repo.path
    editable_venv(checkout)
    project.repo.write({".env": "canary", "node_modules/left/index.js": "lent"})
    before = fingerprint(checkout)
    script = f"""
        cat .env {checkout}/.env; ls {Settings.load().state()}/snapshots; git remote -v
        cat node_modules/left/index.js src/shop/__init__.py
        touch .venv/x node_modules/x; echo spoilt >src/shop/__init__.py
        python fetch.py http://{server.address}/
    """
    for _ in range(2):
        (output,) = project.outputs(script)
        assert "canary" not in output
        assert output.count("No such file") == 3
        assert "lentVALUE = 'change'" in output
    assert (fingerprint(checkout), server.asked) == (before, [])


@pytest.mark.parametrize("elsewhere", [False, True])
def test_packages_and_programs_are_lent_and_never_settings(tmp_path, elsewhere, either_way):
    project = Project(tmp_path, BASE, CHANGE)
    editable_venv(project.repo.path)
    venv = ["bin/activate", "bin/activate.fish", "bin/postactivate", "bin/keys.sh", "pip.conf"]
    venv += [
        ".env",
        "uv.toml",
        "etc/conda/activate.d/a.sh",
        "conda-meta/state",
        "src/a/.git/config",
    ]
    venv += ["Scripts/activate", "local/bin/activate", "pip/pip.conf"]
    node = [".npmrc", "a/.npmrc", ".cache/build.js", ".package-lock.json"]
    names = [*(f".venv/{name}" for name in venv), *(f"node_modules/{name}" for name in node)]
    project.repo.write(dict.fromkeys(names, "canary") | {"node_modules/.pnpm/a/index.js": "lent"})
    (project.repo.path / ".venv/bin/postactivate").chmod(0o755)
    if elsewhere:
        (project.repo.path / ".venv").rename(tmp_path / "venv")
        (project.repo.path / ".venv").symlink_to(tmp_path / "venv")
    search = f"grep -rl canary .venv/ node_modules {tmp_path}/venv 2>/dev/null"
    search += "; cat node_modules/.pnpm/a/*"
    assert project.outputs(search, f". .venv/bin/activate && {IMPORTS}") == ["lent", "change"]


def test_a_folder_that_git_does_not_ignore_is_not_borrowed(tmp_path):
    project = Project(tmp_path, BASE | {".gitignore": ""}, CHANGE)
    project.repo.write({"node_modules/left/index.js": "mine"})
    assert project.run({"script": "test -e node_modules", "base": True})[0]["code"] == 1


def test_an_installed_copy_of_the_project_is_a_doubt(tmp_path):
    project = Project(tmp_path, BASE, CHANGE)
    shutil.copytree(project.repo.path / "src/shop", editable_venv(project.repo.path) / "shop")
    assert all("holds a copy of shop" in run["doubt"] for run in project.run(*three(IMPORTS)))
    assert sum("pip install -e" in note for note in project.report.notes) == 1


def test_a_broken_virtual_environment_is_a_doubt(tmp_path):
    project = Project(tmp_path, BASE, CHANGE)
    editable_venv(project.repo.path)
    (project.repo.path / ".venv/bin/python").unlink()
    assert "does not work" in project.run("true")[0]["doubt"]


def test_one_set_up_serves_many_steps_and_runs_until_its_key_changes(tmp_path, serve):
    server = serve()
    setup = f"mkdir node_modules; python3 fetch.py http://{server.address}/p >node_modules/p"
    setup += "; cp src/*/*.py saw"
    files = BASE | {"fetch.py": FETCH, "package.json": "{}"}
    project = Project(tmp_path, files, CHANGE, table([server.address], setup=setup))
    script = "cat node_modules/p saw; echo spoilt >saw; (echo spoilt >node_modules/p) 2>/dev/null"
    assert project.outputs(*[script] * 8) == ["package\nVALUE = 'base'"] * 8
    project.repo.commit("More")
    assert project.outputs(script, no_net=True) == ["package\nVALUE = 'base'"]
    assert server.asked == ["/p"]
    project.repo.commit("Depend", {"package.json": '{"dependencies": {"p": "1"}}'})
    assert project.outputs(script) == ["package\nVALUE = 'change'"]
    assert server.asked == ["/p", "/p"]


def test_a_set_up_reaches_only_listed_hosts_and_a_refusal_gives_the_line(tmp_path, serve):
    listed, other = serve(), serve()
    setup = f"""
        cat .env {tmp_path}/repo/.env; ls {cache().parent}/snapshots
        env -u http_proxy -u HTTP_PROXY python3 fetch.py http://{listed.address}/direct
        python3 fetch.py https://{other.address}/
        python3 fetch.py http://{listed.address}/ http://{other.address}/
    """
    # The repository's own list counts for nothing.
    own = f'[sandbox]\nsetup_hosts = ["{other.address}"]'
    files = BASE | {"fetch.py": FETCH, "moot.toml": own}
    project = Project(tmp_path, files, {".env": "canary"}, table([listed.address], setup=setup))
    assert all("The set-up failed" in run["doubt"] for run in project.run(*["true"] * 4))
    (note,) = (note for note in project.report.notes if "set-up" in note)
    assert f'setup_hosts = ["{listed.address}", "{other.address}"]' in note
    assert "canary" not in note
    assert note.count("No such file") == 3
    assert (listed.asked, other.asked) == (["/"], [])

    assert "--no-net" in project.run("true", no_net=True)[0]["doubt"]
    assert listed.asked == ["/"]
    project.configure(table([listed.address, other.address], setup=setup))
    assert project.run("true")[0]["doubt"] == ""


def test_each_tree_is_built_once_and_offline(tmp_path, serve, either_way):
    server = serve()
    build = f"python3 fetch.py http://{server.address}/; cp src/shop/__init__.py o; date +%N >>o"
    files = BASE | {"fetch.py": FETCH}
    project = Project(tmp_path, files, CHANGE, table([server.address], build=build))
    first = project.outputs("cat o; rm o", *three("cat o; rm o"))
    assert [text.split("'")[1] for text in first] == ["change", "change", "base", "patched"]
    assert first[0] == first[1] == project.outputs("cat o")[0]
    assert server.asked == []


@pytest.mark.parametrize(
    ("environment", "doubt"),
    [
        ({"build": "grep base src/shop/__init__.py"}, "The build failed"),
        ({"build": "echo \"VALUE = 'base'\" >src/shop/__init__.py"}, "rewrote files"),
        ({"setup": "touch main.o"}, "Add `build`"),
    ],
)
def test_a_tree_that_was_not_built_as_it_stands_is_a_doubt(tmp_path, environment, doubt):
    project = Project(tmp_path, BASE, CHANGE | {"main.c": ""}, table(**environment))
    change, base = project.run("true", {"script": "true", "base": True})
    assert (doubt in change["doubt"], base["doubt"]) == (True, "")
    assert sum(doubt in note for note in project.report.notes) == 1


def test_the_cache_is_bounded_by_bytes(tmp_path):
    config = table(cache_mb=1, build="head -c 400000 /dev/urandom >out")
    project = Project(tmp_path, BASE, CHANGE, config)
    assert project.outputs(*three("wc -c <out")) == ["400000"] * 3
    assert 1 <= len(list(cache().glob("*/content/tree/out"))) <= 2


def test_links_work_inside_the_tree_and_lead_no_write_out_of_it(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    project = Project(tmp_path, BASE | {"sub/a": ""}, {"sub/a": None}, table(setup="touch sub/b"))
    (project.repo.path / "sub").rmdir()
    (project.repo.path / "sub").symlink_to(outside)
    (project.repo.path / "near").symlink_to("src/shop")
    assert project.outputs("cat near/__init__.py; test -L sub") == ["VALUE = 'base'"]
    assert list(outside.iterdir()) == []


def test_a_script_is_bounded_in_time_and_output(tmp_path):
    project = Project(tmp_path, BASE, CHANGE, table(timeout=1))
    hung, loud = project.run("sleep 60", "yes")
    assert (hung["ended"], loud["ended"]) == ("timed_out", "flooded")
    assert len(loud["output"]) < 8100


@pytest.mark.parametrize(
    ("step", "options", "reason"),
    [
        ({"patch": PATCH.replace("change", "other")}, {}, "does not apply"),
        ({"patch": PATCH.replace("patched", "change")}, {}, "changes nothing"),
        ({}, {"sandbox": "none"}, "only in a sandbox"),
        ({}, {"preset": "untrusted"}, "may not execute"),
    ],
)
def test_a_script_that_may_not_run_fails_with_the_reason(tmp_path, step, options, reason):
    project = Project(tmp_path, BASE, CHANGE)
    assert project.run({"script": f"touch {tmp_path}/ran", **step}, **options) == [None]
    assert reason in project.report.steps[0].detail
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "config", [table(["https://example.com/simple"]), table(["*"]), table(key=["../x"])]
)
def test_bad_settings_are_refused_with_an_example(tmp_path, config):
    with pytest.raises(ConfigError, match="such as"):
        Project(tmp_path, BASE, CHANGE, config).run("true")


@pytest.mark.docker
def test_under_docker(tmp_path, docker_engine, serve):
    os.environ["DOCKER_HOST"] = docker_engine.host
    image, server = f'image = "{docker_engine.image}"\n', serve()
    project = Project(tmp_path, BASE | {"fetch.py": FETCH}, CHANGE, table() + image)
    editable_venv(project.repo.path)
    before = fingerprint(project.repo.path)
    assert project.outputs(*three(IMPORTS), sandbox="docker") == ["change", "base", "patched"]
    assert fingerprint(project.repo.path) == before

    setup = f"mkdir node_modules && python3 fetch.py http://{server.address}/ >node_modules/p"
    build = "cat node_modules/p src/shop/__init__.py >out"
    project.configure(table([server.address], setup=setup, build=build) + image)
    outputs = project.outputs(*three("cat out; touch node_modules/x 2>&-"), sandbox="docker")
    assert outputs == [f"package\nVALUE = '{name}'" for name in ("change", "base", "patched")]
    assert server.asked == ["/"]


def test_a_server_drops_the_checkout_that_a_client_names():
    sent = {"flow": "changeset", "input": "{}", "environment": {"checkout": "/srv", "test": "t"}}
    assert NewRun.model_validate(sent).environment == Environment(test="t")
