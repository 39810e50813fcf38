"""A result vouches only for what its agent saw."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.flows.test_reuse import BROKEN, CONFIRMED, DEFECT, GOOD, branch, rebase
from tests.support.mock_model import MockModel, Reply

SHARDS = ("--shard-tokens", "700")
# Only the reviewer of app.py looks at the helper, and it sees the fault only if it is asked.
AGENT = """
    import glob
    def reply(step, prompt):
        if step["role"] == "verify":
            return dict(status="confirmed", reason="It is there.")
        if step["key"].endswith("/moved"):
            broken = "BROKEN" in prompt.partition("<<<DATA MOVED")[2]
        else:
            files = [name for name in glob.glob("**", recursive=True) if os.path.isfile(name)]
            broken = any(b"BROKEN" in open(name, "rb").read() for name in files)
        found = broken and "app.py" in step["files"]
        return dict(findings=[claim("Its helper is broken")] if found else [])
"""


def review(moot, *flags, seats="a"):
    """The verdict, and the review steps that were not reused; a shard's is called `shard`."""
    done = moot.json("review", "--seats", seats, *flags)
    ends = [step["key"].split("/")[-1] for step in done.steps("review") if not step["cached"]]
    named = [end if end in ("across", "moved", "again") else "shard" for end in ends]
    return done.report["verdict"], sorted(named)


def model(*calls):
    """A model that makes these calls, and objects if one of them shows a fault."""

    def script(request):
        if "disprove the claim" in request.prompt:
            return CONFIRMED
        if not request.results:
            return Reply(calls=calls)
        return {"findings": [DEFECT] if "BROKEN" in "".join(request.results) else []}

    return MockModel(script)


def built_in(moot, mock):
    moot.keys = mock.env("openai")
    moot.configure('[agents.gpt]\nmodel = "openai:gpt-5.5"\n[seats.a]\nagent = "gpt"')


def test_an_approval_does_not_outlive_the_helper_that_it_read(moot):
    branch(moot.repo)
    with model(("read", {"path": "helper.py"}), ("search", {"pattern": "helper"})) as mock:
        built_in(moot, mock)
        assert review(moot) == ("APPROVED", ["shard"])
        rebase(moot.repo, {"other.py": "x = 1\n"})
        assert review(moot) == ("APPROVED", [])
        rebase(moot.repo, {"helper.py": BROKEN})
        assert review(moot) == ("REVISE", ["shard"])


def test_a_search_is_repeated_in_files_that_are_not_utf8(local):
    branch(local.repo)
    with model(("search", {"pattern": "BROK"})) as mock:
        built_in(local, mock)
        assert review(local) == ("APPROVED", ["shard"])
        rebase(local.repo, {"wide.py": "x = 1\n".encode("utf-16")})
        assert review(local) == ("APPROVED", [])
        rebase(local.repo, {"wide.py": BROKEN.encode("utf-16")})
        assert review(local) == ("REVISE", ["shard"])


@pytest.mark.parametrize(
    "call",
    [
        ("read", {"path": "lib/new.py"}),
        ("search", {"pattern": "BROK"}),
        ("list", {"path": "lib"}),
    ],
)
def test_what_was_not_found_is_part_of_what_was_seen(local, call):
    branch(local.repo)
    with model(("read", {"path": "helper.py"}), call) as mock:
        built_in(local, mock)
        assert review(local) == ("APPROVED", ["shard"])
        rebase(local.repo, {"other.py": "x = 1\n"})
        assert review(local) == ("APPROVED", [])
        rebase(local.repo, {"lib/new.py": BROKEN, "lib/BROKEN": ""})
        assert review(local) == ("REVISE", ["shard"])


