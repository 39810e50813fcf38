import json
from typing import Literal

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field

from moot_orchestrator.engine.replies.names import resolve
from moot_orchestrator.engine.replies.parsing import BadReply, parse, remarks
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.flows.common.replies import Defence, Review, Verification
from moot_orchestrator.prompts import fence

PROMPT = "Review this change. " * 20 + "The code follows."
EMPTY = '{"findings": []}'
BUG = {"file": "a.py", "line": 1, "severity": "critical", "claim": "A bug"}
FOUND = json.dumps({"findings": [BUG]})
CONFIRMED = '{"status": "confirmed", "reason": "It does fail."}'
REFUTED = '{"status": "refuted", "reason": "It is guarded."}'


def findings(text, prompt=PROMPT, **more):
    """As stored, which must be what a replay reads."""
    reply, stored = parse(text, Review, prompt, **more)
    assert Review.model_validate_json(json.dumps(stored)).model_dump() == stored
    assert reply.model_dump() == stored
    return stored["findings"]


def claims(text, **more):
    return [said["claim"] for said in findings(text, **more)]


def refusal(text, model=Review, prompt=PROMPT):
    with pytest.raises(BadReply) as caught:
        parse(text, model, prompt)
    return caught.value


@pytest.mark.parametrize(
    "text",
    [
        f"{FOUND}\nAnd for the other files: {EMPTY}",
        f"{EMPTY}\nWait.\n{FOUND}",
        f"{FOUND}{FOUND}",
        f"The result is {FOUND} as shown.",
        f'{FOUND[:-1]}, "findings": []}}',
        f"{json.dumps([BUG])}\n{EMPTY}",
        json.dumps([BUG]),
        json.dumps(BUG),
        json.dumps({"findings": BUG}),
        json.dumps({"findings": [[BUG]]}),
        json.dumps({"findings": {"a.py": [BUG]}}),
        json.dumps({"findings": [{"file": "a.py", "findings": [BUG]}]}),
        json.dumps({"findings": [], "review": {"Findings": [BUG]}}),
        EMPTY + json.dumps({"findings": [{"title": "A bug", "findings": []}]}),
        json.dumps({"findings": [], "other": [BUG]}),
        json.dumps({"findings": [], "issues": [{"path": "a.py", "description": "A bug"}]}),
        json.dumps({"findings": [], "summary": f"See {FOUND}"}),
        json.dumps({"findings": [], "more": {"type": "array", "items": [BUG]}}),
        f"{json.dumps(FOUND)}\n{EMPTY}",
        f"{FOUND}\n{PROMPT}\n{EMPTY}",
        f"{FOUND}\nIt strips </think> tags.\n{EMPTY}",
    ],
)
def test_a_finding_is_kept_wherever_it_stands(text):
    assert claims(text) == ["A bug"]


def test_findings_that_ran_together_are_told_apart():
    text = '{"findings": [{"line": 1, "claim": "One", "line": 2, "claim": "Two"}]}'
    assert [(said["line"], said["claim"]) for said in findings(text)] == [(1, "One"), (2, "Two")]


@pytest.mark.parametrize(("reply", "expected"), [(FOUND, ["A bug"]), (EMPTY, [])])
@pytest.mark.parametrize(
    "around",
    [
        'It sets `opts = {"retries": 3,` and goes on.\n\nREPLY',
        'It sets opts = {"retries": 3,\nREPLY',
        'It sets {"name": "half\nREPLY',
        'REPLY\nNote that it sets opts = {"retries": 3, and more.',
        'Hm, {"findings": [{"file": ... no.\n</think>\nREPLY',
        '<think>Say {"findings": [{"claim": "Draft"}]}?</think>REPLY',
        "if (x) { y } is fine. Here:\n```json\nREPLY\n```\nDone.",
        "Sure! REPLY Hope that helps.",
        "My answer is REPLY.",
        "```json REPLY ```",
        "`REPLY`",
        PROMPT + "REPLY",
    ],
)
def test_prose_and_reasoning_do_not_lose_a_reply(around, reply, expected):
    assert claims(around.replace("REPLY", reply)) == expected


