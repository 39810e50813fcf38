"""cc-debate's debate-acpx.json and debate-keys.json, in Moot's terms."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from moot_orchestrator.config import personas
from moot_orchestrator.config.checks import checked, nearest, read_secret, read_text
from moot_orchestrator.config.providers import PROVIDERS, vendor_of
from moot_orchestrator.config.sections import AnyCase, Section
from moot_orchestrator.errors import ConfigError

KINDS = {
    "codex": "codex",
    "codex-exec": "codex",
    "claude": "claude",
    "opus": "claude",
    "gemini": "gemini",
    "antigravity": "agy",
    "opencode": "opencode",
}
USES_LOGIN = "use your login."
LOGINS = {"codex": "openai", "claude": "anthropic", "gemini": "google"}
EFFORTS = {"none": "low", "minimal": "low", "max": "xhigh"}
SKEPTICS = {"fable": "skeptic-behaviour", "opus": "skeptic-arithmetic"}
# No other provider: cc-debate's LiteLLM launchers also say `openai/...`, and mean a local proxy.
_LAUNCHED_MODEL = re.compile(r'"model"\s*:\s*"(openrouter|deepseek)/([\w./:-]+)"')


def _listed(value: object) -> object:
    models = value if isinstance(value, list) else [value]
    return [model for model in models if model is not False and model is not None]


Models = Annotated[
    tuple[Annotated[Literal["opus", "sonnet", "fable", "auto"], AnyCase], ...],
    BeforeValidator(_listed),
]


class Reviewer(Section):
    agent: Annotated[str, Field(min_length=1), AnyCase]
    timeout: float = Field(default=120, gt=0, le=6 * 3600)
    retries: int = Field(default=1, ge=0, le=10)
    mode: Annotated[Literal["session", "exec"], AnyCase] = "session"
    model: str = ""
    model_id: str = ""
    effort: Annotated[
        Literal["", "none", "minimal", "low", "medium", "high", "xhigh", "max"], AnyCase
    ] = ""
    system_prompt: str = ""


class Preset(Section):
    description: str = ""
    reviewers: tuple[str, ...] = ()
    claude_reviewers: dict[str, Models] | None = None


class CcDebateFile(Section):
    reviewers: dict[str, Reviewer] = Field(default_factory=dict)
    default_reviewers: tuple[str, ...] = ()
    claude_reviewers: dict[str, Models] = Field(default_factory=dict)
    presets: dict[str, Preset] = Field(default_factory=dict)


def convert(path: Path, keys: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    """The file as a parsed moot.toml, and a warning for each thing that Moot does otherwise."""
    debate = checked(CcDebateFile, _parse(read_text(path), path), str(path))
    lists = {f"presets.{name}.reviewers": p.reviewers for name, p in debate.presets.items()}
    for place, names in ({"default_reviewers": debate.default_reviewers} | lists).items():
        for name in names:
            if name.lower() not in map(str.lower, debate.reviewers):
                hint = nearest(name, list(debate.reviewers))
                raise ConfigError(f"{path}: {place}: no reviewer is named {name!r}. {hint}")

    converter = _Converter(path.parent, keys)
    usual = {*map(str.lower, debate.default_reviewers or debate.reviewers), *personas.NAMES}
    for name, reviewer in debate.reviewers.items():
        converter.add(name, reviewer, reserve=name.lower() not in usual)
    pool = [seat["agent"] for seat in converter.seats.values() if "reserve" not in seat]
    teammates = converter.add_claude(debate.claude_reviewers, "extra")
    presets = {}
    for name, preset in debate.presets.items():
        own = preset.claude_reviewers
        seats = [
            *preset.reviewers,
            *(teammates if own is None else converter.add_claude(own, "reserve")),
        ]
        presets[name] = _non_empty(description=preset.description) | {"seats": seats}
    data = _non_empty(
        plan_seats=list(debate.default_reviewers),
        pool=list(dict.fromkeys(pool)),
        agents=converter.agents,
        seats=converter.seats,
        presets=presets,
    )
    return data, list(dict.fromkeys(converter.notes))


def read_keys(config: Path) -> dict[str, str]:
    """The keys under ~/.claude, then those beside the file, by their variables' names."""
    keys = {}
    for folder in (Path.home() / ".claude", config.parent):
        path = folder / "debate-keys.json"
        found = _parse(read_secret(path), path) if path.is_file() else {}
        if not (isinstance(found, dict) and all(isinstance(key, str) for key in found.values())):
            raise ConfigError(f'{path} must map providers to keys, as in {{"deepseek": "KEY"}}.')
        for provider, key in found.items():
            keys[re.sub(r"[^A-Z0-9]", "_", provider.upper()) + "_API_KEY"] = key.strip()
    return {name: key for name, key in keys.items() if key}


