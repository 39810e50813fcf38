"""`moot review PLAN.md`."""

import codecs
import hashlib
import stat

import pytest

from tests.support.server import Server

PLAN = "# Move the prices\n\n1. Drop the old table.\n2. Call `total()` in app.py.\n"
REVISED = PLAN.replace("Drop", "Copy, then drop")

# Each hook is an expression, which a test replaces to drive another branch.
HOOKS = {
    "review": "dict(findings=[] if mended else [claim('Rows are lost', 3, file=step['files'][0])])",
    "collapse": "dict(groups=[])",
    "verify": "dict(status='confirmed', reason='Nothing copies them')",
    "rewrite": f"dict(plan={REVISED!r}, summary='The rows are copied first')",
    "synthesis": "dict(contradictions=[])",
}
OPPOSED = {
    "review": "dict(findings=[claim('Too ' + dict(a='early', b='late')[seat], 3, SEVERITY[seat],"
    " 'PLAN.md')])",
    "synthesis": "dict(contradictions=[dict(first='c1', second='c2', point='When to drop?')])",
}


def panel(moot, seats="a", severities=("major", "minor"), **hooks):
    moot.repo.write({"PLAN.md": PLAN})
    branches = "".join(
        f"    if step['role'] == {role!r}: return {reply}\n"
        for role, reply in (HOOKS | hooks).items()
    )
    moot.script(
        f"SEVERITY = {dict(zip('ab', severities, strict=True))}\n"
        "def reply(step, prompt):\n"
        "    seat, key, mended = step['seat'], step['key'], '3 1. Copy' in prompt\n" + branches,
        seats=seats,
        retries=0,
    )
    return moot.repo.path / "PLAN.md"


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def verdicts(done):
    return [review["verdict"] for review in done.report["outcome"]["reviews"]]


def test_a_sound_plan_is_approved_from_standard_input_outside_any_repository(moot):
    panel(moot, seats=[], review="dict(findings=[])")
    done = moot.json("review", "-", stdin=PLAN, cwd=moot.agents)
    assert (done.code, done.report["verdict"]) == (0, "APPROVED")
    assert (done.report["title"], done.report["target"]["digest"]) == ("Move the prices", sha(PLAN))
    assert [(seat["name"], seat["effort"]) for seat in done.report["seats"]] == [
        ("executor", "high"),
        ("architect", "high"),
        ("skeptic", "xhigh"),
    ]


def test_an_approved_revision_counts_only_once_it_is_applied(moot):
    file = panel(moot)
    done = moot.json("review", "PLAN.md")
    assert (done.code, done.report["verdict"], verdicts(done)) == (
        1,
        "REVISE",
        ["REVISE", "APPROVED"],
    )
    assert (done.report["target"]["digest"], file.read_text()) == (sha(PLAN), PLAN)
    assert "no Grounder sat" in done.report["notes"][0]
    assert [(f["file"], f["line"], f["anchored"]) for f in done.report["findings"]] == [
        ("PLAN.md", 3, True)
    ]
    folder = moot.state / "runs" / done.report["run"]
    assert (folder / "round-2/plan.md").read_text() == REVISED
    assert "Rows are lost" in (folder / "steps/round-2/review/a/prompt.md").read_text()
    watched = moot("watch", "last")
    assert (watched.code, "+1. Copy, then drop the old table." in watched.out) == (1, True)

    assert (moot("apply", "last").code, file.read_text()) == (0, REVISED)
    after = moot.json("resume", "last")
    assert (after.code, after.report["verdict"], after.report["findings"]) == (0, "APPROVED", [])
    assert after.report["target"]["digest"] == sha(REVISED)


def test_a_revision_is_applied_through_a_server(local):
    file = panel(local)
    with Server(local):
        done = local.json("review", "PLAN.md", "--apply")
    assert (done.code, done.report["target"]["digest"]) == (0, sha(REVISED))
    folder = local.state / "runs" / done.report["run"]
    assert file.read_text() == (folder / "round-2/plan.md").read_text() == REVISED


def test_applying_keeps_the_byte_order_mark_the_line_ends_the_mode_and_a_link(local):
    file = panel(local)
    file.write_bytes(codecs.BOM_UTF8 + PLAN.replace("\n", "\r\n").encode())
    file.chmod(0o640)
    link = local.repo.path / "link.md"
    link.symlink_to(file.name)
    done = local.json("review", "link.md", "--apply")
    assert (done.code, done.report["title"]) == (0, "Move the prices")
    assert file.read_bytes() == codecs.BOM_UTF8 + REVISED.replace("\n", "\r\n").encode()
    assert (stat.S_IMODE(file.stat().st_mode), link.is_symlink()) == (0o640, True)


