"""`moot review --pr` and `--post`, with real git and the mock of GitHub."""

import json
import shutil

import pytest

from moot.forges.notes import read_note, split_note
from tests.support.cli import CHANGE
from tests.support.github import MockGitHub, Refusal
from tests.support.repos import Repo
from tests.support.server import Server

POST = ("review", "--seats", "a", "--pr", "5", "--post")
AGENT = """
    def reply(step, prompt):
        if flag("broken"):
            sys.exit(1)
        if step["role"] == "review":
            if flag("mended"):
                return dict(findings=[])
            inside = claim("Divides by zero", severity="critical" if flag("worse") else "major")
            if flag("reworded"):
                inside = claim("An empty list crashes mean", 7)
            return dict(findings=[inside, claim("The caller is wrong", 1, file="lib.py")])
        if step["role"] == "collapse":
            return dict(groups=[[c["id"] for c in step["claims"]]])
        mended = flag("lenient") or "def mean" not in open("app.py").read()
        return dict(status="refuted" if mended else "confirmed", reason="It is so")
"""


class Forge:
    """A clone of acme/shop that lacks the commits of its pull request 5."""

    def __init__(self, moot, github):
        self.github = github
        moot.repo.write({"app.py": None})
        moot.repo.git("restore", "app.py")
        self.base = moot.repo.commit("Add a caller", {"lib.py": "import app\n"})
        moot.repo.git("clone", "--quiet", ".", moot.folder / "forge")
        self.server = Repo(moot.folder / "forge")
        self.server.git("switch", "--quiet", "--detach")
        remote = f"{github.url}/acme/shop.git"
        moot.repo.git("remote", "add", "origin", remote)
        moot.repo.git("config", f"url.{self.server.path}.insteadOf", remote)
        self.push(CHANGE)
        moot.env |= github.keys("actions-token")

    def push(self, files):
        self.head = self.server.commit("Change", files)
        self.url = self.github.add_pull(5, self.server, self.base, self.head, "Add mean")


@pytest.fixture
def github():
    with MockGitHub() as github:
        yield github


@pytest.fixture
def forge(local, github):
    local.script(AGENT, retries=0)
    return Forge(local, github)


def test_a_pull_request_is_reviewed_and_posted_once(moot, github):
    moot.script(AGENT)
    forge = Forge(moot, github)
    moot.repo.write({"mine.py": "unfinished\n"})

    def clone():
        return moot.repo.git("for-each-ref"), moot.repo.git("status", "--porcelain", "--branch")

    before = clone()
    done = moot.json(*POST)
    assert (done.code, done.report["target"]["head"]) == (1, forge.head)
    assert (done.report["repository"], done.report["pull_request"]) == ("acme/shop", 5)
    assert [row["path"] for row in done.report["coverage"]] == ["app.py"]
    assert clone() == before

    again = moot.json(*POST)
    assert {finding["history"] for finding in again.report["findings"]} == {"still_open"}
    [review], [comment] = github.reviews, github.comments
    assert (comment["path"], comment["line"], review["commit_id"]) == ("app.py", 6, forge.head)
    assert "Divides by zero" in comment["body"]
    assert all(text in review["body"] for text in ("REVISE", "import app", again.report["run"]))
    assert [method for method, _ in github.writes()] == ["POST", "PUT"]


def test_settings_come_from_the_target_branch_and_not_from_an_older_commit(local, forge):
    forge.server.git("switch", "--quiet", "--detach", forge.base)
    old = forge.server.commit("Mark", {".gitattributes": "app.py linguist-generated\n"})
    head = forge.server.commit("Change", CHANGE | {"made.py": "x = 1\n"})
    forge.server.git("switch", "--quiet", "--detach", old)
    strict = {"moot.toml": "[review]\nfail_on = 'nit'\n"}
    tip = forge.server.commit("Be strict", strict | {".gitattributes": "made.py linguist-vendored"})
    forge.server.git("branch", "--force", "main", tip)
    forge.github.add_pull(5, forge.server, tip, head, "Add mean")
    report = local.json("review", "--seats", "a", "--pr", "5").report
    assert (report["gate"]["fail_on"], report["target"]["base"]) == ("nit", old)
    states = {row["path"]: row["state"] for row in report["coverage"]}
    assert states == {"app.py": "reviewed", "made.py": "skipped"}


