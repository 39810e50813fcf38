"""Azure OpenAI and AI Foundry, with a key or with Entra ID."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast
from urllib.parse import parse_qs

import anyio.to_thread
from openai import AsyncAzureOpenAI, AsyncOpenAI
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.azure import AzureProvider

from moot_orchestrator.config.providers import vendor_of
from moot_worker.agents.builtin.connection import Connection
from moot_worker.agents.builtin.providers.openai import responses_model
from moot_worker.gateway.limits import Halted

SCOPE = "https://cognitiveservices.azure.com/.default"


def connect(connection: Connection) -> Model:
    endpoint, http = connection.endpoint, connection.http
    # The portal shows the resource's address with several paths after it.
    resource = f"{endpoint.url}/".partition("/openai/")[0].rstrip("/")
    version = parse_qs(endpoint.query).get("api-version", [""])[0]
    dated = version[:1].isdigit()
    token = None if endpoint.key else _entra_token(connection)
    client: AsyncOpenAI
    if dated:
        client = AsyncAzureOpenAI(
            azure_endpoint=resource,
            api_version=version,
            api_key=endpoint.key or None,
            azure_ad_token_provider=token,
            http_client=http,
        )
    else:
        url = f"{resource}/openai/v1"
        client = AsyncOpenAI(base_url=url, api_key=token or endpoint.key, http_client=http)
    connection.send_only("api-key" if dated and endpoint.key else "authorization")
    # The provider itself uses the plain client for the v1 API, but its signature does not say so.
    provider = AzureProvider(openai_client=cast(AsyncAzureOpenAI, client))
    openai_made = vendor_of(endpoint.known_model or endpoint.model) == "openai"
    if endpoint.api == "responses" or (not endpoint.api and openai_made and not dated):
        return connection.model(responses_model(provider))
    return connection.model(partial(OpenAIChatModel, provider=provider))


def _entra_token(connection: Connection) -> Callable[[], Awaitable[str]]:
    """The SDK calls this before each request, and it renews a token that is about to expire."""
    from azure.core.exceptions import AzureError
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    try:
        credential = connection.resources.enter_context(DefaultAzureCredential())
    except ValueError as error:
        raise Halted("unconfigured", f"Entra ID is set up wrongly: {error}") from None
    current = get_bearer_token_provider(credential, SCOPE)

    async def token() -> str:
        try:
            return await anyio.to_thread.run_sync(current, abandon_on_cancel=True)
        except AzureError as error:
            reasons = " ".join(str(error).split())
            raise Halted("unauthorized", f"Entra ID gave no token: {reasons}") from None

    return token
