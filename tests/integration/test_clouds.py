"""Azure, Bedrock, Vertex and Ollama: the first request, the credentials and the errors."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.integration.test_builtin_agent import DONE, calling
from tests.support.mock_clouds import MockAzure, MockBedrock, MockOllama, MockVertex
from tests.support.mock_model import Reply
from tests.support.mock_proxy import proxy_to
from tests.support.programs import ask, plant

pytestmark = pytest.mark.usefixtures("loopback_only")
READ = calling(("read", {"path": "app.py"}))
CLAUDE = "us.anthropic.claude-opus-4-7"
MODELS = [
    "azure:gpt-5.5",
    f"bedrock:{CLAUDE}",
    "vertex:gemini-3.1-pro-preview",
    "vertex:claude-opus-4-7",
    "ollama:qwen3",
]


@pytest.fixture
def repo(tmp_path):
    return plant(tmp_path / "repo", {"app.py": "one\n"})


@cache
def key_pair(name="ours"):
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public


def cloud(model, script=READ, **options):
    """The model's mock, with the environment set as that cloud's users have it."""
    match model.partition(":")[0]:
        case "azure":
            mock = MockAzure(script)
            env = {"AZURE_OPENAI_ENDPOINT": mock.url + "/", "AZURE_OPENAI_API_KEY": mock.KEY}
        case "bedrock":
            mock = MockBedrock(script)
            env = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": mock.url, "AWS_REGION": "eu-west-1"}
            env |= {"AWS_ACCESS_KEY_ID": "DUMMY", "AWS_SECRET_ACCESS_KEY": mock.SECRET}
        case "vertex":
            mock = MockVertex(key_pair()[1], script, **options)
            account = {"type": "service_account", "project_id": "acme"}
            account |= {"client_email": "moot@acme.test", "private_key": key_pair()[0]}
            file = home("account.json", json.dumps(account | {"token_uri": mock.url + "/token"}))
            env = {"GOOGLE_APPLICATION_CREDENTIALS": file, "GOOGLE_VERTEX_BASE_URL": mock.url}
        case _:
            mock = MockOllama(script, **options)
            env = {"OLLAMA_HOST": mock.url.removeprefix("http://")}
    os.environ.update(env)
    return mock


def home(name, text):
    file = plant(Path(os.environ["HOME"]), {name: text}) / name
    file.chmod(0o700)
    return str(file)


def counting_program(name, expression):
    """A program that prints this JSON, in which `n` counts its runs."""
    text = (
        f"#!{sys.executable}\nimport json, sys\n"
        "with open(__file__ + '.runs', 'a') as runs:\n    n = runs.tell()\n    runs.write('.')\n"
        f"print(json.dumps({expression}))\n"
    )
    return home(name, text)


@pytest.mark.parametrize("model", MODELS)
def test_each_gets_its_model_effort_and_headers_and_reads_a_file(model, repo):
    os.environ |= {"OPENAI_ORG_ID": "private", "OPENAI_API_KEY": "private", "TOKEN": "secret"}
    os.environ |= {"GOOGLE_API_KEY": "private", "ANTHROPIC_API_KEY": "private"}
    agent = {"model": model, "headers": {"X-Team": "review", "X-Token": {"env": "TOKEN"}}}
    with cloud(model) as mock:
        output = ask(agent, repo, effort="high")
    assert (output.failure, output.detail, output.text) == (None, "", DONE)
    first, second = mock.requests
    assert first.model.startswith(model.partition(":")[2])
    assert (first.effort, first.tools) == ("high", ["read", "search", "list", "run"])
    assert (first.headers["x-team"], first.headers["x-token"]) == ("review", "secret")
    assert "private" not in str(first.headers)
    assert second.results == ["1\tone"]
    assert output.usage.tokens == 240
    assert (output.usage.cost_usd is None) == model.startswith("ollama")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("reply", "failure", "words", "requests"),
    [
        (Reply("No such model", status=404), "rejected", "No such model; check the", 1),
        (Reply("Not allowed", status=403), "unauthorized", "HTTP 403: Not allowed; ", 1),
        (Reply("prompt is too long", status=400), "too_long", "context_tokens", 1),
        (Reply("Slow down", status=429, headers={"retry-after": "0"}), None, "", 2),
    ],
)
def test_errors_are_named_and_a_passing_one_is_retried(model, reply, failure, words, requests):
    replies = iter([reply, DONE])
    with cloud(model, lambda request: next(replies)) as mock:
        output = ask({"model": model})
    assert (output.failure, len(mock.requests)) == (failure, requests)
    assert words in output.detail


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("model", MODELS)
def test_requests_go_through_the_proxy(model, scheme):
    with cloud(model, lambda request: DONE) as mock, proxy_to(mock, scheme) as (url, hosts):
        os.environ |= {"ALL_PROXY": url, "NO_PROXY": "127.0.0.1"}
        output = ask({"model": model, "endpoint": "http://models.test"})
    assert (output.failure, set(hosts)) == (None, {"models.test"})


@pytest.mark.parametrize(
    ("suffix", "path"),
    [
        ("/openai/v1/", "/openai/v1/responses"),
        (
            "?api-version=2024-10-21",
            "/openai/deployments/prod/chat/completions?api-version=2024-10-21",
        ),
    ],
)
def test_an_azure_deployment_has_its_known_models_price_and_effort(suffix, path):
    with cloud("azure", lambda request: DONE) as mock:
        agent = {"model": "azure:prod", "endpoint": mock.url + suffix}
        known = ask(agent | {"known_model": "openai:gpt-5.5"}, effort="high")
        unknown = ask(agent, effort="high")
        os.environ["AZURE_OPENAI_API_KEY"] = "wrong"
        denied = ask(agent)
    first = mock.requests[0]
    assert (first.path, first.model, first.effort) == (path, "prod", "high")
    assert known.usage.cost_usd > 0
    assert (unknown.failure, unknown.usage.cost_usd) == (None, None)
    assert "effort cannot be set" in unknown.detail
    assert denied.failure == "unauthorized"
    assert "check AZURE_OPENAI_API_KEY" in denied.detail


@pytest.mark.parametrize("query", ["", "?api-version=2024-10-21"])
def test_an_entra_token_is_renewed_and_never_shown(query, repo):
    def script(request):
        return Reply(f"Bad {request.key}", status=401) if request.results else READ(request)

    counting_program("bin/az", "{'accessToken': f'entra-token-{n}', 'expires_on': 1}")
    os.environ["PATH"] = f"{os.environ['HOME']}/bin:{os.environ['PATH']}"
    os.environ["AZURE_TOKEN_CREDENTIALS"] = "AzureCliCredential"
    with cloud("azure", script) as mock:
        del os.environ["AZURE_OPENAI_API_KEY"]
        output = ask({"model": "azure:gpt-5.5", "endpoint": mock.url + query}, repo)
    assert len({request.key for request in mock.requests}) == 2
    assert "Bad [key]" in output.detail
    assert "az login" in output.detail


@pytest.mark.parametrize(
    ("model", "unset", "words"),
    [
        (MODELS[0], ["AZURE_OPENAI_API_KEY"], "az login"),
        (MODELS[1], ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "no AWS credentials"),
    ],
)
def test_without_credentials_nothing_is_sent(model, unset, words):
    with cloud(model) as mock:
        for name in unset:
            del os.environ[name]
        output = ask({"model": model})
    assert (output.failure, output.usage.cost_usd, mock.requests) == ("unauthorized", 0, [])
    assert words in output.detail


def test_an_aws_profiles_credentials_are_renewed(repo):
    soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    fields = {"Version": 1, "SecretAccessKey": MockBedrock.SECRET, "Expiration": soon}
    program = counting_program("aws", f"{fields} | {{'AccessKeyId': f'ID{{n}}'}}")
    home(".aws/config", f"[profile work]\nregion = us-east-2\ncredential_process = {program}\n")
    with cloud("bedrock") as mock:
        del os.environ["AWS_REGION"]
        output = ask({"model": MODELS[1], "profile": "work"}, repo)
        missing = ask({"model": MODELS[1], "profile": "play"})
    assert output.failure is None
    assert len({request.key.partition("/")[0] for request in mock.requests}) == 2
    assert "/us-east-2/bedrock/" in mock.requests[0].key
    assert (missing.failure, "play" in missing.detail) == ("unconfigured", True)


def test_a_bedrock_key_reaches_an_inference_profile_of_a_known_model():
    arn = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
    agent = {"model": f"bedrock:{arn}", "known_model": "anthropic:claude-opus-4-7"}
    with cloud("bedrock", lambda request: DONE) as mock:
        output = ask(agent, keys={"AWS_BEARER_TOKEN_BEDROCK": mock.KEY}, effort="high")
    [request] = mock.requests
    assert (request.model, request.effort, request.key) == (arn, "high", f"Bearer {mock.KEY}")
    assert output.usage.cost_usd > 0
    assert request.body["inferenceConfig"]["maxTokens"] == 40_000


def test_bedrocks_quota_for_the_day_is_not_waited_for():
    reply = Reply("Too many tokens per day, please wait before trying again.", status=429)
    with cloud("bedrock", lambda request: reply) as mock:
        output = ask({"model": MODELS[1]})
    assert (output.failure, len(mock.requests)) == ("quota", 1)


def test_a_region_of_vertex_that_lacks_the_model_gets_the_advice_to_go_global():
    with cloud("vertex", lambda request: Reply("Not found", status=404)):
        output = ask({"model": "vertex:gemini-3.1-pro-preview"})
    assert 'region = "global"' in output.detail


def test_a_bedrock_model_that_is_not_streamed_reads_a_file(repo):
    with cloud("bedrock") as mock:
        output = ask({"model": "bedrock:us.amazon.nova-pro-v1:0"}, repo)
    assert (output.failure, output.text) == (None, DONE)
    assert mock.requests[1].path.endswith("/converse")


def test_a_session_token_that_aws_repeats_is_hidden_however_long():
    with cloud("bedrock"):
        os.environ |= {"AWS_SECRET_ACCESS_KEY": "wrong", "AWS_SESSION_TOKEN": "session" * 150}
        output = ask({"model": MODELS[1]})
    assert output.failure == "unauthorized"
    assert "security-token:[key]" in output.detail


@pytest.mark.parametrize("model", MODELS[2:4])
def test_a_google_token_is_renewed(model, repo):
    with cloud(model, lifetime=1) as mock:
        output = ask({"model": model, "region": "europe-west4"}, repo)
    assert output.failure is None
    assert len({request.key for request in mock.requests}) == 2
    assert "/projects/acme/locations/europe-west4/" in mock.requests[0].path


def test_a_revoked_service_account_is_unauthorized():
    with cloud("vertex") as mock:
        mock.public_key = key_pair("another")[1]
        output = ask({"model": MODELS[2]})
    assert (output.failure, mock.requests) == ("unauthorized", [])
    assert "invalid_grant" in output.detail


def test_ollama_gets_a_model_with_the_window_once_and_never_more_than_it_was_trained_for():
    with cloud("ollama", lambda request: DONE) as mock:
        for more in ({}, {}, {"context_tokens": 100_000}):
            assert ask({"model": "ollama:qwen3"} | more, no_net=True).failure is None
    assert [order["parameters"]["num_ctx"] for order in mock.created] == [32768, 40960]
    assert mock.requests[0].model == "qwen3:latest-moot-32768"


def test_an_ollama_that_makes_no_models_is_used_as_it_is():
    with cloud("ollama", lambda request: DONE, may_create=False) as mock:
        output = ask({"model": "ollama:qwen3"})
    assert (output.failure, mock.requests[0].model) == (None, "qwen3")
    assert "OLLAMA_CONTEXT_LENGTH" in output.detail


def test_no_net_rules_out_a_model_that_ollama_passes_on():
    with cloud("ollama") as mock:
        mock.models["qwen3"]["remote_host"] = "https://models.test"
        output = ask({"model": "ollama:qwen3"}, no_net=True)
    assert (output.failure, mock.requests) == ("unconfigured", [])