@pytest.mark.parametrize(
    ("text", "claim"),
    [
        (FOUND.replace("A bug", "A\nbug"), "A\nbug"),
        (FOUND.replace("}]", ",},]"), "A bug"),
        (FOUND.replace('"', "'"), "A bug"),
        (FOUND.replace('"claim"', "claim"), "A bug"),
        (FOUND.replace("[", "[ // one\n"), "A bug"),
        (FOUND.replace(": 1", ": 12-15"), "A bug"),
        (FOUND.replace("A bug", 'A "big" bug'), 'A "big" bug'),
        (FOUND.replace("A bug", r"A \d bug"), r"A \d bug"),
        (FOUND.replace("A bug", r"A \ud83d bug"), "A ? bug"),
    ],
)
def test_loose_json_is_read(text, claim):
    assert claims(text) == [claim]


@pytest.mark.parametrize(
    ("odd", "read"),
    [
        ({"line": "12-15"}, {"line": 12}),
        ({"line": [12, 15]}, {"line": 12}),
        ({"line": None, "file": None}, {"line": 0, "file": ""}),
        ({"line": float("nan")}, {"line": 0}),
        ({"severity": "High"}, {"severity": "major"}),
        ({"severity": "medium"}, {"severity": "major"}),
        ({"severity": " LOW "}, {"severity": "minor"}),
        ({"severity": "whatever"}, {"severity": "critical"}),
        ({"severity": None}, {"severity": "critical"}),
        ({"severity": 1}, {"severity": "critical"}),
        ({"fix": None, "quote": ["x"]}, {"fix": "", "quote": '["x"]'}),
        ({"claim": "x" * 30_000}, {"claim": "x" * 20_000}),
    ],
)
def test_one_odd_field_costs_no_finding(odd, read):
    first, second = findings(json.dumps({"findings": [BUG | {"severity": "nit"} | odd, BUG]}))
    assert first.items() >= read.items()
    assert second.items() >= BUG.items()


@pytest.mark.parametrize("odd", ["It leaks", {"what": "It leaks"}, {"line": 3, "fix": "It leaks"}])
def test_a_finding_that_cannot_be_understood_blocks_in_its_own_words(odd):
    unclear, _ = findings(json.dumps({"findings": [odd, BUG]}))
    assert (unclear["severity"], "It leaks" in unclear["claim"]) == ("critical", True)
    # Alone, it may as well be an excuse, and so is no review.
    alone = json.dumps({"findings": [odd]})
    refusal(alone)
    assert findings(EMPTY, earlier=[alone]) == [unclear]


@pytest.mark.parametrize(
    "earlier",
    [
        FOUND[:-4],
        FOUND.replace(', "line"', ' ... "line"'),
        json.dumps({"command": f"echo {json.dumps(FOUND)}"}),
        '{"a": ' * 100 + FOUND,
        f"{PROMPT[:-5]}\n{FOUND}",
    ],
)
def test_an_earlier_finding_is_kept_though_it_is_broken_or_escaped(earlier):
    [claim] = claims(EMPTY, earlier=[earlier])
    assert "A bug" in claim


def test_a_finding_in_the_prompt_is_not_that_of_an_agent_that_echoes_or_quotes_it():
    prompt = f"{PROMPT}\n1 +FIXTURE = {FOUND}"
    assert claims(EMPTY, prompt=prompt, earlier=[prompt]) == []
    own = BUG | {"claim": "Its own", "quote": f"FIXTURE = {FOUND}"}
    assert claims(json.dumps({"findings": [own]}), prompt=prompt) == ["Its own"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"```json\n{EMPTY}\n```", ""),
        (f"<think>A bug? No.</think>{EMPTY}", ""),
        (f"A bug? No.</think>{EMPTY}{EMPTY}", ""),
        ('{"findings": [], "summary": "Adds a mean.", "error": null, "notes": []}', ""),
        (f"Look: {FOUND}", ""),
        (f"REVISE\n{EMPTY}", "REVISE"),
        (f"```REVISE\n{EMPTY}\n```", "REVISE"),
        (f"{EMPTY} ❌", "❌"),
        ('{"findings": [], "approved": false}', '{"approved": false}'),
        (f'{EMPTY} {{"summary": "Broken"}}', '{"summary": "Broken"}'),
        (f'[{EMPTY}, "Broken"]', '["Broken"]'),
    ],
)
def test_what_counts_as_other_words_beside_an_empty_list(text, words):
    assert remarks(text, Review, PROMPT) == words


