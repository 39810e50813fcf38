"""What is stored about a run. Every record is frozen, and travels as JSON."""

import hashlib
import json
import shlex
import time
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Effort = Literal["low", "medium", "high", "xhigh"]
Severity = Literal["critical", "major", "minor", "nit"]
Role = Literal["read", "write", "admin"]
"""What somebody may do in a repository. `read` also stands for no access."""
Verdict = Literal["APPROVED", "REVISE", "SPLIT", "INCOMPLETE"]
RunState = Literal["running", "paused", "finished", "interrupted", "cancelled", "crashed"]
StepState = Literal["queued", "running", "done", "failed"]
Failure = Literal[
    "blank",  # no reply
    "invalid",  # a reply that does not fit its schema, an echo, or an error message
    "refused",
    "cut_off",  # at the token limit or the output cap
    "tools_failed",  # every tool call failed, so the agent saw nothing
    "crashed",  # a non-zero exit, a signal, or a lost worker
    "unavailable",  # the provider is down or rate-limiting
    "unauthorized",
    "quota",
    "rejected",  # the provider refused the request for another reason
    "too_long",  # the prompt does not fit the model's window
    "unconfigured",
    "timed_out",
    "budget",
    "stopped",  # cancelled or interrupted
]

INSTEAD = "/instead/"
"""In a step's key: after it comes the agent that took the step over."""
OVERDUE = "the deadline has passed; resume to go on"


def digest(*parts: object) -> str:
    """A stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Record(BaseModel):
    # Deferred, because building every validator at import would slow each command's start.
    # Cached string values would outlive a large replay, and keep its memory from being given back.
    model_config = ConfigDict(frozen=True, defer_build=True, cache_strings="keys")

    def but(self, **changes: Any) -> Self:
        """A copy with these fields replaced."""
        return self.model_copy(update=changes)


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The input tokens that the provider read from its prompt cache."""
    cost_usd: float | None = 0.0
    """None when the cost of any part is unknown."""
    priced_usd: float = 0.0
    """The cost of the parts that have a price: a lower bound, and what budgets count."""

    @classmethod
    def measured(
        cls, input_tokens: int = 0, output_tokens: int = 0, cost_usd: float | None = None
    ) -> Self:
        return cls(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cost_usd=cost_usd,
            priced_usd=cost_usd or 0.0,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        priced = round(self.priced_usd + other.priced_usd, 9)
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost_usd=None if None in (self.cost_usd, other.cost_usd) else priced,
            priced_usd=priced,
        )


class Price(Record):
    """Dollars for a million tokens. Cached tokens with no price of their own cost `input`."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cache_read: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    cache_write: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class Offer(Record):
    """What a submitter may know of an agent: no command, path, URL or key.

    An offer named `openai:*` stands for any model of that provider.
    """

    name: str
    kind: str = "api"
    model: str | None = None
    vendor: str = ""
    """Who made the model. Panels mix vendors, and a verifier comes from another one."""
    provider: str = ""
    """Whose rate limit a turn counts against."""
    queue: str = ""
    """The name under which workers offer it: its own, or its provider's wildcard."""
    definition: str = ""
    """A hash of the agent's configuration."""
    sandbox: str = "none"
    context_tokens: int | None = None
    problem: str = ""
    """Why it cannot run, with the remedy; empty when it can."""
    remote: bool = False
    """Whether its model is on another machine than the agent, which --no-net rules out."""
    suffixes: tuple[str, ...] = ()
    """The endings of the only files that it can read. Empty: it reads any."""
    price: Price | None = None
    """The configured price, which beats the published one."""
    login: bool = False
    """Whether it uses a subscription, and so spends nothing through Moot."""
    known_model: str | None = None
    """The published model behind a deployment's own name."""
    recipient: str = ""
    """Who gets the code, in words that hold no address. Empty if it stays with Moot."""
    reaches: str = ""
    """`PROVIDER:NAME`, if its requests can go only to that provider. The name may be empty."""
    forbidden: bool = False
    """Whether its problem is that an `allow` list does not cover it."""
    allow: tuple[str, ...] | None = None
    """For a provider's wildcard: the entries of its host's `allow` that name that provider."""

    @property
    def listed_model(self) -> str | None:
        """The name under which to look up its price, window and strength."""
        return self.known_model or self.model

    def reads(self, path: str) -> bool:
        return not self.suffixes or path.endswith(self.suffixes)


class Seat(Record):
    """An agent and a persona."""

    name: str
    agent: Offer
    persona: str = ""
    """The persona's text. Flows put it into their prompts."""
    lens: str = ""
    """The name of the built-in persona, if it is one."""
    effort: Effort | None = None
    timeout: float = 900
    retries: int = 1
    repo_access: bool = True
    mode: Literal["exec", "session"] = "exec"
    when: Literal["always", "auto"] = "always"
    paths: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    spares: tuple[Offer, ...] = ()
    """Who takes a step over, in this order, if the agent refuses it or its provider is down."""


class Account(Record):
    """Somebody on a forge."""

    name: str = ""
    """Empty for a deleted user."""
    id: int = 0
    """It outlasts a change of the name."""
    bot: bool = False