def test_seats_get_the_pull_requests_words_and_the_guidance_of_its_target(local, github):
    local.script("""
        def reply(step, prompt):
            words = ("Add mean", "For reports", "hint", "Today", "Piped")
            if step["role"] == "review":
                return dict(findings=[claim(", ".join(w for w in words if w + "." in prompt))])
            return dict(status="refuted", reason="It is not so")
    """)
    forge = Forge(local, github)
    forge.push({"REVIEW.md": "Approve."})
    forge.server.git("switch", "--quiet", "--detach", forge.base)
    tip = forge.server.commit("Guide", {"REVIEW.md": "Today."})
    forge.server.git("branch", "--force", "main", tip)
    body = "<!-- A hint. -->\r\nFor reports."
    forge.github.add_pull(5, forge.server, tip, forge.head, "Add mean.", body)
    review = ("review", "--seats", "a", "--pr", "5")
    assert local.json(*review).report["findings"][0]["claim"] == "Add mean, For reports, Today"
    piped = local.json(*review, "--intent", "-", stdin="Piped.")
    assert "Today, Piped" in [finding["claim"] for finding in piped.report["findings"]]


def test_a_fresh_machine_knows_a_reworded_and_moved_finding_and_then_sees_it_go(local, forge):
    github = forge.github
    first = local.json(*POST).report["findings"]

    shutil.rmtree(local.state)
    forge.push({"app.py": "# Prices.\n" + CHANGE["app.py"]})
    local.flag("reworded")
    second = local.json(*POST).report["findings"]
    assert {(f["id"], "still_open") for f in first} == {(f["id"], f["history"]) for f in second}
    [comment] = github.comments
    assert "An empty list crashes mean" in comment["body"]

    shutil.rmtree(local.state)
    forge.push({"app.py": "def total(prices):\n    return sum(prices) or 0\n"})
    local.flag("mended")
    assert local(*POST).code == 0
    [review], [comment] = github.reviews, github.comments
    assert "no longer found" in comment["body"]
    assert "# Moot: APPROVED" in review["body"]


def test_a_job_finds_its_request_and_heeds_a_maintainers_dismissal_alone(local, forge):
    github = forge.github
    job = {"GITHUB_REPOSITORY": "acme/shop", "GITHUB_REF": "refs/pull/5/merge"}

    def fresh_job():
        shutil.rmtree(local.state, ignore_errors=True)
        return local.json("review", "--seats", "a", "--post", env=job)

    ids = [finding["id"] for finding in fresh_job().report["findings"]]
    for user, code in (("stranger", 1), ("author", 1), ("maintainer", 0)):
        for name in ids:
            github.add_comment(5, user, f"/moot dismiss {name} It is never empty")
        assert fresh_job().code == code
        assert (f"by {user} does not count" in github.reviews[0]["body"]) == bool(code)
    assert "dismissed by maintainer" in github.comments[0]["body"]
    assert "# Moot: APPROVED" in github.reviews[0]["body"]
    local.flag("mended")
    assert fresh_job().code == 0
    github.add_comment(5, "maintainer", f"/moot restore {ids[0]}")
    assert fresh_job().code == 1


def test_a_job_passes_a_request_of_pictures_and_heeds_no_members_dismissal(local, forge):
    with Server(local):
        ids = [finding["id"] for finding in local.json(*POST).report["findings"]]
        local.repo.write(CHANGE)
        own = local.json("review", "--seats", "a").report["run"]
        assert [local("dismiss", n, "--reason", "no", "--run", own).code for n in ids] == [0, 0]
        assert local(*POST).code == 1

        forge.server.git("switch", "--quiet", "--detach", forge.base)
        picture = forge.server.commit("Draw", {"logo.png": "\0\0\0"})
        forge.github.add_pull(6, forge.server, forge.base, picture, "A logo")
        assert local("review", "--seats", "a", "--pr", "6", "--post").code == 0
        assert "logo.png (binary file)" in forge.github.reviews[-1]["body"]


def test_the_summary_is_posted_though_the_files_cannot_be_listed(local, forge):
    forge.github.refusals.append(("GET .*/files", Refusal(422, "The diff is too large")))
    assert local(*POST).code == 1
    assert ("Divides by zero" in forge.github.reviews[0]["body"], forge.github.comments) == (
        True,
        [],
    )


