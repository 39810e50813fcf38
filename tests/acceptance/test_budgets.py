from types import SimpleNamespace

import pytest

from moot_orchestrator.config import catalogue
from moot_orchestrator.config.schema import AgentConfig, Config
from moot_orchestrator.records import Budget, Step, Usage
from moot_worker.gateway.limits import RunningStep
from moot_worker.host import Host
from tests.support.mock_limits import seats
from tests.support.mock_model import MockModel, Reply
from tests.support.programs import install

QUARTER = "price = { input = 2500, output = 0 }"
"""For the mock's 100 input tokens a request."""


def test_running_turns_stop_at_the_cap_and_a_higher_one_goes_on(moot):
    def script(request):
        reads = len(request.results) < 6
        return Reply(calls=[("read", {"path": "app.py"})]) if reads else {"findings": []}

    tables, names = seats(3, "gpt")
    moot.configure(f'[agents.gpt]\nmodel = "openai:gpt-5.5"\n{QUARTER}\n{tables}')
    with MockModel(script) as mock:
        moot.keys = mock.env("openai")
        first = moot.json("review", "--seats", names, "--max-cost", 1)
        assert (first.code, first.report["verdict"]) == (3, "INCOMPLETE")
        assert {step["failure"] for step in first.steps("review")} == {"budget"}
        assert 4 <= len(mock.requests) <= 3 + 3
        assert first.report["usage"]["cost_usd"] == len(mock.requests) / 4
        assert "does not cover" not in first.err + first.out
        assert "--max-cost MORE" in moot("show", "last").out
        second = moot.json("resume", "last", "--max-cost", 20)
    assert (second.code, second.report["usage"]["cost_usd"]) == (0, len(mock.requests) / 4)


@pytest.mark.agent_program
def test_an_agent_program_stops_at_the_cap(local):
    install("claude")
    local.configure(f'[agents.cc]\nkind = "claude"\nmodel = "claude-opus-4-7"\n{QUARTER}')
    with MockModel(lambda request: Reply(calls=[("Glob", {"pattern": "*.py"})])) as mock:
        local.keys = mock.env("anthropic")
        done = local.json("review", "--seats", "cc", "--max-cost", 0.6)
    assert (done.code, done.steps("review")[0]["failure"]) == (3, "budget")
    assert (len(mock.requests), done.report["usage"]["cost_usd"]) == (3, 0.75)


def test_a_dry_run_guesses_the_total_until_it_has_a_past_run_to_go_by(moot):
    def script(request):
        reply = Reply(calls=[("read", {"path": "app.py"})], tokens=(20_000, 500))
        return Reply('{"findings": []}', tokens=reply.tokens) if request.results else reply

    review = ("review", "--model", "openai:gpt-5.5", "--seats", "auditor", "--no-cache")
    with MockModel(script) as mock:
        moot.keys = mock.env("openai")
        guess = moot.json(*review, "--dry-run").report["estimate"]
        used = moot.json(*review).report["usage"]
        learned = moot.json(*review, "--dry-run").report["estimate"]
        assert "going by 1 past run of" in " ".join(moot(*review, "--dry-run").out.split())
    assert (guess["past_runs"], learned["past_runs"]) == (0, 1)
    assert guess["total_cost_usd"] > 2 * guess["cost_usd"]
    assert learned["total_tokens"] == pytest.approx(41_000, rel=0.05)
    assert learned["total_cost_usd"] == pytest.approx(used["cost_usd"], rel=0.05)


def test_a_cap_on_cost_is_refused_for_a_model_without_a_price(local):
    with MockModel(lambda request: Reply(status=401)) as mock:
        flags = ("--model", "qwen3", "--base-url", f"{mock.url}/v1", "--seats", "auditor")
        done = local("review", *flags, "--max-cost", 0.01)
        assert (done.code, mock.requests) == (2, [])
        assert "No price is known for qwen3" in done.err
        assert "price = {" in " ".join(done.err.split())
        assert local("review", *flags).code == 3
        resumed = local("resume", "last", "--max-cost", 0.01)
        assert (resumed.code, "No price" in resumed.err, len(mock.requests)) == (2, True, 1)


def test_a_verifier_needs_a_price_too_and_a_command_agent_does_not(local):
    local.script("def reply(step, prompt): return dict(findings=[])")
    assert local("review", "--max-cost", 1).code == 0
    local.configure('[agents.new]\nmodel = "openai:unheard-of"\n')
    with MockModel() as mock:
        local.keys = mock.env("openai")
        done = local("review", "--seats", "a", "--max-cost", 1)
    assert (done.code, "No price is known for new" in done.err) == (2, True)


def test_a_login_needs_no_price():
    agent = AgentConfig(kind="codex", model="unheard-of")
    host = Host(Config(agents={"key": agent, "login": agent.but(auth="login")}), {})
    offers = [host.offer(name).but(problem="") for name in ("key", "login")]
    assert list(map(catalogue.lacks_price, offers)) == [True, False]


@pytest.mark.parametrize("allowed", [False, True])
def test_a_model_that_turns_out_to_have_no_price_stops_its_step(allowed):
    run = SimpleNamespace(id="r", budget=Budget(max_cost=1, allows_unpriced=allowed))
    store = SimpleNamespace(spent=lambda run: Usage())
    step = RunningStep(store, run, Step.model_construct(usage=Usage()), lambda step: None)
    step.spend(Usage.measured(100, 20, 0.01))
    assert not step.over_budget()
    step.spend(Usage.measured(100, 20, None))
    assert ("has no price" in step.over_budget()) != allowed


def test_the_report_says_that_a_server_which_counts_nothing_escapes_the_cap(local):
    with MockModel(lambda request: Reply('{"findings": []}', tokens=(0, 0))) as mock:
        local.keys = mock.env("openai")
        done = local.json("review", "--model", "openai:gpt-5.5", "--max-cost", 1)
    assert any("No tokens were counted" in note for note in done.report["notes"])


def test_a_server_that_counts_nothing_cannot_spend_on_and_on(local):
    reply = Reply(calls=[("read", {"path": "app.py"})], tokens=(0, 0))
    with MockModel(lambda request: reply) as mock:
        local.keys = mock.env("openai")
        done = local("review", "--model", "openai:gpt-5.5", "--seats", "auditor", "--max-cost", 1)
    assert (done.code, len(mock.requests)) == (3, 3)