class Snapshot(Record):
    """Frozen content, as git tree ids."""

    tree: str
    base_tree: str
    project: str
    """The same for every clone of a repository."""


class Budget(Record):
    max_cost: float | None = None
    max_tokens: int | None = None
    deadline: float | None = None
    """A Unix time. In a stored run it is by the store's clock, elsewhere by this machine's."""
    allows_unpriced: bool = False
    """Nobody asked for this `max_cost`, so a model that it cannot hold may still run."""
    daily_cost: float | None = None
    """What all the runs of its user may spend together in a UTC day."""

    def for_clock(self, ahead: float) -> Self:
        """The same budget, for a clock that is so many seconds ahead. Less than one is noise."""
        if self.deadline is None or abs(ahead) < 1:
            return self
        return self.but(deadline=self.deadline + ahead)

    def exceeded(self, spent: Usage, now: float) -> str:
        """Which limit was reached, with the remedy; empty if none was."""
        if self.max_cost is not None and spent.priced_usd >= self.max_cost:
            return f"the budget of ${self.max_cost:g} is spent; resume with a higher --max-cost"
        if self.max_tokens is not None and spent.tokens >= self.max_tokens:
            return f"{self.max_tokens:,} tokens are spent; resume with a higher --max-tokens"
        if self.deadline is not None and now >= self.deadline:
            return OVERDUE
        return ""


class Recipe(Record):
    """How one project of a repository is made ready for commands."""

    setup: str = ""
    key: tuple[str, ...] = ()
    """The files whose change calls for a new set-up. Empty: the usual manifests."""
    build: str = ""
    test: str = ""
    timeout: float = 120
    """Seconds for one command of an agent, or one run of a proof."""
    variables: dict[str, str] = {}
    services: tuple[str, ...] = ()


def joined_commands(recipes: Mapping[str, Recipe], key: Literal["build", "test"]) -> str:
    """One command that runs those of every folder."""
    commands = {folder: getattr(recipe, key) for folder, recipe in recipes.items()}
    each = [f"(cd {shlex.quote(f)} && {c})" if f else c for f, c in commands.items() if c]
    return " && ".join(each)


class Environment(Recipe):
    """The recipe for the top of a run's repository, with those for its folders."""

    folders: dict[str, Recipe] = {}
    checkout: str = ""
    """The submitter's checkout. Only a run on that same user's machine borrows from it."""
    base_commit: str = ""
    head_commit: str = ""
    """The last one that the change holds. Either is empty if it is not known."""
    target: str = ""
    """The target branch, if that holds the base. Only then do other reviews share its set-up."""

    @property
    def recipes(self) -> dict[str, Recipe]:
        """By folder, where the top's is empty. One that holds another comes first."""
        return {"": self, **dict(sorted(self.folders.items()))}

    @property
    def written(self) -> list[object]:
        """What the configuration says of how commands run."""
        keys = {"setup", "build", "variables", "services"}
        said = {
            f: r.model_dump(include=keys, exclude_defaults=True) for f, r in self.recipes.items()
        }
        return [[folder, recipe] for folder, recipe in said.items() if recipe]


class Pause(Record):
    """A question that waits for a person."""

    id: str
    key: str
    question: str
    choices: tuple[str, ...] = ()
    free_text: bool = True
    """Whether an answer that is none of the choices is accepted."""


class AnsweredPause(Pause):
    answer: str
    user: str


class Run(Record):
    id: str
    flow: str
    title: str = ""
    user: str = ""
    created: float
    version: str
    snapshot: Snapshot | None = None
    repository: str = ""
    """What people call the project, such as `acme/shop`. Empty in runs of format 1."""
    remote: str = ""
    """That name behind its host. Unlike the name, it can be checked against the project's id."""
    branch: str = ""
    pull_request: int | None = None
    author: str = ""
    author_id: int = 0
    """The forge's name and id for whoever opened the pull request."""
    url: str = ""
    """The pull request's page."""
    target_branch: str = ""
    """The pull request's. Its moot.toml and its guidance set the terms of the review."""
    evaluation: str = ""
    """The evaluation that it is part of. Such a run shares nothing with real reviews."""
    budget: Budget = Budget()
    cache: bool = True
    no_net: bool = False
    allow: tuple[str, ...] | None = None
    """The submitter's list, which binds each step on whichever machine it is performed."""
    environment: Environment | None = None
    """None: nothing of the project may be set up or run."""
    notes: tuple[str, ...] = ()
    """What its report should say of the configuration."""
    state: RunState = "running"
    detail: str = ""
    verdict: Verdict | None = None
    ended: float | None = None
    pause: Pause | None = None
    answers: dict[str, str] = {}
    answered: tuple[AnsweredPause, ...] = ()
    generation: int = 0
    """How often the run was resumed. Steps that failed in an earlier generation are asked again."""
    revision: int = 0
    """Counts updates, so that of two that race only one takes effect."""

    @property
    def is_over(self) -> bool:
        return self.state not in ("running", "paused")

    def stopped(self, state: RunState, detail: str) -> "Run":
        """A copy of this run, marked as stopped before its flow ended."""
        return self.but(
            state=state, detail=detail, verdict="INCOMPLETE", pause=None, ended=time.time()
        )


