"""The GitHub client, against the mock."""

import httpcore2
import pytest

from moot.forges.base import Denied, ForgeError, Unavailable
from moot.forges.github.issues import issue_text
from moot.forges.hosts import connect
from moot.forges.locating import by_url, is_issue_url, known_hosts
from moot_orchestrator.errors import ConfigError
from tests.support.github import MockGitHub, Refusal, primary_limit, secondary_limit

ISSUE = "/repos/acme/shop/issues/7"


@pytest.fixture
def github():
    with MockGitHub() as github:
        github.issue = github.add_issue(7, "It crashes", None, [f"c{n}\r\n" for n in range(250)])
        yield github


@pytest.fixture
def waits():
    return []


@pytest.fixture
def client(github, waits):
    with connect(known_hosts((), github.keys())[0], "acme/shop") as forge:
        forge.api.sleep = waits.append
        yield forge.api


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://github.com/acme/shop/issues/7", True),
        (" HTTPS://www.GitHub.com/acme/.github/issues/7/#issuecomment-1\r\n", True),
        ("https://git.example.invalid:8443/acme/shop/issues/7?x=1", True),
        ("https://github.com/acme/shop/pull/7", False),
        ("https://github.com/acme/../issues/7", False),
        ("https://github.com@example.invalid/acme/shop/issues/7", False),
        ("https://github.com/acme/shop/issues/7 crashes on load", False),
    ],
)
def test_only_a_whole_issue_url_is_one(text, expected):
    assert is_issue_url(text) is expected


def test_an_issue_is_read_with_every_page_of_comments_and_no_token(github):
    title, text = issue_text(github.issue, github.keys(token=None))
    assert title == "It crashes"
    assert text.startswith("# It crashes\n\n## Opened by reporter\n\n(no text)\n")
    assert [row for row in text.split("\n") if row[:1] == "c"] == [f"c{n}" for n in range(250)]
    assert [token for _, _, token in github.requests] == [""] * 4


def test_a_private_issue_needs_a_valid_token(github):
    github.private = True
    with pytest.raises(ForgeError, match="private repository needs GITHUB_TOKEN"):
        issue_text(github.issue, github.keys(token=None))
    with pytest.raises(ForgeError, match=r"Bad credentials\. Set GITHUB_TOKEN"):
        issue_text(github.issue, github.keys("expired"))
    assert issue_text(github.issue, github.keys(None) | {"GH_TOKEN": "user-token\r\n"})[1]


def test_a_url_a_redirect_or_a_link_cannot_lead_to_another_host(github):
    with MockGitHub() as other:
        with pytest.raises(ConfigError, match="set GITHUB_API_URL"):
            issue_text(other.add_issue(7, "Title", "Body"), github.keys())
        github.refusals.append(("", Refusal(301, "Moved", {"location": other.url})))
        with pytest.raises(ForgeError, match="did not follow"):
            issue_text(github.issue, github.keys())
        github.links = other.url
        with pytest.raises(ForgeError, match="did not follow"):
            issue_text(github.issue, github.keys())
        assert other.requests == []


@pytest.mark.parametrize(
    ("api", "host"),
    [("https://git.corp.invalid/api/v3/", "git.corp.invalid"), ("https://api.a.test", "a.test")],
)
def test_an_enterprise_token_is_not_for_the_public_github(api, host):
    hosts = known_hosts((), {"GITHUB_API_URL": api, "GITHUB_TOKEN": "secret"})
    assert by_url(f"https://{host}/a/b/pull/1", hosts).host.token == "secret"
    assert by_url("https://github.com/a/b/pull/1", hosts).host.token == ""


def test_a_malformed_token_is_refused_and_not_shown():
    with pytest.raises(ConfigError, match="Copy it again") as error:
        known_hosts((), {"GITHUB_TOKEN": "secret\nmore"})
    assert "secret" not in str(error.value)


def test_a_renamed_repository_is_followed(github, client):
    moved = Refusal(301, "Moved Permanently", {"location": f"{github.url}/api/v3{ISSUE}"})
    github.refusals.append(("old-name", moved))
    assert client.get("/repos/acme/old-name/issues/7", dict)["title"] == "It crashes"
    assert github.requests[-1][2] == "user-token"


def test_rate_limits_are_waited_out_for_as_long_as_github_says(github, client, waits):
    github.refusals += [
        ("", r) for r in (secondary_limit(), secondary_limit(7), primary_limit(200))
    ]
    assert client.get(ISSUE, dict)["title"] == "It crashes"
    assert waits == [60, 7, pytest.approx(200, abs=30)]


def test_a_long_or_lasting_limit_is_an_error_that_says_when_to_try_again(github, client, waits):
    github.refusals.append(("", primary_limit(3000)))
    with pytest.raises(ForgeError, match=r"rate limit exceeded\. Try again in 50 min"):
        client.get(ISSUE, dict)
    assert waits == []
    github.refusals += [("", secondary_limit())] * 4
    with pytest.raises(ForgeError, match="secondary rate limit"):
        client.get(ISSUE, dict)
    assert waits == [60, 120, 240]


def test_a_server_error_repeats_a_read_but_never_a_post(github, client):
    github.refusals.append(("", Refusal(502, "Bad Gateway")))
    assert client.get(ISSUE, dict)
    github.refusals.append(("", Refusal(502, "Bad Gateway")))
    with pytest.raises(ForgeError, match="502"):
        client.send("POST", "/repos/acme/shop/pulls/7/reviews", {}, dict)
    assert len(github.writes()) == 1


def test_a_graphql_read_is_repeated_but_not_a_mutation_or_a_refusal(github, client, waits):
    def failing(kind, message):
        return "", Refusal(200, "", errors=[{"type": kind, "message": message}])

    passing = failing(None, "Something went wrong while executing your query.")
    github.refusals += [("", Refusal(502, "Bad Gateway")), passing, failing("RATE_LIMITED", "No")]
    assert client.graphql("{viewer{login}}").json()["data"]["viewer"]["login"] == "maintainer"
    github.refusals += [passing, failing("FORBIDDEN", "Not for you")]
    with pytest.raises(Unavailable, match="went wrong"):
        client.graphql("mutation { resolveReviewThread }")
    with pytest.raises(Denied, match="Not for you"):
        client.graphql("{viewer{login}}")
    assert waits == [1, 2, 240]


def test_each_attempt_at_a_write_is_announced(github):
    announced = []
    github.refusals.append(("", secondary_limit(0)))
    with connect(known_hosts((), github.keys())[0], "acme/shop") as forge:
        forge.before_write = lambda: announced.append(len(github.calls))
        forge.api.request("POST", f"{ISSUE}/comments", {"body": "Text"})
    assert (announced, forge.calls) == ([0, 1], 2)


def test_the_certificates_are_loaded_once_for_all_clients(github, client, monkeypatch):
    monkeypatch.setattr(httpcore2, "default_ssl_context", lambda **_: pytest.fail("Loaded again"))
    with connect(known_hosts((), github.keys())[0], "acme/shop") as forge:
        assert forge.me() == "maintainer"


def test_an_answer_of_another_shape_names_the_setting(client):
    with pytest.raises(ForgeError, match="Check GITHUB_API_URL"):
        list(client.pages(ISSUE, dict))
