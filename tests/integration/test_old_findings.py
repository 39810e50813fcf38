"""What earlier releases knew of a project's findings is in the ledger after an upgrade."""

import json
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from moot.forges.hosts import connect
from moot.forges.locating import known_hosts
from moot.forges.posting import PostedReview
from moot.testing import Driver
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.engine.runner import remove_old
from moot_orchestrator.findings.state import last_states
from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.sqlite import SqliteStore
from tests.integration.test_upgrades import holds
from tests.support import releases
from tests.support.github import MockGitHub

each_release = pytest.mark.parametrize("release", releases.RELEASES, ids=lambda path: path.name)


@pytest.fixture(params=["sqlite", "redis"])
def old(request, release, tmp_path):
    facts = releases.load(release / "findings.json.xz")
    repo = releases.restore_repository(facts, tmp_path / "repo")
    with ExitStack() as stack:
        if request.param == "redis":
            url = request.getfixturevalue("cluster").url
            releases.restore_redis(release, url, "findings-")
            store = RedisStore(url)
        else:
            releases.restore_state(release, tmp_path / "state", "findings-")
            store = SqliteStore(tmp_path / "state/moot.db")
        stack.enter_context(closing(store))
        driver = stack.enter_context(Driver({}, repo=repo.path, user="ann", store=store))

        def review(status="refuted", made=()):
            verdict = {"status": status, "reason": "It is so"}
            driver.replies, driver.asked = {"review": {"findings": made}, "verify": verdict}, []
            return driver.run("changeset", seats="a", no_cache=True)

        scenes = {name: SimpleNamespace(**scene) for name, scene in facts[request.param].items()}
        yield SimpleNamespace(repo=repo, store=store, driver=driver, review=review, scenes=scenes)


def verifiers(old):
    return sum(step.role == "verify" for step in old.driver.asked)


@each_release
def test_every_stored_report_keeps_its_fields_and_values(old):
    for scene in old.scenes.values():
        for then in scene.reviews:
            now = json.loads(old.driver._service.client.report(then["run"]).model_dump_json())
            assert [
                key for key, value in then["report"].items() if not holds(now[key], value)
            ] == []


@each_release
def test_a_blocker_outlasts_the_upgrade_a_prune_and_a_new_branch_name(old):
    remove_old(old.store, time.time() + 1)
    old.repo.git("switch", "--create", "renamed", "open")
    [finding] = old.review().findings
    assert (finding.id, finding.status, verifiers(old)) == (old.scenes["open"].id, "confirmed", 0)
    old.repo.write({"weights.py": "def mean_weights(weights):\n    return 0\n"})
    assert (old.review().verdict, verifiers(old)) == ("APPROVED", 2)


@each_release
def test_no_verifier_is_asked_about_a_blocker_whose_old_snapshot_shows_its_file_unchanged(old):
    old.repo.git("switch", "open")
    old.driver.replies = {}
    old.driver.run("changeset", seats="a", dry_run=True)  # It stores the snapshot.
    assert Vault(old.driver.state / "snapshots").holds(old.repo.git("rev-parse", "HEAD^{tree}"))
    old.review()
    old.repo.write({"other.py": "x = 1\n"})
    assert (old.review().verdict, verifiers(old)) == ("REVISE", 0)


@each_release
def test_a_dismissal_is_kept_and_can_be_undone(old):
    scene = old.scenes["dismissed"]
    old.repo.git("switch", "dismissed")
    made = [{"file": scene.file, "line": 2, "severity": "major", "claim": scene.claim}]
    report = old.review("confirmed", made)
    [finding] = report.findings
    assert (report.verdict, finding.id, finding.reason) == ("APPROVED", scene.id, scene.reason)
    assert old.driver.dismiss(report, finding, None).verdict == "REVISE"


@each_release
def test_what_was_mended_stays_so_and_what_was_unverified_gets_its_verifier(old):
    outcomes = []
    for name in ("mended", "minor", "unverified"):
        old.repo.git("switch", name)
        outcomes.append((old.review("confirmed").verdict, verifiers(old)))
    assert outcomes == [("APPROVED", 0), ("APPROVED", 0), ("REVISE", 1)]
    old.repo.git("switch", "--create", "undone", "mended~1")
    assert (old.review().verdict, verifiers(old)) == ("REVISE", 0)


@pytest.mark.parametrize("release", releases.RELEASES[1:], ids=lambda path: path.name)
def test_a_proof_is_kept_and_run_again(old):
    old.repo.git("switch", "proved")
    file = old.repo.path / old.scenes["proved"].file
    file.write_text(file.read_text() + "# The end.\n")
    [finding] = old.review().findings
    assert (finding.status, finding.proved, verifiers(old)) == ("confirmed", True, 0)


@each_release
@pytest.mark.parametrize("inline", [True, False])
def test_the_notes_on_a_pull_request_still_hold_its_blocker(release, tmp_path, inline):
    facts, note = (releases.load(release / name) for name in ("findings.json.xz", "note.json.xz"))
    repo = releases.restore_repository(facts, tmp_path / "repo")
    with MockGitHub() as github:
        github.add_pull(5, repo, facts["main"], note["head"])
        summary = note["summary" if inline else "summary_alone"]
        github.add_review(5, "github-actions[bot]", summary, note["comments"] * inline)
        with connect(known_hosts((), github.keys("actions-token"))[0], "acme/shop") as forge:
            [known] = last_states(PostedReview(forge, forge.request(5)).noted().entries).values()
    assert (known.finding.id, known.finding.status) == (note["id"], "confirmed")