class Moved(Record):
    """Has the worker end a prompt with the diff from earlier snapshots to the run's.

    Only a worker can tell whether it still has them, and a replay must not depend on that. If
    the diff cannot be shown whole, the step fails as `too_long` before its agent is called.
    """

    since: tuple[Snapshot, ...]
    tokens: int
    """The most that the diff may take."""


class Question(Record):
    """Everything that a turn needs."""

    key: str
    role: str
    seat: Seat
    prompt: str
    flow_prompt: str = ""
    """The hash of the flow's own prompt, if a session's earlier rounds were put before it."""
    reply: str
    """The name of the reply's pydantic model. It is looked up, never imported."""
    files: tuple[str, ...] = ()
    data: dict[str, Any] = {}
    """Extra values for a command agent's MOOT_STEP file, and for the reply's validators."""
    guidance: dict[str, str] = {}
    """The whole texts, by name, if the prompt has only parts. The agent gets them as a file."""
    patch: str = ""
    """Applied to the snapshot before the turn."""
    writable: bool = False
    test: str = ""
    """A shell command, run in the sandbox before and after a writable turn."""
    reuse: str = ""
    """Steps of any run with an equal value share one result. Empty: never shared."""
    reuse_checks_code: bool = False
    """Share the result only while all that the agent read is unchanged."""
    reuse_stale: bool = False
    """Share the result even if its reads are unknown, and record that in the step's `saw`."""
    reuse_told: tuple[str, ...] = ()
    """Hashes of what the author says. The result is shared only while all that it saw is there."""
    reuse_prompts: tuple[str, ...] = ()
    """Hashes of other prompts whose answers would do, as they lack only words of the author's."""
    confirms: str = ""
    """A ledger entry that lacks only its ruling. The worker appends a confirmation at once."""
    moved: Moved | None = None
    script: str = ""
    """A script for `sh`. Moot runs it in a fresh sandbox, and asks no agent."""
    on_base: bool = False
    """Run the script on the snapshot's base."""


NOT_RUN = 125
"""The code of a script that was not started, as its environment could not be trusted."""


class ScriptRun(Record):
    """What came of one run of a script."""

    __reply_name__ = "script-run"
    code: int
    output: str
    ended: Literal["exited", "timed_out", "flooded"] = "exited"
    doubt: str = ""
    """Why this run is no evidence, such as a set-up or build that failed. Empty if it is."""
    lacked: tuple[str, ...] = ()
    """What it asked for and its sandbox lacks. Many programs ask, and then do without."""


class Check(Record):
    """One run of a question's test command."""

    passed: bool
    output: str


class SharedPrefix(Record):
    """The start of a prompt, which another step sends to the same model in the same way."""

    key: str
    length: int


class Step(Record):
    """One question to one agent, and what came of it."""

    id: str
    key: str
    digest: str
    build: str = ""
    """A hash of the code and prompts that asked it. Two builds can have one version number."""
    generation: int
    role: str
    seat: str
    agent: str
    model: str | None = None
    recipient: str = ""
    """Who gets the code when its agent is called."""
    sandbox: str = ""
    """Where it ran. After a resume, or on another worker, that need not be what its seat says."""
    shared: SharedPrefix | None = None
    state: StepState = "queued"
    worker: str = ""
    asked: float | None = None
    """When it was queued."""
    started: float | None = None
    seconds: float = 0.0
    attempts: int = 0
    cached: bool = False
    saw: Snapshot | None = None
    """Set if the reply is stale: the earlier snapshot that it is about, instead of the run's."""
    prompt_tokens: int = 0
    """The estimated size of its question, against which later dry runs measure its usage."""
    usage: Usage = Usage()
    failure: Failure | None = None
    detail: str = ""
    """Why it failed, what it waits for while it runs, or what the user should know once done."""
    reply: dict[str, Any] | None = None
    salvaged: dict[str, Any] | None = None
    """After a failure: the findings that its agent had written by then, in a reply's form."""
    patch: str = ""
    """After a writable turn: the whole difference from the snapshot."""
    before: Check | None = None
    after: Check | None = None
    notes: tuple[str, ...] = ()
    """What the report should say of the environment that it met, and of what its agent said."""
    opened: tuple[str, ...] = ()
    """The files that a verifier read, where that is known."""

    @property
    def ended(self) -> bool:
        return self.state in ("done", "failed")

    def failed(self, failure: Failure, detail: str) -> "Step":
        return self.but(state="failed", failure=failure, detail=detail)


class Turn(Record):
    """One attempt at a step, kept for the run's folder."""

    text: str = ""
    transcript: str = ""
    error: str = ""
    started: float | None = None
    """None if the reply was reused, and no agent was called."""
    seconds: float = 0.0


class Event(Record):
    """A run or a step as it stood after a change."""

    id: str = ""
    """Pass the last one seen to read on from there."""
    run: Run | None = None
    step: Step | None = None
