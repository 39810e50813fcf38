"""A tool that prints SARIF as a reviewer: its results on the changed lines become claims."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from ruff import find_ruff_bin  # type: ignore[import-untyped]

from moot_orchestrator.config.schema import AgentConfig
from moot_orchestrator.records import Severity, Usage
from moot_sandbox.interface import Policy
from moot_sandbox.programs import search_path
from moot_worker.agents import suffixes
from moot_worker.agents.base import Output, Task
from moot_worker.agents.processes import decode, fault, locate, missing, tail

SYNTAX = "invalid-syntax"
# The longest prefix decides. Major: the code fails when it runs, or lets its input run as code.
RUFF_RULES: dict[Severity, str] = {
    "major": "E9 F50 F521 F524 F525 F62 F63 F70 F82 F901 PLE B002 B012 B016 B030 "
    "S307 S501 S506 S602 S605",
    "minor": "E722 F402 F504 F522 F523 F60 F632 F811 B003 B004 B005 B006 B015 B018 B020 B023 B025 "
    "B032 B035 ASYNC2 PLW0127 PLW0129 PLW0133 PLW0177 PLW0711 PLW1501 "
    "S102 S113 S301 S324 S608 T100",
    "nit": "F401 F541 F841",
}
_SEVERITIES = {rule: severity for severity, rules in RUFF_RULES.items() for rule in rules.split()}
_LEVELS: dict[str, Severity] = {"error": "major", "warning": "minor"}
_RUFF_ARGUMENTS = (
    *("check", "--isolated", "--no-cache", "--ignore-noqa", "--output-format=sarif"),
    *("--target-version=py314", f"--select={','.join(_SEVERITIES)}"),
)
_MAX_LOG = 64 * 2**20


class Alert(NamedTuple):
    path: str
    first: int
    """The first line, or 0 for the file as a whole."""
    last: int
    rule: str
    level: str
    message: str


def alerts(log: str, workdir: str) -> list[Alert]:
    """Raises ValueError, with the reason, unless the log is that of a completed analysis."""
    try:
        runs = json.loads(log)["runs"]
        if not runs:
            raise ValueError("its SARIF log holds no run")
        return [alert for run in runs for alert in _alerts(run, workdir)]
    except (json.JSONDecodeError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("it printed no valid SARIF") from error


def _alerts(run: dict[str, Any], workdir: str) -> Iterator[Alert]:
    if any(call.get("executionSuccessful") is False for call in run.get("invocations") or ()):
        raise ValueError("its SARIF log says that the analysis failed")
    listed = run.get("tool", {}).get("driver", {}).get("rules") or []
    rules = {rule["id"]: rule for rule in listed}
    # Suppressed results stay, because the change under review could have added the suppression.
    for result in run["results"]:
        if result.get("kind", "fail") in ("pass", "notApplicable", "informational"):
            continue
        index = result.get("ruleIndex", -1)
        name = result.get("ruleId") or (listed[index]["id"] if index >= 0 else "")
        rule = rules.get(name, {})
        level = result.get("level") or rule.get("defaultConfiguration", {}).get("level", "warning")
        message = result["message"]
        text = message.get("text") or rule["messageStrings"][message["id"]]["text"]
        for number, argument in enumerate(message.get("arguments", ())):
            text = text.replace(f"{{{number}}}", argument)
        for location in result.get("locations") or ():
            if place := location.get("physicalLocation"):
                region = place.get("region", {})
                first = int(region.get("startLine", 0))
                last = int(region.get("endLine", first))
                path = _path(run, place["artifactLocation"], workdir)
                yield Alert(path, first, last, str(name), str(level), str(text))


def _path(run: dict[str, Any], artifact: dict[str, Any], workdir: str) -> str:
    if "uri" not in artifact:
        artifact = run["artifacts"][artifact["index"]]["location"]
    base = run.get("originalUriBaseIds", {}).get(artifact.get("uriBaseId"), {}).get("uri", "")
    path = unquote(urlsplit(urljoin(base, artifact["uri"])).path)
    return posixpath.relpath(posixpath.join(workdir, path), workdir)


def problem(agent: AgentConfig, keys: Mapping[str, str]) -> str:
    return missing(agent.command[0], agent, keys) if agent.command else ""


def answer(task: Task) -> Output:
    agent, workdir = task.agent, task.workdir
    if task.question.role != "review" or workdir is None:
        return Output.unconfigured("an analyser can only review files; give this step to a model")
    endings = suffixes(agent) or ("",)
    files = [f for f in task.question.files if f.endswith(endings) and _regular(workdir / f)]
    if not files:
        return Output('{"findings": []}', usage=Usage(), detail="it can read none of these files")

    if agent.command:
        (program, mounts), arguments = locate(agent.command[0], task), list(agent.command[1:])
    else:
        program, arguments = str(Path(find_ruff_bin()).resolve()), list(_RUFF_ARGUMENTS)
        mounts = [Path(program)]
    at = arguments.index("{files}") if "{files}" in arguments else len(arguments)
    arguments[at : at + 1] = [f"./{file}" for file in files]  # So that no name is an option.
    policy = Policy(workdir=workdir, mounts=mounts, network=agent.network and not task.no_net)
    with task.backend.open(policy) as sandbox:
        result = sandbox.run(
            [program, *arguments],
            env={"PATH": search_path(program)},
            timeout=task.seconds_left,
            stop=task.stop,
            max_output=_MAX_LOG,
        )
        root = sandbox.workdir

    transcript = decode(result.stderr)
    failure, detail = fault(result)
    if result.ended == "exited" and 0 <= result.code < 126:
        try:
            found = alerts(decode(result.stdout), root)
        except ValueError as error:
            failure = failure or "invalid"
            detail = f"{error} ({detail or tail(result.stderr) or 'exit 0'})"
        else:
            # Linters exit non-zero when they find something. With nothing found, it is a fault.
            if found or not failure:
                reply = json.dumps({"findings": _findings(task, files, found)})
                return Output(reply, transcript, Usage())
    return Output("", transcript, Usage(), failure, detail)


def _regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _findings(task: Task, files: list[str], found: list[Alert]) -> list[dict[str, object]]:
    added = task.question.data.get("lines", {})
    wanted = set(files)
    findings: dict[object, dict[str, object]] = {}
    for alert in found:
        # A file that does not parse was not checked at all, wherever the error is. Its first
        # error says so; the others follow from it.
        unread = alert.rule in (SYNTAX, "E902")
        changed = any(a <= alert.last and alert.first <= b for a, b in added.get(alert.path, ()))
        if alert.path in wanted and (changed or unread or not alert.first):
            claim = f"{alert.message} ({alert.rule})" if alert.rule else alert.message
            finding = {"file": alert.path, "line": alert.first, "claim": claim}
            findings.setdefault(
                alert.path if unread else alert, finding | {"severity": _severity(task, alert)}
            )
    return list(findings.values())


def _severity(task: Task, alert: Alert) -> Severity:
    prefixes = [] if task.agent.command else list(filter(alert.rule.startswith, _SEVERITIES))
    return _SEVERITIES[max(prefixes, key=len)] if prefixes else _LEVELS.get(alert.level, "nit")
