"""Metrics and traces, from a real server and workers."""

from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from moot.server.tokens import Tokens
from moot_orchestrator.engine.runner import remove_old
from tests.acceptance.test_webhooks_mocked import configure, delivery
from tests.support.cli import BASE
from tests.support.cluster import until
from tests.support.collector import Collector
from tests.support.github import MockGitHub
from tests.support.server import Server

AGENT = """
def reply(step, prompt):
    assert not [name for name in os.environ if name.startswith("OTEL_")]
    if step["seat"] == "b":
        sys.exit("out of order")
    if step["role"] == "review":
        return dict(findings=[claim("Divides by zero")])
    return dict(status="confirmed", reason="It does", groups=[])
"""


def scrape(server, user, *labels):
    """The samples, summed by their name and by those of these labels that they have."""
    text = server.http.get("/metrics", headers=server.auth(user)).text
    sums = Counter()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            values = [sample.labels[label] for label in labels if label in sample.labels]
            sums[" ".join([sample.name, *values])] += sample.value
    return sums


def test_a_review_is_counted_for_its_readers_and_is_one_trace_without_content(moot):
    moot.script(AGENT, seats=["a", "b"])
    with Collector() as collector:
        moot.keys |= collector.env | {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=dummy-otlp-key"}
        with Server(moot) as server:
            report = moot.json("review", "--seats", "a,b").report
            until(lambda: collector.spans("run") and len(collector.spans("step")) == 3)
            # The queues are of the whole cluster, and a step can stay in hand past its run's end.
            until(
                lambda: not any(q["running"] for q in server.api("GET", "/status").json()["queues"])
            )
            remove_old(server.store, server.store.now() + 1)
            server.tokens["eve"] = Tokens(server.store).create("eve", repositories=["else/where"])
            seen = scrape(server, "ann", "outcome", "cause", "verdict", "le")
            hidden = scrape(server, "eve")

    expected = {
        "moot_steps_total done": 2,
        "moot_steps_total failed": 1,
        "moot_step_failures_total crashed": 1,
        f"moot_runs_ended_total {report['verdict']}": 1,
        "moot_step_wait_seconds_count": 3,
        "moot_turn_seconds_bucket +Inf": 4,
        "moot_runs": 0,
    }
    assert {name: seen[name] for name in expected} == expected
    assert seen["moot_turn_seconds_sum"] > 0
    assert set(+hidden) <= {"moot_workers", "moot_slots"}

    [run], steps, turns = map(collector.spans, ("run", "step", "turn"))
    assert {span.trace_id for span in collector.spans()} == {run.trace_id}
    assert (run.parent_span_id, {step.parent_span_id for step in steps}) == (b"", {run.span_id})
    assert len({turn.span_id for turn in turns}) == 4
    assert {turn.parent_span_id for turn in turns} == {step.span_id for step in steps}
    assert sum(bool(span.status.code) for span in collector.spans()) == 3
    assert {scope.scope.name for scope in collector.scopes()} == {"moot"}
    assert {path for path, _ in collector.requests} == {"/v1/traces"}
    sent = b"".join(body for _, body in collector.requests)
    assert report["run"].encode() in sent
    private = ("app.py", "prices", "Divides", "out of order", "dummy", report["title"], moot.folder)
    assert [text for text in private if str(text).encode() in sent] == []


def test_a_review_ends_though_its_collector_never_answers(local):
    local.script("def reply(step, prompt): return dict(findings=[])")
    with Collector() as collector:
        collector.answering.clear()
        patient = collector.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "100000"}
        done = local.json("review", "--seats", "a", env=patient)
        assert (done.code, done.report["verdict"]) == (0, "APPROVED")
        until(collector.spans)


def test_deliveries_are_counted_and_only_an_accepted_one_names_its_repository(local):
    with MockGitHub() as forge:
        forge.author = {"login": "updater[bot]", "id": 9, "type": "Bot"}
        project = forge.project(local.folder / "work", BASE)
        number = project.open({"new.py": "x = 1\n"}, user="author")
        configure(local, "github", forge)
        with Server(local) as server:
            sent = delivery("github", project.name, number)
            assert server.http.post("/hooks/home", **sent).status_code == 202
            assert server.http.post("/hooks/home", **sent | {"content": "{}"}).status_code == 401
            sent["headers"]["X-GitHub-Event"] = "star"
            assert server.http.post("/hooks/home", **sent).status_code == 202
            root, bob = (scrape(server, user, "outcome", "repository") for user in ("root", "bob"))
    name = "moot_deliveries_total"
    accepted = f"{name} accepted {project.name}"
    assert (root[accepted], root[f"{name} refused "], root[f"{name} ignored "]) == (1, 1, 1)
    assert (accepted in bob, bob[f"{name} refused "]) == (False, 1)
