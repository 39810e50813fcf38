"""Signing in through a real Gitea, in a browser."""

import json
import re
import time

import httpx2
import pytest

from moot.server.accounts import sealer
from moot.server.tokens import Tokens
from tests.support.gitea import PASSWORD
from tests.support.server import browser_page
from tests.support.webhooks import BUGGY, gated

pytestmark = [pytest.mark.gitea, pytest.mark.browser]


def at_the_forge(page, user):
    page.fill("#user_name", user)
    page.fill("#password", PASSWORD)
    page.press("#password", "Enter")
    page.click("#authorize-app")


def follow(page, link, user):
    page.context.clear_cookies()
    page.goto(link)
    page.get_by_text("Sign in with home").click()
    at_the_forge(page, user)
    page.wait_for_url(link)


def dismiss(page):
    page.get_by_text("Dismiss…").click()
    page.fill("[name=reason]", "Carts are never empty")
    page.get_by_role("button", name="Dismiss", exact=True).click()


def test_a_link_leads_through_sign_in_to_its_run_and_people_act_as_their_accounts(local, gitea):
    from playwright.sync_api import expect

    with gated(local, gitea, signs_in=True) as gate, browser_page() as page:
        project, server = gate.project, gate.server
        link = gate.status(number := project.open(BUGGY), "failure")["target_url"]
        for user, refusal in (("stranger", "may write"), ("author", "did not open the request")):
            follow(page, link, user)
            dismiss(page)
            expect(page.locator("#problem")).to_contain_text(refusal)
        follow(page, link, "maintainer")
        dismiss(page)
        assert (
            gate.report(gate.status(number, "success"))["findings"][0]["dismissed_by"]
            == "maintainer"
        )

        # The forge's token runs out, and its owner is taken off the repository.
        [token] = [each["value"] for each in page.context.cookies() if each["name"] == "moot_token"]
        tokens, seal = Tokens(server.store), sealer(token)
        old = json.loads(seal.decrypt(tokens.grant(token)))
        stale = json.dumps(old | {"access_token": "expired", "expires_at": time.time()})
        tokens.keep_grant(token, seal.encrypt(stale.encode()).decode())
        project.call("DELETE", "/collaborators/maintainer")
        server.stop()  # In place of the minute for which it trusts an answer.
        server.start()
        assert page.goto(link).status == 404
        assert page.goto(server.url).status == 200
        assert project.name not in page.content()
        page.get_by_text("Sign out").click()
        expect(page.get_by_text("Sign in with home")).to_be_visible()
        assert tokens.member(token) is None


def test_the_command_signs_in_and_later_commands_use_that(local, gitea):
    with gated(local, gitea, signs_in=True) as gate, browser_page() as page:
        gate.status(gate.project.open(BUGGY), "failure")
        del local.env["MOOT_TOKEN"]
        local.env["XDG_CONFIG_HOME"] = str(local.folder / "settings")
        assert "moot login" in local("runs").err

        process = local.start("login")
        page.goto(next(line for line in process.stderr if line.startswith("http")).strip())
        at_the_forge(page, "author")
        page.get_by_text("Continue").click()
        page.wait_for_url(re.compile(r"/\?forge=home"))
        assert "as home:author" in local.wait(process).err
        assert [run["pull_request"] for run in local.json("runs").report] == [1]
        assert gate.author(local, "review").code == 1
        assert "does not cover" in local("review").err

        stolen = {"code": httpx2.URL(page.url).params["code"], "verifier": "another"}
        assert gate.server.http.post("/signin/home/token", json=stolen).status_code == 401
        forged = gate.server.http.get("/signin/home/callback?code=x&state=y")
        assert forged.status_code == 401

        # Another repository takes the name, and its readers inherit nothing until an admin says so.
        name = gate.project.name
        gate.project.call("PATCH", "", name=f"old-{name.partition('/')[2]}")
        gitea.call("POST", "/user/repos", name=name.partition("/")[2], private=False)
        gate.server.stop()
        gate.server.start()
        assert local.json("runs").report == []
        gate.server.command("token", "rebind", f"home:{name}")
        assert [run["pull_request"] for run in local.json("runs").report] == [1]
        assert "home:author" in gate.server.command("token", "list").stdout
        gate.server.command("token", "revoke", "home:author")
        assert local("runs").code == 2