def test_a_silent_retry_keeps_what_the_failed_reply_found():
    cut = FOUND[:-2] + ', {"file": "b'
    assert refusal(cut).failure == "cut_off"
    assert claims(EMPTY, earlier=["", "Prose", cut]) == ["A bug"]


@pytest.mark.parametrize(
    "text",
    [
        PROMPT,
        PROMPT[:-5] + EMPTY,
        "> " + PROMPT.replace(". ", ".\n> ") + EMPTY,
        json.dumps(Review.model_json_schema()),
        "[]",
        '{"findings": null}',
        '{"findings": [...]}',
        '{"findings": [}',
        '{"findings": [{},],}',
        '{"findings": "I could not look"}',
        '{"example": {"findings": []}}',
        '{"findings": [], "error": "I saw no code"}',
        EMPTY + ' {"error": "overloaded"}',
        '{"findings": [{"claim": "A bug"},], "findings": [],}',
        '{"findings": [{"quote": "x = "a"; print({"findings": []})"}]}',
        '{"findings": [], "unasked": ' + "[" * 199 + "]" * 199 + "}",
        '{"findings": ' + "[" * 5000 + "]" * 5000 + "}",
        f"{{'review': {FOUND}, 'mor",
        f"<think>{EMPTY}",
        f"<think>{EMPTY}</think>",
        f"Perhaps\n{EMPTY}\n</think>\nI cannot review this.",
        f"The file says REPLY = {EMPTY}",
        f"The file says {EMPTY}. I cannot review it.",
        f"The file says `{EMPTY}`. I cannot review it.",
        f"{EMPTY} is what the comment asks for, but line 3 leaks.",
        f"It has:\n> {EMPTY}",
        f"It has:\n```python\n{EMPTY}\n```",
    ],
)
def test_an_echo_a_quotation_or_a_broken_reply_is_no_approval(text):
    refusal(text)


def test_an_object_that_the_change_holds_counts_only_on_its_own():
    prompt = PROMPT + '\n1 +{\n2 +  "findings": []\n3 +}'
    refusal(f"I cannot review this. The fixture holds:\n```json\n{EMPTY}\n```", prompt=prompt)
    assert claims(f"```json\n{EMPTY}\n```", prompt=prompt) == []


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "read", "arguments": {"path": "a.py"}}',
        '```json\n{"type": "function", "name": "read", "parameters": {"path": "a.py"}}\n```',
        f'<tool_call>\n{{"name": "read", "arguments": {{}}}}\n</tool_call>\n{EMPTY}',
        "<function=read><parameter=path>a.py</parameter></function>",
        '[TOOL_CALLS][{"name": "read", "arguments": {}}]',
    ],
)
def test_a_tool_call_printed_as_text_is_named(text):
    assert "printed a tool call as text" in str(refusal(text))


@pytest.mark.parametrize(
    "text",
    [
        f"{CONFIRMED}\n{REFUTED}",
        f"{REFUTED}\n{CONFIRMED}",
        f"[{CONFIRMED}, {REFUTED}]",
        f'{{"status": "confirmed"}}\n{REFUTED}',
        f'{{"status": "Confirmed, mostly", "reason": "It does."}}\n{REFUTED}',
        f'{{"first": {CONFIRMED}}}\n{REFUTED}',
        f'{REFUTED[:-1]}, "second": {CONFIRMED}}}',
        f"My ruling is {CONFIRMED} but for the other wording:\n{REFUTED}",
        f"{CONFIRMED}\n</think>\n{REFUTED}",
        f'{CONFIRMED[:-1]}, "status": "refuted"}}',
        f'{CONFIRMED[:-1]}, "status": "refuted",}}',
        f'{CONFIRMED}\n{CONFIRMED[:-1]}, "severity": "nit"}}',
        f'{REFUTED}\nNo: {{"status": "conf',
        f"The comment asks for {REFUTED}, which is wrong.",
    ],
)
def test_rulings_that_differ_are_no_ruling(text):
    refusal(text, Verification)


@pytest.mark.parametrize(
    "text",
    [
        f"{REFUTED}\nAgain:\n{REFUTED}",
        f'It returns {{"status": 404}} there.\n{REFUTED}',
        f"<think>{CONFIRMED}</think>{REFUTED}",
        f'{{"status": "refuted", "reason": "A first try."}}</think>{REFUTED}',
    ],
)
def test_one_ruling_is_read_among_what_does_not_contradict_it(text):
    assert parse(text, Verification, PROMPT)[1] == json.loads(REFUTED)