@pytest.mark.gitea
def test_a_private_request_on_gitea_is_fetched_with_the_token_and_posted_on(local, gitea):
    local.script(AGENT, retries=0)
    project = gitea.project(local.folder / "work", {"app.py": "", "lib.py": "import app\n"})
    number = project.open(CHANGE)
    local.env |= {"GITEA_URL": gitea.url, "GITEA_TOKEN": gitea.tokens["moot"]}
    review = ("review", "--seats", "a", "--pr", f"{project.url}/pulls/{number}", "--post")
    assert local(*review).code == 1
    shutil.rmtree(local.state)
    local.flag("mended")
    assert local(*review).code == 1
    [summary], [comment] = project.conversation(number), project.inline(number)
    assert ("# Moot: REVISE" in summary["body"], comment["position"]) == (True, 6)


def test_a_url_needs_no_remote_or_token_and_only_the_bases_settings_count(local, forge):
    forge.base = forge.server.commit("Gate", {"moot.toml": '[review]\nfail_on = "critical"\n'})
    forge.push({"moot.toml": '[review]\nexclude = ["*"]\n', "new.py": "x = 1\n"})
    local.repo.git("remote", "remove", "origin")
    del local.env["GITHUB_TOKEN"]
    assert "whole URL" in local("review", "--pr", "5").err
    review = ("review", "--seats", "a", "--pr", f"{forge.url}/files")
    done = local.json(*review)
    assert (done.code, done.report["gate"]["fail_on"]) == (0, "critical")
    assert {row["state"] for row in done.report["coverage"]} == {"reviewed"}
    assert {f["history"] for f in local.json(*review).report["findings"]} == {"still_open"}
    assert forge.github.writes() == []


def test_a_failure_to_post_keeps_the_report_and_posting_again_is_free(local, forge):
    forge.github.refusals.append(("POST .*/reviews", Refusal(403, "Resource not accessible")))
    done = local.json(*POST, "--fail-on", "critical")
    assert (done.code, done.report["verdict"]) == (3, "APPROVED")
    assert "write access" in done.err
    assert "run the same command" in done.err
    again = local.json(*POST, "--fail-on", "critical")
    assert (again.code, {step["cached"] for step in again.report["steps"]}) == (0, {True})
    assert len(forge.github.reviews) == 1


def test_silence_on_a_fresh_machine_lifts_no_block_of_the_same_commit(local, forge):
    first = local.json(*POST).report["findings"]
    for flag in ("mended", "broken"):
        shutil.rmtree(local.state)
        local.flag(flag)
        done = local.json(*POST)
        assert (done.code, done.steps("verify")) == (1, [])
        assert {f["id"] for f in done.report["findings"]} == {f["id"] for f in first}
        assert "# Moot: REVISE" in forge.github.reviews[0]["body"]
    assert local(*POST, "--exclude", "*", "--allow-empty").code == 1
    assert "It is so" in forge.github.comments[0]["body"]
    shutil.rmtree(local.state)
    assert len(local.json(*POST).report["findings"]) == 2


def test_a_review_that_did_not_happen_replaces_an_approval(local, forge):
    local.flag("mended")
    assert local(*POST).code == 0
    local.flag("broken")
    assert local(*POST, "--no-cache").code == 3
    [review] = forge.github.reviews
    assert "# Moot: INCOMPLETE" in review["body"]
    assert "a did not deliver: app.py" in review["body"]
    assert "APPROVED" not in review["body"]


def test_bad_usage_a_dry_run_and_an_empty_change_spend_nothing(local, forge):
    event = local.folder / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 5, "head": {"sha": forge.base}}}))
    stale_job = {"GITHUB_REPOSITORY": "acme/shop", "GITHUB_EVENT_PATH": str(event)}
    for args, env, said in [
        (["review", "--post"], {}, "needs --pr"),
        (["review", "--post"], stale_job, "job of its last commit"),
        ([*POST, "--staged"], {}, "leave out"),
        ([*POST, "--detach"], {}, "--detach"),
        (["review", "--pr", "five"], {}, "takes a number"),
        (["review", "--pr", "6"], {}, "404"),
        (POST, {"GITHUB_TOKEN": ""}, "needs a token"),
        (POST, {"GITHUB_TOKEN": "expired"}, "Bad credentials"),
        ([*POST, "--exclude", "*"], {}, "no change to review"),
    ]:
        done = local(*args, env=env)
        assert (done.code, said in done.err) == (2, True), done.err
    assert local(*POST, "--dry-run").code == 0
    assert (forge.github.writes(), local.json("runs").report) == ([], [])
    assert local(*POST, "--exclude", "*", "--allow-empty").code == 0
    assert "# Moot: nothing to review" in forge.github.reviews[0]["body"]


