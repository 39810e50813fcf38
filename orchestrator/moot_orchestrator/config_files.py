"""Reading the user's configuration, the repository's, and the keys."""

import difflib
import os
import posixpath
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import platformdirs
from dotenv import dotenv_values
from pydantic import ValidationError

from moot_orchestrator import personas
from moot_orchestrator.changes.records import Tree
from moot_orchestrator.config import (
    AgentConfig,
    ClusterConfig,
    Config,
    PresetConfig,
    ReviewConfig,
    SandboxConfig,
    SeatConfig,
    Section,
    overlay,
)
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.settings import Settings

HOST_ONLY = ("agents", "sandbox", "cluster")
_SECTIONS: dict[str, type[Section]] = {
    "agents": AgentConfig,
    "seats": SeatConfig,
    "presets": PresetConfig,
    "review": ReviewConfig,
    "sandbox": SandboxConfig,
    "cluster": ClusterConfig,
}


def nearest(word: str, known: Sequence[str]) -> str:
    """The end of a message about an unknown name."""
    close = difflib.get_close_matches(word.lower(), known, 1, 0.5)
    return f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known) or 'none'}."


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def load_config(
    settings: Settings,
    *,
    models: Sequence[str] = (),
    base_url: str | None = None,
    sandbox: str | None = None,
) -> Config:
    """The user's file, under the flags. Each `--model` becomes an agent of that name."""
    path = settings.config_path
    data: dict[str, Any] = {}
    if settings.config or path.exists():
        data = _parse(read_text(path), str(path))
        _inline_personas(data, str(path), lambda name: _persona_file(path.parent, name))
    if base_url and not models:
        raise ConfigError("--base-url needs --model, with that server's name for the model.")
    flags: dict[str, Any] = {"sandbox": {"backend": sandbox}} if sandbox else {}
    flags["agents"] = {
        model: {"model": model, "base_url": base_url}
        for model in models
        if base_url or model not in data.get("agents", {})
    }
    return validate(overlay(data, flags), "The command line")


def with_repository(config: Config, base: Tree) -> tuple[Config, list[str]]:
    """Lay the base commit's moot.toml over a configuration. Also returns notes for the report."""
    text = base.read("moot.toml")
    if text is None:
        return config, []
    where = "The base commit's moot.toml"
    data = _parse(text.removeprefix("\ufeff"), where, ignore=HOST_ONLY)
    notes = [
        f"[{name}] in the repository's moot.toml is ignored: only your own configuration may "
        "define commands, endpoints, keys, mounts or sandbox policy."
        for name in HOST_ONLY
        if data.pop(name, None) is not None
    ]
    _inline_personas(data, where, lambda name: base.read(posixpath.normpath(name)))
    return validate(overlay(config.model_dump(), data), where), notes


def load_keys(settings: Settings) -> dict[str, str]:
    """The environment, over keys.env beside the user's configuration."""
    keys: dict[str, str] = {}
    for folder in (platformdirs.user_config_path("moot"), settings.config_path.parent):
        path = folder / "keys.env"
        if not path.is_file():
            continue
        if path.stat().st_mode & 0o077:
            raise ConfigError(f"Others can read {path}. Run: chmod 600 {path}")
        try:
            values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"Cannot read {path} as UTF-8 text: {error}") from None
        keys |= {name: value for name, value in values.items() if value}
    return keys | {name: value for name, value in os.environ.items() if value}


def validate(data: dict[str, Any], where: str) -> Config:
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        # An unknown key first: a misspelt one also shows up as a missing one.
        problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    place = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        if place[-1].lower().endswith(("key", "token")):
            advice = "Keys never go here: use the environment or keys.env, and key_env to name one."
        else:
            section = _SECTIONS[place[0]] if len(place) > 1 else Config
            advice = nearest(place[-1], list(section.model_fields))
        raise ConfigError(f"{where}: unknown key {'.'.join(place)!r}. {advice}")
    message = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "list")
    raise ConfigError(f"{where}: {'.'.join(place)}: {message}.")


def _parse(text: str, where: str, ignore: Sequence[str] = ()) -> dict[str, Any]:
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{where} is not valid TOML: {error}.") from None
    validate({key: value for key, value in data.items() if key not in ignore}, where)
    return data


def _persona_file(folder: Path, name: str) -> str | None:
    path = folder / Path(name).expanduser()
    return read_text(path) if path.is_file() else None


def _inline_personas(data: dict[str, Any], where: str, read: Callable[[str], str | None]) -> None:
    """Replace a persona's path by its text now, while it is known whose file names it."""
    for name, seat in data.get("seats", {}).items():
        persona = seat.get("persona")
        if not persona or persona.lower() in personas.NAMES:
            continue
        text = read(persona)
        if text is None or not text.strip():
            raise ConfigError(
                f"{where}: seats.{name}.persona: {persona!r} is neither a built-in persona nor a "
                f"file with text in it. {nearest(persona, personas.NAMES)}"
            )
        del seat["persona"]
        seat["prompt"] = "\n".join(text.removeprefix("\ufeff").splitlines()).strip()
