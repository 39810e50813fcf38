import json
from contextlib import suppress
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from moot_worker.agents.analyser import Alert, alerts


def log(artifact, result=(), **run):
    place = {"artifactLocation": artifact, "region": {"startLine": 3}}
    result = {"message": {"text": "m"}, "locations": [{"physicalLocation": place}], **dict(result)}
    return json.dumps({"runs": [{"results": [result], **run}]})


def test_rules_artifacts_bases_and_messages_are_looked_up():
    rule = {
        "id": "R1",
        "defaultConfiguration": {"level": "error"},
        "messageStrings": {"d": {"text": "{0} leaks"}},
    }
    text = log(
        {"index": 0},
        {"ruleIndex": 0, "message": {"id": "d", "arguments": ["fd"]}},
        tool={"driver": {"rules": [rule]}},
        artifacts=[{"location": {"uri": "a.c", "uriBaseId": "SRC"}}],
        originalUriBaseIds={"SRC": {"uri": "file:///w/src/"}},
    )
    assert alerts(text, "/w") == [Alert("src/a.c", 3, 3, "R1", "error", "fd leaks")]


def test_a_check_that_passed_is_no_alert():
    assert alerts(log({"uri": "a.c"}, {"kind": "pass"}), "/w") == []


@given(st.text("ab é%#?:+", min_size=1), st.sampled_from(["", "./", "/w/", "file:///w/"]))
def test_every_spelling_of_a_path_gives_the_repositorys_own(name, prefix):
    assert alerts(log({"uri": prefix + quote(name)}), "/w")[0].path == name


@given(
    st.sampled_from(["message", "locations", "ruleIndex", "ruleId", "level", "kind"]),
    st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=2)),
)
def test_a_malformed_result_raises_nothing_but_a_value_error(field, value):
    with suppress(ValueError):
        for alert in alerts(log({"uri": "a.c"}, {field: value}), "/w"):
            assert isinstance(alert.level, str)
            assert isinstance(alert.rule, str)