def test_reads_are_checked_when_the_hunks_have_shifted_too(local):
    def review_on(base, files):
        local.repo.commit("Move the base", {"app.py": base} | files)
        local.repo.write({"app.py": base + "helper()\n"})
        return review(local)

    tail = "a\nb\nc\nd\ne\n"
    with model(("read", {"path": "helper.py"})) as mock:
        built_in(local, mock)
        assert review_on(tail, {"helper.py": GOOD}) == ("APPROVED", ["shard"])
        assert review_on("above\n" + tail, {}) == ("APPROVED", [])
        assert review_on("above\n" * 2 + tail, {"helper.py": BROKEN}) == ("REVISE", ["shard"])


def test_shards_and_the_pass_across_them_are_reused_by_their_reads(local):
    branch(local.repo, large=True)
    with model(("search", {"pattern": "return", "path": "helper.py"})) as mock:
        built_in(local, mock)
        _, everything = review(local, *SHARDS)
        rebase(local.repo, {"other.py": "x = 1\n"})
        assert review(local, *SHARDS) == ("APPROVED", [])
        rebase(local.repo, {"helper.py": BROKEN})
        assert review(local, *SHARDS) == ("REVISE", everything)


def test_a_seat_that_ran_a_command_may_have_seen_anything(local):
    branch(local.repo, large=True)
    with model(("run", {"command": "cat helper.py"})) as mock:
        built_in(local, mock)
        review(local, *SHARDS)
        rebase(local.repo, {"helper.py": BROKEN})
        assert review(local, *SHARDS) == ("REVISE", ["across", "moved"])


def test_a_plans_review_is_reused_while_its_searches_give_the_same(local):
    plan = local.folder / "plan.md"
    plan.write_text("Call the helper.\n")
    with model(("search", {"pattern": "helper"})) as mock:
        built_in(local, mock)
        assert review(local, plan) == ("APPROVED", ["shard"])
        local.repo.write({"other.py": "x = 1\n"})
        assert review(local, plan) == ("APPROVED", [])
        local.repo.write({"helper.py": GOOD})
        assert review(local, plan) == ("APPROVED", ["shard"])


def test_with_unknown_reads_a_large_change_gets_one_look_at_what_moved(moot):
    moot.script(AGENT)
    branch(moot.repo, large=True)
    assert review(moot, *SHARDS)[0] == "APPROVED"
    if moot.cluster:  # These never had the first snapshot.
        moot.cluster.stop_workers()
        for _ in range(2):
            moot.cluster.start_worker(moot.config, args=["--concurrency", "2"])
    rebase(moot.repo, {"other.py": "x = 1\n"})
    assert review(moot, *SHARDS) == ("APPROVED", ["across", "moved"])
    assert review(moot, *SHARDS) == ("APPROVED", [])
    rebase(moot.repo, {"helper.py": BROKEN})
    assert review(moot, *SHARDS) == ("REVISE", ["across", "moved"])
    assert review(moot, *SHARDS) == ("REVISE", [])


def test_the_shards_are_asked_again_if_the_snapshot_that_they_saw_is_gone(local):
    local.script(AGENT)
    branch(local.repo, large=True)
    _, everything = review(local, *SHARDS)
    shutil.rmtree(local.state / "snapshots")
    rebase(local.repo, {"helper.py": BROKEN})
    assert review(local, *SHARDS) == ("REVISE", everything)


def test_results_stored_without_their_reads_vouch_only_for_their_own_snapshot(local):
    branch(local.repo)
    with model(("read", {"path": "helper.py"})) as mock:
        built_in(local, mock)
        review(local)
        with closing(sqlite3.connect(local.state / "moot.db")) as db, db:
            rows = db.execute("SELECT rowid, value FROM items WHERE name = 'results'").fetchall()
            for row, value in rows:
                fields = ("reply", "detail", "source", "tree", "hunks", "told")
                old = {name: json.loads(value)[name] for name in fields} | {"reads": None}
                db.execute("UPDATE items SET value = ? WHERE rowid = ?", (json.dumps(old), row))
        assert review(local) == ("APPROVED", [])
        rebase(local.repo, {"helper.py": BROKEN})
        assert review(local) == ("REVISE", ["shard"])
