"""Reading the user's configuration, the repository's, and the keys."""

import contextlib
import io
import os
import posixpath
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import platformdirs
from dotenv.parser import parse_stream

from moot_orchestrator.config import personas
from moot_orchestrator.config.checks import checked, nearest, read_secret, read_text
from moot_orchestrator.config.schema import UNTRUSTED, Config, ConfigFile, overlay
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.masking import hold

HOST_ONLY = ("allow", "agents", "pool", "sandbox", "cluster", "forges")


def is_cc_debate(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def load_config(
    settings: Settings,
    *,
    models: Sequence[str] = (),
    base_url: str | None = None,
    sandbox: str | None = None,
) -> Config:
    """The user's file, overridden by the flags. Each `--model` becomes an agent of that name."""
    path = settings.config_path
    data: dict[str, Any] = {}
    notes: list[str] = []
    if is_cc_debate(path):
        from moot_orchestrator.config import cc_debate

        data, notes = cc_debate.convert(path, load_keys(settings))
    elif settings.config or path.exists():
        data = _parse(read_text(path), str(path))
    _inline_personas(data, str(path), lambda name: _persona_file(path.parent, name))
    if base_url and not models:
        raise ConfigError("--base-url needs --model, with that server's name for the model.")
    if base_url and "allow" in data:
        raise ConfigError(
            f"`allow` in {path} does not cover --base-url, so {', '.join(models)} cannot sit. "
            "Define [agents.NAME] there with that base_url, add NAME to `allow`, and pass "
            "--model NAME."
        )
    flags: dict[str, Any] = {"sandbox": {"backend": sandbox}} if sandbox else {}
    flags["agents"] = {
        model: {"model": model, "base_url": base_url}
        for model in models
        if base_url or model not in data.get("agents", {})
    }
    config = validate(overlay(data, flags), "The command line").but(notes=tuple(notes))
    with contextlib.suppress(ConfigError):  # Whatever needs the keys reports a broken file.
        hold(load_keys(settings), _key_variables(config))
    return config


def _key_variables(config: Config) -> set[str]:
    agents, forges = config.agents.values(), config.forges.values()
    names = [agent.key_env for agent in agents]
    names += [h.env for agent in agents for h in agent.headers.values() if not isinstance(h, str)]
    names += [name for f in forges for name in (f.token_env, f.app_key_env, f.secret_env)]
    names += [forge.client_secret_env for forge in forges]
    return set(filter(None, names))


def with_repository(config: Config, read: Callable[[str], str | None]) -> tuple[Config, list[str]]:
    """Lay the base commit's moot.toml over a configuration. Also returns notes for the report.

    `read` gives a file of that commit.
    """
    notes = list(config.notes)
    text = read("moot.toml")
    if text is None:
        return config, notes
    where = "The base commit's moot.toml"
    data = _parse(text.removeprefix("\ufeff"), where, ignore=HOST_ONLY)
    notes += [
        f"[{name}] in the repository's moot.toml is ignored: only your own configuration may "
        "define commands, endpoints, keys, mounts, sandbox policy or where the code may go."
        for name in _drop_forbidden(data, config)
    ]
    _inline_personas(data, where, lambda name: read(posixpath.normpath(name)))
    return validate(overlay(config.model_dump(exclude={"notes"}), data), where), notes


def _drop_forbidden(data: dict[str, Any], config: Config) -> list[str]:
    """Remove what a repository's file may not set, and return the names of what was removed."""
    ignored = [name for name in HOST_ONLY if data.pop(name, None) is not None]
    presets, seats = data.get("presets", {}), data.get("seats", {})
    for name in [name for name in presets if name.lower() == UNTRUSTED]:
        del presets[name]
        ignored.append(f"presets.{name}")
    for name, seat in list(seats.items()):
        if name in config.seats and not config.seats[name].repo_access:
            del seats[name]
            ignored.append(f"seats.{name}")
        elif not config.may_read(seat.get("agent", "")):
            seat["repo_access"] = False
    return ignored


def load_keys(settings: Settings) -> dict[str, str]:
    """The keys from keys.env beside the user's configuration, overridden by the environment."""
    keys: dict[str, str] = {}
    if is_cc_debate(settings.config_path):
        from moot_orchestrator.config import cc_debate

        keys = cc_debate.read_keys(settings.config_path)
    for folder in (platformdirs.user_config_path("moot"), settings.config_path.parent):
        keys |= read_keys_file(folder / "keys.env")
    keys |= {name: value for name, value in os.environ.items() if value}
    hold(keys)
    return keys


def read_keys_file(path: Path) -> dict[str, str]:
    keys = {}
    text = read_secret(path) if path.is_file() else ""
    for entry in parse_stream(io.StringIO(text)):
        if entry.error or (entry.key and entry.value is None):
            # The line is not quoted, as it may hold a key.
            source = entry.original.string
            line = entry.original.line + source[: -len(source.lstrip())].count("\n")
            raise ConfigError(f"{path}, line {line}: write NAME=value, or start a comment with #.")
        if entry.key and entry.value:
            keys[entry.key] = entry.value
    return {name.upper(): value for name, value in keys.items()} | keys


def validate(data: dict[str, Any], where: str) -> Config:
    return Config(**dict(checked(ConfigFile, data, where)))


def _parse(text: str, where: str, ignore: Sequence[str] = ()) -> dict[str, Any]:
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{where} is not valid TOML: {error}.") from None
    validate({key: value for key, value in data.items() if key not in ignore}, where)
    return data


def _persona_file(folder: Path, name: str) -> str | None:
    try:
        path = folder / Path(name).expanduser()
        return read_text(path) if path.is_file() else None
    except (OSError, RuntimeError):  # Too long for a path, or no such user's home.
        return None


def _inline_personas(data: dict[str, Any], where: str, read: Callable[[str], str | None]) -> None:
    """Replace a persona's path by its text now, while it is known whose file names it."""
    for name, seat in data.get("seats", {}).items():
        persona = seat.get("persona")
        if not persona or persona.lower() in personas.NAMES:
            continue
        text = read(persona)
        if text is None or not text.strip():
            raise ConfigError(
                f"{where}: seats.{name}.persona: {persona[:200]!r} is neither a built-in persona "
                f"nor a file with text in it. {nearest(Path(persona).stem, personas.NAMES)}"
            )
        del seat["persona"]
        seat["prompt"] = "\n".join(text.removeprefix("\ufeff").splitlines()).strip()
