"""Finding a run: one contract, on both stores and through a server."""

import time
from contextlib import closing

import pytest
from pydantic import SecretStr

from moot.clients.connect import connect
from moot.server.pages import summarise
from moot.testing import Driver
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import InputError
from moot_orchestrator.records import Run, Usage
from moot_orchestrator.store import redis
from tests.integration.test_store import asked
from tests.support import releases
from tests.support.cli import BASE, CHANGE, Moot
from tests.support.repos import Repo
from tests.support.server import Server

RUNS = {
    "aa01": {"repository": "Acme/Shop", "branch": "deps", "title": "Größe prüfen"},
    "aa02": {"repository": "acme/shop-api", "branch": "Deps", "title": "100% of_it\0\n"},
    "bb03": {"repository": "acme/shop", "branch": "pull/12", "pull_request": 12},
    "bb04": {"repository": "Команда/Сайт", "branch": "İzmir/ΟΔΟΣ", "pull_request": 1},
    "cc05": {"title": '\tbranch="deps"', "branch": '"\trepository="acme/shop', "user": "bob"},
    "ee06": {"repository": "acme/shop", "branch": "deps", "evaluation": "e1"},
}


@pytest.fixture(params=["sqlite", "redis"])
def settings(request, tmp_path):
    url = request.getfixturevalue("cluster").url if request.param == "redis" else None
    return Settings(state_dir=tmp_path, redis_url=url, url=None, user="ann")


@pytest.fixture
def client(settings):
    with closing(connect(settings)) as client:
        yield client


def add(store, id, *costs, **fields):
    given = {"flow": "plan", "user": "ann", "state": "cancelled", "version": "0"} | fields
    run = Run(id=id, created=time.time(), **given)
    store.create(run, "{}")
    steps = [asked(str(number)) for number in range(len(costs))]
    store.update(run, steps)
    for (step, _), cost in zip(steps, costs, strict=True):
        store.record(id, step.but(state="done", usage=Usage.measured(10, 1, cost)))


def found(client, **filters):
    return " ".join(run.id for run in client.runs(**filters))


def check_filters(client):
    for filters, ids in [
        ({}, "cc05 bb04 bb03 aa02 aa01"),
        ({"repository": " ACME/shop"}, "bb03 aa01"),
        ({"repository": "acme"}, ""),
        ({"repository": "команда/САЙТ"}, "bb04"),
        ({"branch": "DEPS"}, "aa02 aa01"),
        ({"branch": "izmir/οδος"}, "bb04"),
        ({"branch": "deps", "repository": "acme/shop"}, "aa01"),
        ({"pull_request": 1}, "bb04"),
        ({"pull_request": 0}, ""),
        ({"search": "PRU\u0308FEN grösse"}, "aa01"),
        ({"search": "AA0"}, "aa02 aa01"),
        ({"search": "shop #12"}, "bb03"),
        ({"search": "%"}, "aa02"),
        ({"search": "_"}, "aa02"),
        ({"search": "a.*"}, ""),
        ({"search": "bob"}, ""),
        ({"user": "Bob"}, ""),
        ({"status": "Cancelled", "user": "bob"}, "cc05"),
        ({"status": "paused"}, ""),
        ({"evaluation": "e1"}, "ee06"),
        ({"evaluation": "*", "branch": "deps"}, "ee06 aa02 aa01"),
    ]:
        assert found(client, **filters) == ids, filters
    with pytest.raises(InputError, match="at most 200"):
        client.runs(search="a " * 101)


def test_runs_are_filtered_and_searched_in_any_letter_case(client):
    for id, fields in RUNS.items():
        add(client._store, id, **fields)
    check_filters(client)
    assert found(client, search="\udcff") == ""
    assert client.run("last").id == "bb04"


def test_a_server_filters_alike_and_gives_each_runs_cost(tmp_path):
    with closing(Moot(tmp_path)) as moot, Server(moot) as server:
        for id, fields in RUNS.items():
            add(server.store, id, 0.5 if id == "aa01" else None, **fields)
        token = SecretStr(server.tokens["ann"])
        with closing(connect(Settings(state_dir=moot.state, url=server.url, token=token))) as ann:
            check_filters(ann)
            assert ann.run("last").id == "bb04"
        page = server.api("GET", "/runs", params={"branch": "DEPS", "search": "Shop"}).json()
        assert [run["usage"]["cost_usd"] for run in page["runs"]] == [None, 0.5]