def test_a_plan_that_changed_since_is_left_alone_and_one_that_moved_can_be_named(local):
    file = panel(local)
    local("review", "PLAN.md")
    file.write_text(PLAN + "3. Celebrate.\n")
    refused = local("apply", "last")
    assert (refused.code, "has changed since" in refused.err) == (2, True)
    assert file.read_text().endswith("Celebrate.\n")
    assert "--file" in local("apply", "last", cwd=local.agents).err
    moved = local.folder / "moved.md"
    moved.write_text(PLAN)
    assert (local("apply", "last", "--file", moved).code, moved.read_text()) == (0, REVISED)


@pytest.mark.parametrize(
    ("rewrite", "note"),
    [
        ("sys.exit(1)", "The author made no revision"),
        ("dict(plan=' ', summary='Done')", "The author made no revision"),
        (
            f"dict(plan={PLAN + ' '!r}, summary='It is fine')",
            "changed nothing. It said: It is fine",
        ),
    ],
    ids=["failed", "blank", "unchanged"],
)
def test_a_rewrite_that_failed_or_changed_nothing_is_reported(local, rewrite, note):
    file = panel(local, rewrite=rewrite)
    done = local.json("review", "PLAN.md", "--apply")
    assert (done.code, verdicts(done), file.read_text()) == (1, ["REVISE"], PLAN)
    assert note in done.report["notes"][-1]


def test_the_loop_ends_at_its_limit_and_what_it_leaves_is_applied_only_by_force(local):
    file = panel(local, rewrite=f"dict(plan={PLAN!r} + key, summary='Tried')")
    done = local.json("review", "PLAN.md", "--apply")
    assert (done.code, verdicts(done), len(done.steps("rewrite"))) == (1, ["REVISE"] * 3, 2)
    assert ("--force" in done.err, file.read_text()) == (True, PLAN)
    assert local("apply", "last", "--force").code == 0
    assert (file.read_text(), local("watch", "last").code) == (f"{PLAN}round-3/author\n", 1)


def test_a_seat_lost_in_round_two_approves_nothing_until_it_is_resumed(moot):
    review = "sys.exit(1) if mended and seat == 'b' and not flag('back') else dict(findings=[])"
    file = panel(moot, "ab", review=f"{HOOKS['review']} if seat == 'a' else ({review})")
    done = moot.json("review", "PLAN.md", "--apply")
    assert (done.code, verdicts(done), file.read_text()) == (1, ["REVISE", "INCOMPLETE"], PLAN)
    assert done.seat("b")["state"] == "failed"
    moot.flag("back")
    resumed = moot.json("resume", "last")
    assert verdicts(resumed) == ["REVISE", "APPROVED"]
    assert [s["key"] for s in resumed.report["steps"] if s["attempts"] > 1] == ["round-2/review/b"]


def test_a_run_killed_in_round_two_repeats_no_finished_step(local):
    panel(local, review=f"time.sleep(200) if mended and not flag('go') else {HOOKS['review']}")
    process = local.start("review", "PLAN.md")
    before = local.until_steps(done=3, running=1)
    assert [finding["claim"] for finding in before["findings"]] == ["Rows are lost"]
    process.kill()
    local.wait(process)
    local.flag("go")
    resumed = local.json("resume", "last")
    assert verdicts(resumed) == ["REVISE", "APPROVED"]
    assert resumed.report["steps"][:3] == before["steps"][:3]


def test_a_missing_seat_makes_the_review_incomplete_unless_there_is_a_quorum(local):
    panel(local, "ab", review="dict(findings=[]) if seat == 'a' else ''")
    assert local("review", "PLAN.md").code == 3
    assert local("review", "PLAN.md", "--quorum", "1").code == 0


FACTS = (
    "dict(facts=[dict(line=4, statement=s) for s in ('total exists', 'it rounds', 'it is used')])"
)


def test_each_fact_is_checked_in_its_own_step_and_a_wrong_one_always_blocks(moot):
    fact = (
        "dict(status='wrong', file='app.py', line=2, reason='It only sums') if 'it rounds'"
        " in prompt else dict(status='CONFIRMED', line=1, reason='Seen',"
        " file='app.py' if 'total exists' in prompt else 'PLAN.md')"
    )
    panel(moot, ["a", "grounder"], review="dict(findings=[])", facts=FACTS, fact=fact)
    done = moot.json("review", "PLAN.md", "--rounds", "1", "--fail-on", "critical")
    assert [(f["status"], f["file"], f["line"]) for f in done.report["outcome"]["facts"]] == [
        ("CONFIRMED", "app.py", 1),
        ("WRONG", "app.py", 2),
        ("UNVERIFIABLE", "", 0),
    ]
    assert (done.code, len(done.steps("fact"))) == (1, 3)
    assert "It only sums (app.py:2)" in moot("show", "last").out


