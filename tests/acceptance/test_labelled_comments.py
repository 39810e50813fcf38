"""`moot eval run` on made-up samples in the form of AACR-Bench."""

import json
import re

import pytest

from moot.reports.formats.scorecard import render
from moot.reports.scorecard import Scorecard
from moot.service.evaluation.core import load_cases
from moot_orchestrator.errors import InputError
from tests.support.evaluations import BROKEN, GUARDED, counts, seat_panels
from tests.support.github import MockGitHub

CORRECT = ["bug0.py divides by zero", "The sum overflows, perhaps"]
WRONG = ["It leaks memory, perhaps"]
"""The scripted verifier refutes whatever says "perhaps"."""


def sample(notes, url="https://example.invalid/a/b/pull/1", base="a" * 40, head="b" * 40, **more):
    place = {"path": "bug0.py", "side": "right", "from_line": 2, "to_line": 2}
    comments = [{"note": note, "category": "Code Defect", **place, **more} for note in notes]
    return {"githubPrUrl": url, "source_commit": base, "target_commit": head, "comments": comments}


def checkout(folder, correct, wrong):
    (dataset := folder / "bench" / "dataset").mkdir(parents=True, exist_ok=True)
    (dataset / "positive_samples.json").write_text(json.dumps(correct))
    (dataset / "negative_samples.json").write_text(json.dumps(wrong))
    return dataset.parent


def test_the_verifiers_are_scored_alone_without_seeing_a_label(local):
    seat_panels(local)
    with MockGitHub() as github:
        project = github.project(local.folder / "shop", {"README.md": "A shop\n"})
        number = project.open({"bug0.py": BROKEN})
        repo, url = project.repo, f"{project.url}/pull/{number}"
        head = repo.git("rev-parse", f"refs/pull/{number}/head")
        repo.git("branch", "labelled", head)
        repo.git("switch", "--quiet", "main")
        base = repo.commit("Move on", {"README.md": "A LATER shop\n"})
        repo.git("switch", "--quiet", "--create", "rewritten")
        github.add_pull(number, repo, base, repo.commit("LATER work", {"bug0.py": GUARDED}))
        gone = sample(["It is slow, perhaps"], f"{project.url}/pull/99", base, head)
        correct, wrong = (sample(notes, url, base, head) for notes in (CORRECT, WRONG))
        bench = checkout(local.folder, [correct, gone], [wrong])
        local.keys = github.keys("actions-token")
        command = "eval", "run", bench, "--preset"

        plan = local.json(*command, "all", "--preset", "none", "--dry-run").report["panels"]
        assert [(row["name"], row["calls"]) for row in plan[2:]] == [
            ("the verifiers of all, alone", 3)
        ]
        local.flag("fail-verify")
        failed = local.json(*command, "none").report["panels"][0]["verifiers_alone"]
        assert (failed["incomplete"], counts(failed["wrong_refuted"])) == (2, (0, 0))
        local.flag("fail-verify", False)
        done = local.json(*command, "all")

    [loud] = done.report["panels"]
    alone = loud["verifiers_alone"]
    assert (counts(alone["wrong_refuted"]), counts(alone["correct_lost"])) == ((1, 1), (1, 2))
    assert (done.code, alone["incomplete"], alone["not_fetched"]) == (3, 1, 1)
    assert (counts(loud["caught"]), loud["incomplete"]) == ((1, 2), 1)
    for form in ("text", "markdown", "html"):
        page = render(Scorecard.model_validate(done.report), form)
        assert "(9% to 91%)" in page.partition("The verifiers alone")[2]
    run = alone["cases"][0]["run"]
    assert run == failed["cases"][0]["run"], "it is resumed, by any panel with those verifiers"

    folder = local.state / "runs" / run
    request = json.loads((folder / "input.json").read_text())
    assert [claim["claim"] for claim in request["claims"]] == sorted([*CORRECT, *WRONG])
    assert [file["path"] for file in request["change"]["files"]] == ["bug0.py"]
    seen = "".join(file.read_text() for file in folder.rglob("*") if file.is_file())
    assert not re.search('LATER|"correct"|Code Defect|_samples', seen)
    prompts = [file.read_text() for file in folder.rglob("prompt.md")]
    assert len(prompts) >= 3 + 2, "it takes a second verifier to refute each of two"
    assert all("disprove the claim" in prompt for prompt in prompts)
    assert {sum(note in prompt for note in (*CORRECT, *WRONG)) for prompt in prompts} == {1}


def test_samples_are_joined_by_pull_request_and_a_removed_line_is_not_renumbered(tmp_path):
    bench = checkout(tmp_path, [sample(["Keep it"], side="left")], [sample(["It hangs"])])
    for path in (bench, bench / "dataset", bench / "dataset" / "negative_samples.json"):
        [case] = load_cases(path, tmp_path)
        assert (case.id, [one.correct for one in case.comments]) == ("a/b#1", [True, False])
    [defect] = case.defects
    assert (defect.line, "line 2 as it was before" in defect.description) == (0, True)


@pytest.mark.parametrize(
    ("correct", "wrong", "words"),
    [
        ([], [], "holds no samples"),
        ([sample(["A"])], [sample(["B"], head="c" * 40)], "two pairs of commits"),
        ([sample(["A"], head="main")], [], "entry 1, 'target_commit'"),
        ([sample([" "])], [], "'note'"),
        ({}, [], "no file of samples"),
    ],
)
def test_bad_samples_are_refused_with_their_place(tmp_path, correct, wrong, words):
    with pytest.raises(InputError, match=words):
        load_cases(checkout(tmp_path, correct, wrong), tmp_path)
