"""The model providers that the built-in agent knows, and who makes which model."""

import re
from collections.abc import Mapping
from typing import NamedTuple

SUGGESTED = {
    "openai": "openai:gpt-6.2-sol",
    "anthropic": "anthropic:claude-opus-5-5",
    "google": "google:gemini-3.1-pro-preview",
    "deepseek": "deepseek:deepseek-v4-pro",
    "openrouter": "openrouter:deepseek/deepseek-v4-pro",
}
"""The model that Moot suggests for each provider. A test holds these to pydantic-ai's list."""


class Provider(NamedTuple):
    key_names: tuple[str, ...]
    url: str
    url_name: str
    """The variable that points this provider's traffic, key included, at a proxy."""

    def key(self, keys: Mapping[str, str]) -> str:
        return next((keys[name] for name in self.key_names if keys.get(name)), "")

    def endpoint(self, keys: Mapping[str, str]) -> str:
        return keys.get(self.url_name) or self.url


PROVIDERS = {
    "openai": Provider(("OPENAI_API_KEY",), "https://api.openai.com/v1", "OPENAI_BASE_URL"),
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY",), "https://api.anthropic.com", "ANTHROPIC_BASE_URL"
    ),
    "google": Provider(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
    ),
    "openrouter": Provider(
        ("OPENROUTER_API_KEY",), "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL"
    ),
    "deepseek": Provider(("DEEPSEEK_API_KEY",), "https://api.deepseek.com", "DEEPSEEK_BASE_URL"),
}
KEY_NAMES = tuple(name for provider in PROVIDERS.values() for name in provider.key_names)


class Platform(NamedTuple):
    """A provider that serves other makers' models, at an address of the user's own."""

    key_names: tuple[str, ...]
    """These are optional: without a key, a cloud's SDK finds the credentials."""
    url_names: tuple[str, ...]
    region_names: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """The keys of an agent that it takes, beside `endpoint`."""


PLATFORMS = {
    "azure": Platform(("AZURE_OPENAI_API_KEY",), ("AZURE_OPENAI_ENDPOINT",)),
    "bedrock": Platform(
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
        ("AWS_REGION", "AWS_DEFAULT_REGION"),
        ("region", "profile"),
    ),
    "vertex": Platform(
        (), ("GOOGLE_VERTEX_BASE_URL",), ("GOOGLE_CLOUD_LOCATION",), ("region", "project")
    ),
    "ollama": Platform(("OLLAMA_API_KEY",), ("OLLAMA_BASE_URL", "OLLAMA_HOST")),
}
PROVIDER_NAMES = (*PROVIDERS, *PLATFORMS)

_VENDORS = {
    "openai": r"gpt|codex|\bo\d\b",
    "anthropic": r"claude|opus|sonnet|haiku|fable",
    "google": r"gemini|gemma",
    "deepseek": r"deepseek",
    "alibaba": r"qwen",
    "meta": r"\bllama",
    "mistral": r"[a-z]+stral",
    "xai": r"grok",
    "moonshot": r"kimi",
}


def split_model(model: str) -> tuple[str, str]:
    """`openai:gpt-5.5` as its provider and name. The provider is empty if it is not known."""
    provider, _, name = model.partition(":")
    return (provider, name) if provider in PROVIDER_NAMES and name else ("", model)


def vendor_of(model: str) -> str:
    """Who makes a model, whichever provider serves it; empty if its name does not tell."""
    return next((v for v, pattern in _VENDORS.items() if re.search(pattern, model.lower())), "")


def strength(model: str | None) -> int:
    """A model's tier, by the words that vendors use in names. It is no measure of quality."""
    words = set(re.findall(r"[a-z]+", (model or "").lower()))
    if words & {"mini", "nano", "haiku", "flash", "lite", "small"}:
        return 0
    return 2 if words & {"opus", "fable", "pro", "ultra", "max"} else 1