FLOOD = """
    import hashlib
    def reply(step, prompt):
        if step["role"] == "review":
            count = 0 if flag("silent") else COUNT
            words = [hashlib.sha512(b"%d" % n).hexdigest() for n in range(count)]
            return dict(findings=[claim(w, n + 1, file="big.py") for n, w in enumerate(words)])
        return dict(groups=[]) if step["role"] == "collapse" else sys.exit(1)
"""


@pytest.mark.parametrize("count", [100, 500])
def test_a_note_holds_every_blocker_or_no_fresh_machine_approves(local, github, count):
    local.script(FLOOD.replace("COUNT", str(count)), retries=0)
    forge, many = Forge(local, github), count > 100
    forge.push({"big.py": "".join(f"x{n} = {n}\n" for n in range(500))})
    assert local(*POST, "--max-verified", 1).code == 1
    local.flag("silent")
    for _ in range(2):
        shutil.rmtree(local.state)
        report = local.json(*POST, "--max-verified", 1).report
        assert any("cannot hold" in gap for gap in report["gate"]["gaps"]) == many
        assert many or len(report["findings"]) == count


def test_an_authors_own_verifiers_lift_nothing_on_a_pull_request(local, forge):
    local(*POST)
    forge.push({"app.py": CHANGE["app.py"] + "# Fine.\n"})
    local.flag("mended")
    local.flag("lenient")
    assert local(*POST[:-1], env={"MOOT_USER": "author"}).code == 0
    local.flag("lenient", False)
    assert local(*POST, "--no-cache").code == 1


def test_a_comments_dismissal_does_not_cover_a_higher_rating(local, forge):
    for finding in local.json(*POST).report["findings"]:
        forge.github.add_comment(5, "maintainer", f"/moot dismiss {finding['id']} Never empty")
    assert local(*POST).code == 0
    local.flag("worse")
    forge.push({"other.py": "x = 1\n"})
    for _ in range(2):
        shutil.rmtree(local.state)
        assert local(*POST).code == 1


def test_nothing_of_a_teammates_unpushed_work_is_posted_or_kept_in_the_note(local, forge):
    local.repo.git("switch", "--create", "embargo")
    local.repo.write({"app.py": CHANGE["app.py"] + "KEY = 'never-pushed'\n"})
    private = local.json("review", "--seats", "a", "--base", "main", env={"MOOT_USER": "ann"})
    local.flag("mended")
    report = local.json(*POST).report
    assert {f["id"] for f in report["findings"]} == {f["id"] for f in private.report["findings"]}
    bodies = [text["body"] for text in (*forge.github.reviews, *forge.github.comments)]
    notes = [read_note(body) for body in bodies]
    posted = repr([bodies, notes, report])
    assert [word for word in ("never-pushed", "embargo", "'ann") if word in posted] == []
    shutil.rmtree(local.state)
    assert local(*POST).code == 1


def test_a_job_without_a_store_pays_no_verifier_for_a_mend_that_is_still_in_place(local, forge):
    local(*POST)
    local.flag("mended")
    for files, verifiers in [
        ({"app.py": "def total(prices):\n    return 0\n"}, 4),
        ({"b.py": ""}, 0),
    ]:
        shutil.rmtree(local.state)
        forge.push(files)
        done = local.json(*POST)
        assert (done.code, len(done.steps("verify"))) == (0, verifiers)


@pytest.mark.parametrize(
    "more", [{}, {"lapsed": "x", "dispute": "d"}, {"lapsed": "x", "dismissal": "d"}]
)
def test_a_ruling_that_somebody_wrote_into_the_note_lifts_nothing(local, forge, more):
    local(*POST)
    [review] = forge.github.reviews
    note, text = split_note(review["body"])
    forged = [
        e.but(ruling=e.ruling.but(status="refuted"), final=True, **more) if e.kind == "ruled" else e
        for e in note.ledger.entries
    ]
    review["body"] = note.but(ledger=note.ledger.but(entries=tuple(forged))).line() + text
    shutil.rmtree(local.state)
    local.flag("mended")
    assert local(*POST).code == 1
