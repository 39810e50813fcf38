"""Any program as an agent: the prompt on standard input, the reply on standard output."""

import json
from collections.abc import Mapping
from dataclasses import replace

from moot_orchestrator.config.schema import AgentConfig
from moot_worker import guidance
from moot_worker.agents.base import Output, Task
from moot_worker.agents.processes import decode, fault, locate, missing


def problem(agent: AgentConfig, keys: Mapping[str, str]) -> str:
    return missing(agent.command[0], agent, keys)


def answer(task: Task) -> Output:
    question = task.question
    step = {
        "claims": [],
        **question.data,
        "role": question.role,
        "seat": question.seat.name,
        "schema": task.schema,
        "files": question.files,
        "key": question.key,
        "effort": question.seat.effort,
    }
    program, mounts = locate(task.agent.command[0], task)
    workspace = task.place(mounts)
    policy = replace(workspace.policy(mounts), network=task.agent.network and not task.no_net)
    with task.backend.open(policy) as sandbox:
        step |= {
            "base": sandbox.beside if workspace.base and not workspace.base.doubt else None,
            "test": workspace.test,
            "environment": workspace.describe(sandbox),
        }
        step_file = sandbox.put("step.json", json.dumps(step).encode())
        note = guidance.note(question, guidance.put(question, sandbox) if task.workdir else "")
        result = sandbox.run(
            [program, *task.agent.command[1:]],
            stdin=(task.prompt + note).encode(errors="replace"),
            env=workspace.variables(sandbox, program) | {"MOOT_STEP": step_file},
            timeout=task.seconds_left,
            stop=task.stop,
        )
    failure, detail = fault(result)
    return Output(decode(result.stdout), decode(result.stderr), failure=failure, detail=detail)
