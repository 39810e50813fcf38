"""Gemini and Claude on Vertex AI, with Google's application default credentials."""

from functools import partial

import google.auth
from anthropic import AsyncAnthropicVertex
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google_cloud import GoogleCloudProvider

from moot_orchestrator.config.providers import vendor_of
from moot_worker.agents.builtin.connection import Connection
from moot_worker.gateway.limits import Halted

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
SIGN_IN_SECONDS = 20


def connect(connection: Connection) -> Model:
    endpoint, http = connection.endpoint, connection.http
    url, region = endpoint.url or None, endpoint.location.region
    claude = vendor_of(endpoint.known_model or endpoint.model) == "anthropic"
    if endpoint.key and claude:
        raise Halted("unconfigured", "Vertex takes a key only for Gemini; remove key_env")
    if endpoint.key:
        express = GoogleCloudProvider(api_key=endpoint.key, base_url=url, http_client=http)
        return connection.model(partial(GoogleModel, provider=express))
    credentials, project = _sign_in(endpoint.location.project)
    if claude:
        client = AsyncAnthropicVertex(
            region=region,
            project_id=project,
            credentials=credentials,
            base_url=url and f"{url}/v1",
            http_client=http,
        )
        anthropic = AnthropicProvider(anthropic_client=client)
        return connection.model(partial(AnthropicModel, provider=anthropic))
    provider = GoogleCloudProvider(
        credentials=credentials, project=project, location=region, base_url=url, http_client=http
    )
    return connection.model(partial(GoogleModel, provider=provider))


def _sign_in(project: str) -> tuple[Credentials, str]:
    """The first token is fetched here, for a clear error. The SDKs renew it when it expires."""
    try:
        credentials, own_project = google.auth.default(scopes=[SCOPE])
        credentials.refresh(partial(Request(), timeout=SIGN_IN_SECONDS))  # type: ignore[no-untyped-call]
    except TransportError as error:
        raise Halted("unavailable", f"cannot reach Google's sign-in: {error}") from None
    except GoogleAuthError as error:
        raise Halted("unauthorized", f"Google gave no token: {error.args[0]}") from None
    if not (project := project or own_project or ""):
        raise Halted("unconfigured", "no project: set GOOGLE_CLOUD_PROJECT, or project")
    return credentials, project
