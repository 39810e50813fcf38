"""The configuration that `moot init` writes."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from moot_orchestrator.config import cc_debate
from moot_orchestrator.config.files import read_keys_file
from moot_orchestrator.config.providers import PROVIDERS, SUGGESTED
from moot_orchestrator.config.schema import AgentConfig
from moot_orchestrator.errors import ConfigError
from moot_worker import agents

HEAD = """\
# Moot's configuration. `moot doctor` checks it; `moot review --dry-run` shows who would sit.
# No key goes here. Keys come from the environment, or from keys.env (mode 600) beside this file.
"""
ALLOW = """\
# The code goes only to these agents, providers and models, whatever a flag or a repository asks.
# To use another, add it here.
"""
CHOICES = """\
# With no seats chosen, each change sizes its own panel and deals it over the agents below.
# default_seats = ["executor", "skeptic"]
# verifier = "NAME"   # the agent that checks claims; unset: one from another vendor
"""
EXAMPLES = """\
# Any OpenAI-compatible server:
# [agents.NAME]
# model = "qwen3"
# base_url = "http://localhost:11434/v1"

# A company's cloud. Also "bedrock:MODEL_ID", "vertex:NAME" or "ollama:NAME".
# [agents.cloud]
# model = "azure:DEPLOYMENT"
# endpoint = "https://RESOURCE.openai.azure.com"

# A seat is an agent with a persona. One that bears a lens's name fills that lens.
# [seats.pentester]
# agent = "NAME"
# effort = "xhigh"

# [presets.quick]   # moot review --preset quick
# seats = ["auditor", "executor"]

# [review]
# fail_on = "major"
# exclude = ["vendor/"]
"""
WITH_LOGIN = "with your login, which the program can read in its sandbox"
GEMINI_LOGIN = (
    "Google no longer serves its login for individual accounts. Set GEMINI_API_KEY, or with a "
    "Code Assist licence, enable the agent in the configuration"
)


class FoundAgent(NamedTuple):
    name: str
    agent: AgentConfig
    about: str
    problem: str = ""


def find(keys: Mapping[str, str]) -> list[FoundAgent]:
    """The built-in agent for each provider that has a key, then the installed programs."""
    found = [
        FoundAgent(name, AgentConfig(model=SUGGESTED[name]), f"{SUGGESTED[name]}, with {variable}")
        for name, provider in PROVIDERS.items()
        if (variable := next(filter(keys.get, provider.key_names), ""))
    ]
    for name, agent in agents.discover(keys).items():
        with_login = agent.but(auth="login")
        problem = agents.load(agent.kind).problem(agent, keys)
        if problem and not agents.load(agent.kind).problem(with_login, keys):
            about = f"{name}, {WITH_LOGIN}"
            doubt = GEMINI_LOGIN if agent.kind == "gemini" else ""
            found.append(FoundAgent(name, with_login, about, doubt))
        else:
            found.append(FoundAgent(name, agent, f"{name}, with its provider's key", problem))
    return found


def fresh(chosen: list[FoundAgent], left: list[FoundAgent]) -> str:
    """Agents that are left out are written as comments, ready to be switched on."""
    parts = [HEAD, _allow(each.name for each in chosen), CHOICES]
    for each in (*chosen, *left):
        settings = each.agent.model_dump(mode="json", exclude_defaults=True)
        table = "\n".join(_toml(settings, ("agents", each.name))).strip() + "\n"
        about = f"{each.name} cannot run yet: {each.problem}" if each.problem else each.about
        parts.append(_comment(about) + (table if each in chosen else _comment(table)))
    return "\n".join([*parts, EXAMPLES])


def _allow(names: Iterable[str]) -> str:
    """With no agent it is a comment, so that --model still works."""
    listed = list(names)
    return ALLOW + (f"allow = {_value(listed)}\n" if listed else '# allow = ["NAME"]\n')


def converted(data: Mapping[str, Any], notes: list[str]) -> str:
    about = _comment("\n".join(["Converted from cc-debate's configuration.", *notes]))
    return "\n".join(
        [HEAD, about, _allow(data.get("agents", ())), "\n".join(_toml(data)).strip(), ""]
    )


def is_taken(path: Path) -> bool:
    """False if there is no file, or only an empty one, or one that `moot init` left empty."""
    if not path.exists():
        return False
    try:
        text = path.read_text("utf-8")
        return bool(text.strip()) and not (text.startswith(HEAD) and not tomllib.loads(text))
    except (OSError, ValueError):
        return True


def save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}. Name another with --config."
        ) from None


def copy_keys(source: Path, path: Path) -> list[str]:
    """Add the keys of a cc-debate configuration that this keys.env lacks, and name them."""
    present = read_keys_file(path)
    new = {name: key for name, key in cc_debate.read_keys(source).items() if name not in present}
    if new:
        try:
            with open(path, "a", encoding="utf-8", opener=_private) as file:
                file.write("\n" if file.tell() else "")
                file.writelines(f"{name}={_value(key)}\n" for name, key in new.items())
        except OSError as error:
            raise ConfigError(f"Cannot add the keys to {path}: {error.strerror}.") from None
    return list(new)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _comment(text: str) -> str:
    return "".join(f"# {''.join(filter(str.isprintable, line))}\n" for line in text.splitlines())


def _toml(table: Mapping[str, Any], place: tuple[str, ...] = ()) -> Iterator[str]:
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    if place and not inner:
        bare = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key) for key in place)
        yield f"\n[{'.'.join(bare)}]"
    yield from (f"{key} = {_value(value)}" for key, value in table.items() if key not in inner)
    for key, value in inner.items():
        yield from _toml(value, (*place, key))


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return json.dumps(whole, ensure_ascii=False).replace("\x7f", "\\u007f")
