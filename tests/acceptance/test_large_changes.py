"""Shards, and paying only for what changed."""

from tests.flows.test_shards import spread
from tests.support.mock_model import MockModel, Reply

SMALL = ("--seats", "a", "--shard-tokens", "1250")
SEARCH = """
    def reply(step, prompt):
        if step["role"] == "verify":
            return dict(status="confirmed", reason="It is there.")
        return dict(findings=[claim("A planted defect", 1, file=name)
                              for name in step["files"] if "PLANTED" in open(name).read()])
"""


def paid(done):
    return [step for step in done.steps("review") if not step["cached"]]


def test_every_file_is_reviewed_and_an_amended_edit_pays_only_for_its_shard(moot):
    moot.script(SEARCH)
    files = spread(moot.repo)
    first = moot.json("review", *SMALL)
    assert len(first.steps("review")) > 5
    assert {row["state"] for row in first.report["coverage"]} == {"reviewed"}
    assert [finding["file"] for finding in first.report["findings"]] == ["part5/file4.py"]

    moot.repo.git("commit", "--amend", "--no-edit", "--date", "2020-01-01T00:00:00")
    assert all(step["cached"] for step in moot.json("review", *SMALL).report["steps"])

    moot.repo.write({"part1/file1.py": files["part1/file1.py"] + "more = 1\n"})
    edited = moot.json("review", *SMALL, env={"MOOT_USER": "another"})
    assert len(paid(edited)) == 3
    assert {"review/a/across", "review/a/moved"} < {step["key"] for step in paid(edited)}
    # The blocker's code is as it was, so no verifier could lift it, and none is paid.
    assert (edited.code, edited.steps("verify")) == (1, [])

    fresh = moot.json("review", *SMALL, "--no-cache")
    assert paid(fresh) == fresh.steps("review")


def test_a_dry_run_plans_shards_that_fit_a_known_models_window_even_without_a_key(local):
    spread(local.repo)
    small, large = (
        local.json("review", "--dry-run", "--model", f"openai:{model}").report
        for model in ("gpt-4", "gpt-4o")
    )
    assert len(small["outcome"]["shards"]) > len(large["outcome"]["shards"]) == 1


def test_a_ruling_is_reused_only_while_the_files_that_it_read_are_unchanged(local):
    def script(request):
        if "disprove the claim" not in request.prompt:
            return {"findings": [{"file": "app.py", "line": 6, "severity": "major", "claim": "0"}]}
        if not request.results:
            return Reply(calls=[("read", {"path": "caller.py"})])
        return {
            "status": "refuted" if "guard" in request.results[0] else "confirmed",
            "reason": ".",
        }

    def review(files):
        local.repo.write(files)
        done = local.json("review", "--seats", "openai:gpt-5.5", "--model", "openai:gpt-5.5")
        return all(step["cached"] for step in done.steps("verify")), done.report["verdict"]

    with MockModel(script) as mock:
        local.keys = mock.env("openai")
        assert review({"caller.py": "guard()\n"}) == (False, "APPROVED")
        assert review({"other.py": "x = 1\n"}) == (True, "APPROVED")
        assert review({"caller.py": "pass\n"}) == (False, "REVISE")


def test_a_review_in_which_every_step_is_reused_imports_no_sdk(local):
    review = "review", "--model", "openai:gpt-5.5", "--seats", "auditor"
    with MockModel() as mock:
        local.keys = mock.env("openai")
        local(*review)
        again = local(*review, fresh=True, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in again.err.splitlines()}
    assert (again.code, len(mock.requests)) == (0, 1)
    assert imported & {"moot_worker.turn", "pydantic_ai", "openai"} == {"moot_worker.turn"}