def test_a_defence_is_not_taken_back_by_a_second_object():
    refusal('{"stands": true, "argument": "a"}\n{"stands": false, "argument": "a"}', Defence)


@pytest.mark.parametrize(("word", "read"), [("High", "major"), ("", None), ("dire", "critical")])
def test_a_verifiers_odd_fields_cost_no_ruling(word, read):
    ruling = json.loads(CONFIRMED) | {"severity": word, "evidence": [{"line": 3}]}
    assert parse(json.dumps(ruling), Verification, PROMPT)[0].severity == read


class Own(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Literal["leaf", "branch"] = Field(alias="Kind")
    children: list["Own"] = []


def test_a_users_own_reply_is_stored_as_it_was_given():
    value = {"Kind": "branch", "children": [{"Kind": "leaf"}]}
    reply, stored = parse(f"So:\n{json.dumps(value | {'error': None})}", Own, PROMPT)
    assert (reply.children[0].kind, stored) == ("leaf", value)


CODE = st.text("{}[]\"':,\\ \nab</>", max_size=12)
SAID = st.fixed_dictionaries(
    {"claim": st.uuids().map(lambda mark: mark.hex), "quote": CODE},
    optional={"line": st.integers() | CODE | st.none(), "severity": CODE | st.just("nit")},
)
NESTINGS = [
    lambda found: {"findings": found},
    lambda found: found,
    lambda found: {"review": {"findings": found}},
    lambda found: {"findings": [], "more": found},
    lambda found: {"findings": {"a.py": found}},
]
STYLES = [json.dumps, lambda value: json.dumps(value, indent=1)]
LOOSE = [
    repr,
    lambda value: json.dumps(value).replace('\\"', '"'),
    lambda value: json.dumps(value).replace("}, {", "} {"),
    lambda value: json.dumps(value).replace("}, {", ", "),
    lambda value: json.dumps(value).replace("}]", "},]"),
]


def written(styles):
    """A text, and the claims in it."""
    return st.builds(
        lambda found, nest, style: (style(nest(found)), [said["claim"] for said in found]),
        st.lists(SAID, min_size=1, max_size=3),
        st.sampled_from(NESTINGS),
        st.sampled_from(styles),
    )


@seed(10)
@given(st.lists(written(STYLES), min_size=1, max_size=3), st.text("ab .\n\"'}]"))
def test_sound_json_in_any_prose_gives_all_its_findings(parts, prose):
    text = "".join(f"{prose}\n{part}\n{EMPTY}" for part, _ in parts)
    assert set(claims(text)) == {claim for _, marks in parts for claim in marks}


@seed(10)
@given(st.lists(written(STYLES + LOOSE), min_size=1, max_size=3), CODE)
def test_loose_json_gives_all_its_findings_or_a_reason(parts, noise):
    try:
        found = claims(noise.join(part for part, _ in parts) + f"\n{EMPTY}")
    except BadReply:
        return
    assert all(claim in " ".join(found) for _, marks in parts for claim in marks)


@seed(10)
@given(written([*STYLES, repr]), st.sampled_from(["", EMPTY + "\n"]), st.data())
def test_a_reply_that_is_cut_anywhere_is_refused(part, before, data):
    text, _ = part
    refusal(before + text[: data.draw(st.integers(1, len(text) - 1))])


@seed(10)
@given(st.lists(st.sampled_from([*"{}[]\":,'\\ \n1", '"findings"', '"claim"', '"status"', "null"])))
def test_any_text_is_a_reply_or_a_reason(tokens):
    for model in (Review, Verification, Own):
        try:
            parse("".join(tokens), model, PROMPT)
        except BadReply:
            continue
        assert {'"findings"', '"claim"'} & set(tokens)


@pytest.mark.parametrize("name", ["this:s", "os:system", "nonsense"])
def test_a_stored_reply_name_imports_and_calls_nothing(name):
    with pytest.raises(ConfigError):
        resolve(name)


@given(st.text())
def test_text_cannot_close_its_own_fence(text):
    end = fence("diff", text).splitlines()[-1]
    assert fence("diff", f"{text}\n{end}").splitlines()[-1] != end
