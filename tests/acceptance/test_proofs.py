"""A finding from its proof to its mend, in real sandboxes and on both runners."""

from tests.support.cli import CHANGE
from tests.support.scripts import editable_venv

SOUND = CHANGE["app.py"].replace("len(prices)", "max(len(prices), 1)")
AGENT = """
    PATCH = '''--- a/app.py
    +++ b/app.py
    @@ -5,2 +5,2 @@
     def mean(prices):
    -    return total(prices) / len(prices)
    +    return total(prices) / (len(prices) or 1)
    '''
    def reply(step, prompt):
        if step["role"] == "review":
            return dict(findings=[] if flag("silent") else [claim("Divides by zero")])
        if "Now the proof exits 0" in prompt:
            return dict(status="refuted", reason="It is mended")
        proof = "python3 -c 'import app; app.mean([])'"
        return dict(status="confirmed", reason="It does", proof=proof, patch=PATCH)
"""


def test_a_regression_is_proved_patched_rechecked_and_resolved(moot):
    moot.repo.commit("Add mean", {"app.py": SOUND})
    moot.repo.write(CHANGE)
    moot.script(AGENT)
    assert moot("recheck").code == 2

    done = moot.json("review", "--seats", "a", "--require-proof")
    [finding] = done.report["findings"]
    codes = [finding["proof"][run]["code"] for run in ("change", "base", "patched")]
    assert (done.code, finding["proved"], codes) == (1, True, [1, 0, 0])
    assert "ZeroDivisionError" in finding["proof"]["change"]["output"]
    assert {step["worker"] == "local" for step in done.steps("proof")} == {not moot.cluster}
    assert moot("recheck").code == 1

    assert moot("apply", "--finding", finding["id"]).code == 0
    assert "len(prices) or 1" in (moot.repo.path / "app.py").read_text()
    assert moot("recheck").code == 0
    moot.flag("silent")
    done = moot.json("review", "--seats", "a")
    assert (done.code, len(done.steps("verify"))) == (0, 2)


def test_a_defect_behind_an_editable_install_is_proved_with_no_moved_path(local):
    local.repo.commit("Move", {".gitignore": ".venv\n", "app.py": None, "src/app.py": SOUND})
    local.repo.write({"src/app.py": CHANGE["app.py"]})
    editable_venv(local.repo.path)
    local.script("""
        import os, subprocess
        def reply(step, prompt):
            proof = "python -c 'import app; app.mean([])'"
            seen = subprocess.run(proof, shell=True, text=True, stderr=-1).stderr.split()
            assert "ZeroDivisionError:" in seen and "$TMPDIR" in step["environment"]
            if step["role"] == "review":
                return dict(findings=[claim("Divides by zero", file=os.path.abspath("src/app.py"))])
            return dict(status="confirmed", reason="It does", proof=proof)
    """)
    done = local.json("review", "--seats", "a", "--require-proof", "--sandbox", "landlock")
    [finding] = done.report["findings"]
    assert (done.code, finding["file"], finding["proved"]) == (1, "src/app.py", True)
    assert '"/work/src/app.py"' in finding["proof"]["change"]["output"]


def test_a_dispute_has_a_finding_verified_again_and_approves_nothing_itself(moot):
    moot.script("""
        def reply(step, prompt):
            if step["role"] == "review":
                return dict(findings=[claim("Divides by zero")])
            return dict(status="refuted" if "never empty" in prompt else "confirmed", reason="So")
    """)
    [finding] = moot.json("review", "--seats", "a").report["findings"]
    assert moot("dispute", finding["id"], " ").code == moot("dispute", "ffffff", "Why").code == 2
    heard = moot("dispute", finding["id"][:6], "A cart is never empty", "--config", moot.config)
    assert (heard.code, "approves nothing" in heard.out) == (0, True)
    done = moot.json("review", "--seats", "a")
    assert (done.code, done.steps("verify")) == (0, [])


ROWS = """
    PATCH = '''--- a/app.py
    +++ b/app.py
    @@
    -    return total(prices) / len(prices)
    +    return total(prices) / (len(prices) or 1)
    '''
    FAULTY = "grep -q '/ len(prices)' app.py"
    SCRIPTS = {
        "regression": f"! {FAULTY}",
        "hang": f"! {FAULTY} || sleep 60",
        "old": "grep -q 'or 1' app.py",
        "new": f"grep -q 'or 1' app.py || {{ {FAULTY} && echo another way; exit 1; }}",
        "broken": "echo read-only file system; exit 1",
        "passing": "true",
    }
    def reply(step, prompt):
        if step["role"] == "review":
            rows = enumerate(SCRIPTS.items(), 1)
            given = (dict(line=n, proof=s, patch=PATCH) | dict(claim=row) for n, (row, s) in rows)
            return dict(findings=[claim("") | each for each in given])
        return dict(status="confirmed", reason="It does", origin="old", groups=[])
"""


def test_each_outcome_of_a_proofs_runs_has_its_meaning(moot):
    moot.repo.commit("Add mean", {"app.py": SOUND, "moot.toml": "[environment]\ntimeout = 5"})
    moot.repo.write(CHANGE)
    moot.script(ROWS)
    done = moot.json("review", "--seats", "a", "--require-proof")
    assert {f["claim"]: (f["proved"], f["origin"]) for f in done.report["findings"]} == {
        "regression": (True, "regression"),
        "hang": (True, "regression"),
        "old": (True, "old"),
        "new": (True, "new"),
        "broken": (False, None),
        "passing": (False, None),
    }
    [gap] = done.report["gate"]["gaps"]
    assert (done.code, gap.startswith("the script for app.py:5 showed nothing")) == (1, True)