def test_a_fact_that_was_not_checked_is_never_green(local):
    panel(local, ["grounder"], facts=FACTS, fact="sys.exit(1)")
    done = local.json("review", "PLAN.md", "--seats", "grounder")
    assert (done.code, done.report["notes"]) == (
        3,
        ["Round 1 is incomplete: 3 of 3 facts were not checked"],
    )


def test_a_list_of_facts_is_no_review(local):
    panel(local, ["grounder"], facts="dict(facts=[])", review="''")
    done = local.json("review", "PLAN.md", "--quorum", "1")
    assert (done.code, len(done.steps("review")), len(done.steps("facts"))) == (3, 3, 1)


def test_an_auto_seat_sits_only_on_its_field(local):
    file = panel(local, seats=[])
    for name in ("pentester", "grounder"):
        local.configure(f'[seats.{name}]\nwhen = "auto"')
    local.configure('[seats.own]\nwhen = "auto"\npaths = ["*.py"]')

    def planned(cwd):
        done = local.json("review", file, "--dry-run", cwd=cwd)
        return [step["seat"] for step in done.report["steps"]][2:]

    assert planned(local.repo.path) == ["skeptic", "own", "grounder"]
    file.write_text("# Passwords\n\nHash them in `login()`.\n")
    assert planned(local.agents) == ["skeptic", "pentester"]


def test_a_contradiction_is_settled_when_one_side_concedes(moot):
    stance = (
        "dict(holds='B' if seat == 'b' or 'Backups run' in prompt else 'A', argument='Backups run')"
    )
    panel(moot, "ab", **OPPOSED, debate=stance)
    done = moot.json("review", "PLAN.md")
    [point] = done.report["outcome"]["contradictions"]
    assert (done.code, point["settled"], len(point["speeches"])) == (0, "B", 4)
    assert [finding["status"] for finding in done.report["findings"]] == ["refuted", "confirmed"]


@pytest.mark.parametrize(
    ("stance", "flags", "debates"),
    [
        ("dict(holds=seat, argument='Mine')", [], 4),
        ("dict(holds='B', argument='Mine') if seat == 'b' else ''", [], 4),
        ("''", ["--skip-debate"], 0),
    ],
    ids=["stubborn", "lost", "skipped"],
)
def test_an_unsettled_contradiction_is_a_split_however_small(local, stance, flags, debates):
    panel(local, "ab", ("minor", "nit"), **OPPOSED, debate=stance)
    done = local.json("review", "PLAN.md", *flags)
    assert (done.code, done.report["verdict"], len(done.steps("debate"))) == (1, "SPLIT", debates)
    assert "unsettled  When to drop?" in local("show", "last").out


def test_a_synthesis_that_names_no_claim_is_not_green(local):
    synthesis = "dict(contradictions=[dict(first='c1', second='c9', point='?')])"
    panel(local, "ab", ("minor", "nit"), **OPPOSED | {"synthesis": synthesis})
    done = local.json("review", "PLAN.md")
    assert (done.code, "c1 to c2" in done.steps("synthesis")[0]["detail"]) == (3, True)


def test_a_plan_reads_the_same_however_it_was_saved(local):
    file = panel(local)
    for text in (
        f"---\ntitle: Other\n---\n{PLAN}",
        PLAN.replace("# Move the prices", "Move the prices\n==="),
        f"```sh\n# a comment\n```\n\n{PLAN}",
    ):
        file.write_text(text)
        assert local.json("review", "PLAN.md", "--dry-run").report["title"] == "Move the prices"


def test_bad_usage_and_bad_files_run_nothing(local):
    panel(local)
    local.repo.write({"empty.md": "\n", "binary.md": b"\x89PNG\0"})
    for arguments, message in [
        ("empty.md", "is empty"),
        ("binary.md", "is binary"),
        ("PLAN.md --staged", "--staged makes no sense with a plan"),
        ("PLAN.md --apply --detach", "moot apply"),
        ("- --apply", "no file to write"),
        ("--rounds 2", "without a plan or --fix"),
        ("--fix --pr 1", "--pr makes no sense with --fix"),
    ]:
        done = local("review", *arguments.split())
        assert (done.code, message in done.err) == (2, True), done.err
    assert local.json("runs").report == []
