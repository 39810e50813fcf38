"""The one way to start a flow, whichever door a user comes through."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from moot.clients.base import Submission
from moot.clients.connect import connect, open_vault
from moot.clients.reporting import dry_report
from moot.clients.unpriced import require_prices
from moot.service import environments, freezing, own_flows
from moot.service.apply import applier
from moot.service.last_review import last_review
from moot.service.options import Hosting, RunOptions, Setup
from moot.service.runs import RunHandle, Surroundings
from moot.service.targets import AnyTarget, Delivered, PullRequest, Text
from moot_orchestrator.config import allow_list
from moot_orchestrator.config.checks import nearest
from moot_orchestrator.config.files import load_config, with_repository
from moot_orchestrator.config.schema import Config
from moot_orchestrator.config.seating import Choice, Seating
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.errors import ConfigError, InputError
from moot_orchestrator.flows.common.options import ApplyOptions, Options
from moot_orchestrator.flows.common.start import NothingToReview, Start
from moot_orchestrator.records import Environment

OWN = "flow options"
"""Under this key, the options of a user's flow may have the names of Moot's."""
CUT_OFF = "--no-net cuts it off from its model; seat a model on this machine, or drop the flag"


@dataclass(frozen=True)
class Service(Surroundings):
    """Nothing in it changes, so it can start any number of runs, on any repositories, at once."""

    models: tuple[str, ...] = ()
    allows_unpriced: bool = False
    """The cap on the cost of its runs is a default, which the user did not set."""
    daily_cost: float | None = None

    @classmethod
    def open(cls, hosting: Hosting, tell: Callable[[str], None] = lambda text: None) -> Self:
        setup, settings = Setup(**dict(hosting)), Settings.load()
        if setup.config:
            settings = settings.model_copy(update={"config": setup.config})
        config = load_config(
            settings, models=setup.models, base_url=setup.base_url, sandbox=setup.sandbox
        )
        client = connect(settings, config, setup.jobs)
        return cls(settings, open_vault(settings), client, tell, config, setup.models)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.client.close()

    def start(self, flow: str, target: AnyTarget, options: Mapping[str, Any]) -> RunHandle:
        """Start a run and return without waiting. `options` go by the names of their flags."""
        given = dict(options)
        own = given.pop(OWN, {})
        common = RunOptions.take(given)
        declared = _declared(flow, given) if flow in BUILT_IN else None
        applies = isinstance(declared, ApplyOptions) and declared.apply
        self._check(flow, target, common, applies)

        frozen = freezing.freeze_target(self, target, common.dry_run)
        gates = isinstance(target, Delivered) or (isinstance(target, PullRequest) and target.post)
        start = replace(self._seated(frozen, common), gates=gates)
        try:
            if declared is None:
                submission = own_flows.submission(flow, start, given | own, self.client.detached)
            else:
                submission = _submission(flow, start, declared)
        except NothingToReview as nothing:
            if not start.may_be_empty(getattr(declared, "allow_empty", False)):
                raise
            return RunHandle(self, "", nothing.report, frozen.after)
        submission = submission.but(
            title=frozen.title or submission.title,
            snapshot=start.snapshot,
            **vars(frozen.origin),
            budget=common.budget().but(
                allows_unpriced=self.allows_unpriced, daily_cost=self.daily_cost
            ),
            cache=not common.no_cache,
            no_net=common.no_net,
            allow=self.config.allow,
            evaluation=self.evaluation,
        )
        submission = submission.but(environment=self._environment(start, frozen, target))
        require_prices(submission.budget, submission.input)
        if common.dry_run:
            report = dry_report(submission, self.client, self.vault.tree)
            return RunHandle(self, report.run, report)
        seats = allow_list.seats_in(submission.input)
        allow_list.require(seats, start.seating.agent)
        if recipients := allow_list.recipients(seats):
            self.tell(f"The code may go to: {', '.join(recipients)}.")
        after = (*frozen.after, applier(self, target)) if applies else frozen.after
        return RunHandle(self, self.client.submit(submission).id, after=after)

    def attach(self, name: str) -> RunHandle:
        return RunHandle(self, self.client.run(name).id)

    def seating(self, common: RunOptions, config: Config | None = None) -> Seating:
        """Who can sit, by that configuration or else by the user's own."""
        offers = [
            offer.but(problem=CUT_OFF) if common.no_net and offer.remote else offer
            for offer in self.client.offers()
        ]
        return Seating(config or self.config, offers, Choice(models=self.models, **dict(common)))

    def check_detach(self, detach: bool) -> None:
        if detach and not self.client.detached:
            raise ConfigError("--detach needs a cluster to go on with the run: set MOOT_REDIS_URL.")

    def _check(self, flow: str, target: AnyTarget, common: RunOptions, applies: bool) -> None:
        """Refuse options that do not go together, before anything is read or spent."""
        if applies and common.dry_run:
            raise ConfigError("A dry run writes nothing to apply. Leave out --apply or --dry-run.")
        if applies and common.detach:
            raise ConfigError(
                "--detach returns before there is anything to apply: use `moot apply`."
            )
        if applies and flow == "plan" and isinstance(target, Text) and target.file is None:
            raise ConfigError("`apply` needs a file to write to: give the plan as its Path.")
        if isinstance(target, PullRequest) and flow not in ("changeset", "dispute"):
            raise ConfigError("--pr makes no sense with --fix. Leave it out.")
        if isinstance(target, PullRequest) and target.post and common.detach:
            raise ConfigError("--post waits for the result, which --detach does not. Give one.")
        own_flows.check_runnable(flow, self.client.detached)
        self.check_detach(common.detach)

    def _environment(
        self, start: Start, frozen: freezing.Frozen, target: AnyTarget
    ) -> Environment | None:
        """None if nothing may be run. The checkout's path stays on this machine."""
        if start.seating.untrusted or start.snapshot is None:
            return None
        # Today's dependencies, and what is built into them, are later than an evaluation's case.
        return environments.for_run(
            start.seating.config,
            start.snapshot,
            None if self.evaluation else target.folder,
            start.change,
            lends=not self.client.detached,
            target=frozen.origin.target_branch,
        )

    def _seated(self, frozen: freezing.Frozen, common: RunOptions) -> Start:
        """Add who can sit, once the repository's own moot.toml is read."""
        config, notes = self.config, list(self.config.notes)
        if frozen.configured_by:
            config, notes = with_repository(config, self.vault.base(frozen.configured_by).read)
        if self.evaluation:  # Each case must meet the same panel, whatever its commit chose.
            config = self.config.but(
                environment=config.environment, environments=config.environments
            )
        content = replace(frozen.content, notes=(*frozen.content.notes, *notes))
        return Start(
            **vars(content),
            seating=self.seating(common, config),
            last_review=lambda: last_review(self, content, frozen.origin, not common.no_cache),
        )


def options_of(flow: str) -> type[Options]:
    """The model in which a built-in flow declares its options."""
    module = importlib.import_module(f"{BUILT_IN[flow]}.options")
    return cast(type[Options], getattr(module, f"{flow.capitalize()}Options"))


def _declared(flow: str, given: dict[str, Any]) -> Options:
    model = options_of(flow)
    options = model.take(given)
    for name in given:
        known = [*model.keywords(), *RunOptions.keywords(), *Setup.keywords()]
        raise ConfigError(f"The flow has no option {name!r}. {nearest(name, known)}")
    return options


def _submission(flow: str, start: Start, options: Options) -> Submission:
    if bool(options.subject) == bool(start.change):
        raise InputError(f"The flow {flow} works on {'a text' if options.subject else 'a change'}.")
    if options.subject and not start.document.text.strip():
        what = options.subject.metavar.strip("[]").removesuffix(".md").lower()
        raise InputError(f"The {what} is empty. The flow {flow} needs a text to work on.")
    prepared = importlib.import_module(f"{BUILT_IN[flow]}.start").prepare(start, options)
    return Submission(flow=flow, title=prepared.title, input=prepared.request.model_dump_json())