def test_only_matching_runs_are_read_however_far_back_they_lie(client, monkeypatch):
    monkeypatch.setattr(redis, "SCAN", 7)
    monkeypatch.setattr(redis, "PAGE", 2)
    for number in range(40):
        add(client._store, f"r{number}", branch="rare" if number in (0, 1, 2, 30) else "usual")
    read, parse = [], Run.model_validate_json
    monkeypatch.setattr(Run, "model_validate_json", lambda text: read.append(text) or parse(text))
    assert found(client, branch="rare") == "r30 r2 r1 r0"
    assert found(client, search="nothing") == found(client, status="paused") == ""
    assert len(read) == 4
    assert found(client, branch="rare", before=client._store.position("r2")) == "r1 r0"


def test_the_index_follows_updates_and_deletions(client):
    add(client._store, "a")
    client._store.update(client.run("a").but(state="crashed"))
    assert (found(client, status="cancelled"), found(client, status="crashed")) == ("", "a")
    client._store.delete("a")
    assert found(client) == ""
    add(client._store, "a", title="again")
    assert found(client, search="again") == "a"


def test_a_listed_run_costs_what_its_report_says_and_spend_adds_up_by_repository(client):
    add(client._store, "a", 0.25, 0.5, repository="acme/shop")
    add(client._store, "b", 0.25, None, repository="acme/site")
    add(client._store, "c", 1.0, repository="Acme/Shop", evaluation="e1")
    add(client._store, "d")
    listed = client.runs(evaluation="*")
    assert [run.usage.cost_usd for run in listed] == [0.0, 1.0, None, 0.75]
    assert [run.usage for run in listed] == [client.report(run.id).usage for run in listed]
    spent = summarise(client).repositories
    assert {name: (usage.cost_usd, usage.priced_usd) for name, usage in spent.items()} == {
        "": (0.0, 0.0),
        "Acme/Shop": (1.75, 1.75),
        "acme/site": (None, 0.25),
    }


def test_the_runs_of_format_1_are_indexed(settings):
    if settings.redis_url:
        facts = releases.restore_redis(releases.RELEASES[0], settings.redis_url)
    else:
        facts = releases.restore_state(releases.RELEASES[0], settings.state_dir)
    with closing(connect(settings)) as client:
        runs = client.runs()
        assert len(runs) == len(facts["reports"])
        assert any(run.branch for run in runs)
        for run in runs:
            filters = {"branch": run.branch.upper(), "search": f"{run.title} {run.id}".upper()}
            assert found(client, user=run.user, **filters) == run.id


def test_a_repository_is_named_by_its_remote_and_never_by_a_credential_or_a_path(tmp_path):
    repo = Repo(tmp_path / "checkout")
    repository, folder = Repository(repo.path), repo.path.name
    assert repository.name == folder
    repo.commit("First")
    repo.git("worktree", "add", tmp_path / "linked")
    assert Repository(tmp_path / "linked").name == folder
    for url, name in {
        "git@github.com:Acme/Shop.git": "Acme/Shop",
        "https://ann:secret@example.com:8443/acme/team/shop.git/": "acme/team/shop",
        "https://example.com/acme/shop?token=secret": "acme/shop",
        "ssh://git@example.com:22/acme/my%20shop": "acme/my shop",
        "example.com:/srv/git/shop.git": "shop",
        "https://ann:123/secret@example.com/acme/shop": folder,
        "https://ann:123/se?cret@example.com/acme/shop": folder,
        "ext::ssh -i secret host shop": folder,
        "/home/ann/shop": folder,
        "../shop": folder,
        "file://localhost/home/ann/shop": folder,
    }.items():
        repository.settings["remote.origin.url"] = url
        assert repository.name == name, url


@pytest.mark.parametrize("subject", [(), ("Add a cache",)])
def test_a_run_on_a_change_or_a_text_names_its_repository_and_branch(tmp_path, subject):
    repo = Repo(tmp_path)
    repo.commit("Start", BASE)
    repo.git("switch", "--quiet", "--create", "größe")
    repo.git("remote", "add", "origin", "https://ann:secret@example.invalid/acme/shop.git")
    repo.write(CHANGE)
    with Driver({"review": {"findings": []}}, repo=repo.path) as driver:
        report = driver.run("plan" if subject else "changeset", *subject)
    assert (report.repository, report.branch, report.pull_request) == ("acme/shop", "größe", None)