class _Converter:
    def __init__(self, folder: Path, keys: Mapping[str, str]) -> None:
        self._folder = folder
        self._keys = keys
        self._teammates: dict[tuple[str, str, bool], str] = {}
        self.agents: dict[str, dict[str, Any]] = {}
        self.seats: dict[str, dict[str, Any]] = {}
        self.notes: list[str] = []

    def add(self, name: str, reviewer: Reviewer, *, reserve: bool) -> None:
        if reviewer.effort in EFFORTS:
            self.notes.append(f"The effort {reviewer.effort} runs as {EFFORTS[reviewer.effort]}.")
        self.seats[name] = {
            "agent": self._agent(reviewer.agent, reviewer.model, reviewer.model_id),
            **reviewer.model_dump(include={"timeout", "retries", "mode"}),
            **_non_empty(
                effort=EFFORTS.get(reviewer.effort, reviewer.effort),
                reserve=reserve,
                prompt=reviewer.system_prompt.strip(),
            ),
        }

    def add_claude(self, wanted: Mapping[str, tuple[str, ...]], flag: str) -> list[str]:
        """Add Claude seats and return their names. `flag` keeps new ones off the usual panel."""
        names = [
            self._teammate(persona, model, flag)
            for persona, models in wanted.items()
            for model in models
        ]
        return list(dict.fromkeys(names))

    def _teammate(self, persona: str, model: str, flag: str) -> str:
        auto = model == "auto"
        if persona.lower() in personas.NAMES:
            persona = persona.lower()
        elif auto:
            self.notes.append(
                f'{persona} is "auto" but names no paths or words, so it always sits.'
            )
        if persona == "skeptic":
            persona = SKEPTICS.get(model, persona)
        if model == "fable":
            self.notes.append(
                "fable falls back to opus, as Moot cannot tell whether your account has it."
            )
        if (persona, model) == ("pentester", "sonnet"):
            self.notes.append("The Claude pentester is moved from sonnet to opus.")
        model = "sonnet" if model == "sonnet" and persona != "pentester" else "opus"
        if known := self._teammates.get((persona, model, auto)):
            return known
        name = _unused(f"claude-{Path(persona).stem}-{'auto' if auto else model}", self.seats)
        self._teammates[persona, model, auto] = name
        if persona not in personas.NAMES and not persona.startswith("~"):
            persona = str(self._folder / persona)
        self.seats[name] = {"agent": self._agent("claude", model), "persona": persona, flag: True}
        if auto:
            self.seats[name]["when"] = "auto"
        return name

    def _agent(self, program: str, model: str, label: str = "") -> str:
        kind = KINDS.get(program, "acp")
        if kind == "agy" and " " in model:
            self.notes.append(
                f"{model!r} is a display name, and Moot needs a model's id; agy runs its default."
            )
            model = ""
        name = "-".join(filter(None, [program, model]))
        if program == "opus":
            model = model or "opus"
        if kind == "acp" and (launched := _launched_model(program)):
            kind, model = "opencode", launched
        acp_program = program if kind == "acp" else ""
        agent = _non_empty(kind=kind, program=acp_program, model=model, vendor=vendor_of(label))
        if kind in LOGINS and not PROVIDERS[LOGINS[kind]].key(self._keys):
            agent["auth"] = "login"
            self.notes.append(f"No {LOGINS[kind]} key is set, so {kind} seats {USES_LOGIN}")
        existing = next((n for n, same in self.agents.items() if same == agent), "")
        name = existing or _unused(name, self.agents)
        self.agents[name] = agent
        return name


def _launched_model(program: str) -> str:
    """The model of cc-debate's opencode launcher, which could not read its key in a sandbox."""
    try:
        script = (Path.home() / ".acpx" / "agents" / program / "start.sh").read_text("utf-8")
    except (OSError, ValueError):
        return ""
    found = _LAUNCHED_MODEL.search(script)
    return f"{found[1]}:{found[2]}" if found and "baseURL" not in script else ""


def _unused(wanted: str, taken: Mapping[str, object]) -> str:
    name = re.sub(r"[^\w.]+", "-", wanted)
    names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def _non_empty(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _parse(text: str, path: Path) -> object:
    try:
        return _uncommented(from_json(text))
    except ValueError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None


def _uncommented(value: object) -> object:
    """Drop the keys that start with `_`, which are comments, and those whose value is null."""
    if not isinstance(value, dict):
        return value
    return {k: _uncommented(v) for k, v in value.items() if k[:1] != "_" and v is not None}
