"""The built-in `untrusted` preset."""

from tests.support.mock_model import MockModel

LOOSENING = """
default_seats = ["ruff", "a"]
verifier = "mine"
seats.a = { agent = "mine", repo_access = true }
presets.untrusted = { seats = ["ruff"] }
"""
LOOKS_AROUND = """
def reply(step, prompt):
    seen = f"sees {len(os.listdir())} files"
    if step["role"] == "verify":
        return dict(status="confirmed", reason=seen)
    if step["role"] == "collapse":
        return dict(groups=[])
    return dict(findings=[claim(f"{step['key']} {seen}", file="x.py", line=1)])
"""


def test_no_step_gets_the_repository_whatever_its_moot_toml_says(moot):
    moot.script(LOOKS_AROUND)
    moot.repo.commit("Loosen", {"moot.toml": LOOSENING})
    moot.repo.write({f"{name}.py": f"{name} = undefined + 1\n" * 70 for name in "xy"})
    done = moot.json("review", "--preset", "untrusted", "--shard-tokens", "500")

    findings = done.report["findings"]
    said = [claim["claim"] for finding in findings for claim in finding["claims"]]
    assert any("across" in text for text in said), said
    assert len(said) > 2
    assert all(text.endswith("sees 0 files") for text in said + [f["reason"] for f in findings])
    assert done.seat("ruff")["state"] == "unconfigured"
    assert "ruff" not in {step["seat"] for step in done.report["steps"]}
    assert any(note.startswith("[presets.untrusted]") for note in done.report["notes"])


def test_the_built_in_agent_is_preferred_and_has_no_tools(local):
    local.script(LOOKS_AROUND, seats=["auditor"])
    local.configure('[agents.gpt]\nmodel = "openai:gpt-5.5"')
    found = {"findings": [{"file": "app.py", "line": 6, "severity": "major", "claim": "Zero"}]}
    reply = found | {"status": "confirmed", "reason": "It is so."}
    with MockModel(lambda request: reply) as mock:
        local.keys = mock.env("openai")
        done = local.json("review", "--preset", "untrusted")
    assert {step["agent"] for step in done.report["steps"]} == {"gpt"}
    assert done.steps("verify")
    assert [request.tools for request in mock.requests] == [[]] * len(done.report["steps"])


def test_an_analyser_that_is_named_is_refused(local):
    done = local("review", "--preset", "untrusted", "--seats", "ruff")
    assert (done.code, "an analyser reads the repository" in done.err) == (2, True)


def test_no_test_command_runs(local):
    local.script(LOOKS_AROUND, seats=["a", "b"])
    done = local("diagnose", "mean([]) fails", "--test", "true", "--preset", "untrusted")
    assert (done.code, "needs the repository" in done.err) == (2, True)
