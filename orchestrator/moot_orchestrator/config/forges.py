"""The shape of a `[forges.NAME]` table."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from moot_orchestrator.config.sections import AnyCase, Section, variable_name
from moot_orchestrator.records import Severity

_Variable = Annotated[str, AfterValidator(variable_name)]


def forge_url(text: str) -> str:
    """A refused address is not repeated, as it may hold a password."""
    host = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?"
    if not re.fullmatch(rf"https?://{host}(?:/[\w./~-]*)?", text, re.ASCII):
        raise ValueError("give its address as https://HOST, with no user or password")
    return text.rstrip("/")


class ForgeConfig(Section):
    kind: Annotated[Literal["github", "gitlab", "gitea"], AnyCase]
    """Which forge it is."""
    url: Annotated[str, AfterValidator(forge_url)]
    """The address of its pages."""
    token_env: _Variable | None = None
    """The variable that holds the token."""
    app_id: int | str | None = None
    """A GitHub App's id or client id. With `app_key_env`, it takes the place of a token."""
    app_key_env: _Variable | None = None
    """The variable with the text of the App's private key."""
    inline_from: Annotated[Severity, AnyCase] = "minor"
    """The least severity that gets a comment on its line. A blocker always does."""
    secret_env: _Variable | None = None
    """The variable with the webhook's secret."""
    client_id: str | None = None
    """That of an OAuth application, with which people sign in to the server."""
    client_secret_env: _Variable | None = None
    """The variable with that application's secret."""
    repositories: tuple[str, ...] = ()
    """Globs for the repositories that the server serves. They are fetched from `url`, and never
    from an address in a delivery."""
    dashboard_url: Annotated[str, AfterValidator(forge_url)] | None = None
    """The server's address in links. If unset, where the delivery was sent."""
    skip_drafts: bool = True
    """A draft waits for `/moot review`."""
    skip_bots: bool = True
    """A bot's request waits for `/moot review`."""
    skip_label: str = "no-review"
    """A label with the same effect. It does not stop or hide a review that has begun."""
    outsiders: Annotated[Literal["untrusted", "wait"], AnyCase] = "untrusted"
    """A request whose author has no write access always gets the `untrusted` preset. With `wait`,
    each of its commits first needs `/moot review`."""
    daily_cost: float = Field(default=25, gt=0)
    """Dollars for each repository and UTC day. Questions count too. Once you set it, every model
    needs a price."""
    daily_runs: int = Field(default=200, ge=1)
    """Runs for each repository and UTC day, which also bounds agents that have no price."""

    @model_validator(mode="after")
    def _one_way_to_sign_in(self) -> Self:
        if bool(self.app_id) != bool(self.app_key_env):
            raise ValueError("a GitHub App needs both app_id and app_key_env")
        if bool(self.client_id) != bool(self.client_secret_env):
            raise ValueError("signing in needs both client_id and client_secret_env")
        if self.app_id and (self.kind != "github" or self.token_env):
            raise ValueError('app_id needs kind = "github", and no token_env')
        return self
