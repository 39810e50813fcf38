"""Amazon Bedrock's Converse API, with a Bedrock key or whatever credentials boto3 finds."""

import os
import ssl
from collections.abc import Iterator
from functools import partial
from typing import Any

import boto3
import httpx2
from botocore import UNSIGNED, exceptions
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from pydantic_ai.models import Model
from pydantic_ai.models.bedrock import BedrockConverseModel, BedrockModelSettings
from pydantic_ai.providers.bedrock import BedrockProvider

from moot_orchestrator.config.providers import split_model, vendor_of
from moot_worker.agents.builtin.connection import Connection
from moot_worker.gateway.endpoints import Endpoint
from moot_worker.gateway.limits import Halted

MAX_OUTPUT_TOKENS = 40_000
"""Bedrock takes this from the minute's quota as a request starts, or else the model's maximum.

It leaves room for a reply after the largest budget for thinking, which is 32,768 tokens.
"""


def connect(connection: Connection) -> Model:
    endpoint = connection.endpoint
    client = _client(endpoint)
    connection.resources.callback(client.close)
    bundle = os.environ.get("AWS_CA_BUNDLE")
    options = {"verify": ssl.create_default_context(cafile=bundle)} if bundle else {}
    http = connection.blocking_client(**options)
    client.meta.events.register("before-sign", partial(_complete, endpoint))
    client.meta.events.register("before-send", partial(_send, endpoint, http))
    provider = BedrockProvider(bedrock_client=client)
    known, settings = endpoint.model, BedrockModelSettings()
    if endpoint.known_model:
        listed_by, name = split_model(endpoint.known_model)
        known = name if listed_by == "bedrock" else f"{vendor_of(name)}.{name}"
        settings["bedrock_inference_profile"] = endpoint.model
    # Asking for more than a model's maximum is an error, and only Claude's is known.
    if (provider.model_profile(known) or {}).get("anthropic_max_output_tokens"):
        settings["max_tokens"] = MAX_OUTPUT_TOKENS
    return BedrockConverseModel(known, provider=provider, settings=settings)


def _client(endpoint: Endpoint) -> Any:
    """A session for each turn, so that a worker sees credentials that were rotated on disk."""
    where = endpoint.location
    # Moot retries, and with a key there is nothing to sign.
    signature = UNSIGNED if endpoint.key else "v4"
    config = Config(retries={"total_max_attempts": 1}, signature_version=signature)
    try:
        session = boto3.Session(
            region_name=where.region or None, profile_name=where.profile or None
        )
        if not session.region_name:
            raise Halted("unconfigured", "no region: set AWS_REGION, or region for this agent")
        if not endpoint.key:
            if not (credentials := session.get_credentials()):
                raise Halted("unauthorized", "no AWS credentials were found")
            credentials.get_frozen_credentials()
        return session.client("bedrock-runtime", endpoint_url=endpoint.url or None, config=config)
    except (exceptions.ProfileNotFound, exceptions.InvalidRegionError) as error:
        raise Halted("unconfigured", f"{error}; correct the agent or ~/.aws/config") from None
    except (exceptions.BotoCoreError, exceptions.ClientError, OSError, ValueError) as error:
        # The message can hold what a credential command printed.
        reason = type(error).__name__
        raise Halted("unauthorized", f"AWS gave no credentials ({reason})") from None


def _complete(endpoint: Endpoint, request: Any, **_: Any) -> None:
    request.url = endpoint.with_query(request.url)
    bearer = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    for name, value in {**bearer, **endpoint.headers}.items():
        del request.headers[name]
        request.headers[name] = value


def _send(endpoint: Endpoint, http: httpx2.Client, request: Any, **_: Any) -> Any:
    """Send the signed request with Moot's client, because botocore's has no SOCKS."""
    headers = httpx2.Headers(dict(request.headers))
    # AWS repeats the session's token in its error about a wrong signature.
    endpoint.secrets.add(headers.get("x-amz-security-token", ""))
    try:
        reply = http.request(request.method, request.url, headers=headers, content=request.body)
    except httpx2.HTTPError as error:
        raise exceptions.HTTPClientError(error=error) from error
    return AWSResponse(request.url, reply.status_code, dict(reply.headers), _Body(reply.content))


class _Body:
    """A response's content, as botocore reads it."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def stream(self) -> Iterator[bytes]:
        yield self._content

    def close(self) -> None:
        """The whole reply has been read, a streamed one too, so no connection is open."""
