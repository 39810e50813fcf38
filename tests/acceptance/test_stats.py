"""`moot stats`."""

from tests.support.mock_model import MockModel


def test_re_reviews_add_runs_but_neither_findings_nor_time(moot):
    moot.script(
        """
        def reply(step, prompt):
            if step["role"] == "review":
                own = dict(a="Returns a float", b="Too slow")[step["seat"]]
                return dict(findings=[claim("Divides by zero"), claim(own, 2)])
            wrong = any(c["claim"] == "Too slow" for c in step["claims"])
            return dict(groups=[], status="refuted" if wrong else "confirmed", reason="I looked")
        """,
        seats="ab",
    )

    def rows(*names):
        seats = moot.json("stats").report["seats"]
        return [[seat[name] for name in names] for seat in seats if seat["seat"] in "ab"]

    findings = moot.json("review", "--seats", "a,b").report["findings"]
    spent = rows("seconds", "usage")
    assert spent[0][1]["cost_usd"] is None
    moot("review", "--seats", "a,b")
    assert rows("seconds", "usage") == spent
    moot("dismiss", next(f["id"] for f in findings if "float" in f["claim"]), "--reason", "Meant")
    assert rows("seat", "runs", "reused", "alone", "shared", "refuted", "dismissed") == [
        ["a", 2, 1, 0, 1, 0, 1],
        ["b", 2, 1, 0, 1, 1, 0],
    ]
    text = moot("stats", "--limit", "1").out
    assert "dismissed" in text
    assert "Over 1 run. A higher --limit" in text


def test_a_reused_step_is_not_paid_for_again(local):
    assert "no runs yet" in local("stats").err
    with MockModel(lambda request: {"findings": []}) as mock:
        local.keys = mock.env()
        review = ("review", "--model", "openai:gpt-5.5", "--seats", "executor")
        paid = local.json(*review).report["usage"]
        local(*review)
    [score] = local.json("stats").report["seats"]
    assert paid["cost_usd"] > 0
    assert (score["model"], score["runs"], score["usage"]) == ("openai:gpt-5.5", 2, paid)
