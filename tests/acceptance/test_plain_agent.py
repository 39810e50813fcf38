"""One agent that knows only each step's `schema` can fill every role of every flow."""

import pytest

AGENT = """
def least(schema, known):
    schema = known[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: least(schema["properties"][name], known) for name in schema["required"]}
    if schema["type"] == "array":
        return [least(schema["items"], known) for _ in range(schema.get("minItems", 0))]
    text = "x" * schema.get("minLength", 0)
    return dict(string=text, boolean=False).get(schema["type"], schema.get("minimum"))
def reply(step, prompt):
    if step["key"].startswith("round-1/review/") and step["role"] == "review":
        return dict(findings=[claim("Wrong for " + step["seat"], 1, file="PLAN.md")])
    return least(step["schema"], step["schema"].get("$defs"))
"""


@pytest.mark.parametrize(
    ("command", "code", "last"),
    [
        ("review PLAN.md --seats a,b,grounder --apply", 0, "facts"),
        ("diagnose Crashes", 3, "implement"),  # It edits no file, so there is no patch.
        ("decide PLAN.md -r 1", 0, "judge"),
        ("panel Cars? --force --depth quick", 0, "summary"),
    ],
)
def test_the_least_reply_that_a_schema_allows_is_accepted(local, command, code, last):
    local.script(AGENT, seats="ab", retries=0)
    local.repo.write({"PLAN.md": "# Round the total\n"})
    done = local.json(*command.split())
    assert {step["state"] for step in done.report["steps"]} == {"done"}
    assert (done.code, done.report["steps"][-1]["role"]) == (code, last)
