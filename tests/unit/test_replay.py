"""Which recorded steps and answers a replay keeps once Moot, or the flow, has changed."""

import ast
import importlib
import pkgutil
import re
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from moot_orchestrator import flows
from moot_orchestrator.engine import api, history, registry
from moot_orchestrator.engine.api import ask, pause
from moot_orchestrator.engine.replay import advance
from moot_orchestrator.engine.replies import names as reply_names
from moot_orchestrator.prompts import fence, fences
from moot_orchestrator.records import Offer, Run, Seat
from moot_orchestrator.store.sqlite import SqliteStore

SEAT = Seat(name="a", agent=Offer(name="m", definition="one"))
DIFF, CLAIM_A, CLAIM_B = fence("diff", "+x"), fence("claim", "A"), fence("claim", "B")
PROMPT = f"Weigh these.\n{DIFF}\n{CLAIM_A}\n{CLAIM_B}"


class Word(BaseModel):
    word: str = ""


class Other(BaseModel):
    word: str = ""


class Nothing(BaseModel):
    pass


class Rig:
    """One run, whose flow and whose Moot a test replaces between replays."""

    def __init__(self, store, monkeypatch, flow):
        self.store, self._patch, self._builds = store, monkeypatch, 0
        store.create(Run(id="r", flow=flow, created=0, version="0.1.0"), "{}")

    def upgrade(self):
        self._builds += 1
        for module in (api, history):
            self._patch.setattr(module, "build", lambda name=str(self._builds): name)

    def play(self, flow, answer=None, resume=False, reply=lambda key: {"word": key}):
        """Go on until the run rests. Returns the keys that were asked."""
        self._patch.setattr(registry, "load", lambda name: registry.Flow(lambda _: flow(), Nothing))
        run = self.run
        answers = run.answers | ({run.pause.id: answer} if answer else {})
        revived = run.but(state="running", pause=None, answers=answers)
        self.store.update(revived.but(generation=run.generation + 1) if resume else revived)
        asked = []
        while steps := advance(self.store, "r", lambda snapshot: None):
            for step in steps:
                said = reply(step.key)
                done = step.but(state="done", reply=said) if said else step.failed("blank", "")
                self.store.record("r", done)
                asked.append(step.key)
        return asked

    @property
    def run(self):
        return self.store.run("r")


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path / "moot.db")) as store:
        yield store


@pytest.fixture
def built_in(store, monkeypatch):
    return Rig(store, monkeypatch, "changeset")


@pytest.fixture
def custom(store, monkeypatch):
    return Rig(store, monkeypatch, "mine:flow")


def asking(**changes):
    usual = {"seat": SEAT, "prompt": PROMPT, "reply": Word, "key": "verify/0a1b2c3d4e"}
    return lambda: ask(**usual | {"data": {"ids": [1]}} | changes).reply


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": PROMPT.replace("Weigh", "Judge")},
        {"prompt": f"{CLAIM_A}\n{CLAIM_B}\nAnd now the change:\n{DIFF}"},
        {"prompt": PROMPT.replace(DIFF, fence("change", "+x"))},
        {"reuse": "another", "seat": SEAT.but(timeout=5)},
        {"data": {"ids": [1], "hint": "new"}},
    ],
)
def test_an_upgrade_that_puts_the_same_material_otherwise_costs_nothing(built_in, change):
    built_in.play(asking())
    built_in.upgrade()
    assert (built_in.play(asking(**change)), built_in.run.state) == ([], "finished")


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": PROMPT.replace(DIFF, fence("diff", "+y"))},
        {"prompt": f"Weigh these.\n{DIFF}\n{CLAIM_B}\n{CLAIM_A}"},
        {"prompt": f"{PROMPT}\n{fence('claim', 'C')}"},
        {"prompt": PROMPT.replace(DIFF, "")},
        {"seat": SEAT.but(name="b")},
        {"seat": SEAT.but(agent=Offer(name="m", definition="two"))},
        {"seat": SEAT.but(persona="Be kind.")},
        {"seat": SEAT.but(repo_access=False)},
        {"patch": "a patch"},
        {"files": ["b.py"]},
        {"data": {"ids": [2]}},
        {"role": "rebuttal"},
        {"reply": Other},
    ],
)
def test_a_reply_is_never_taken_for_a_question_about_other_material(built_in, change):
    key = "verify/0a1b2c3d4e"
    built_in.play(asking())
    built_in.upgrade()
    assert built_in.play(asking(key=key, **change)) == [key]
    assert (built_in.play(asking(key=key, **change)), built_in.run.state) == ([], "finished")


def test_what_quotes_a_reply_that_was_asked_again_is_asked_again_and_the_rest_stays(built_in):
    def flow(diff, verb):
        first = ask(SEAT, fence("diff", diff), Word, key="first").result()
        ask(SEAT, f"{verb} {fence('reply', first.word)}", Word, key="quotes")
        ask(SEAT, f"{verb} {DIFF}", Word, key="apart")

    built_in.play(lambda: flow("old", "Weigh"))
    built_in.upgrade()
    asked = built_in.play(lambda: flow("new", "Judge"), reply=lambda key: {"word": "Other"})
    assert asked == ["first", "quotes"]


def test_without_an_upgrade_any_word_that_a_resume_changes_makes_a_new_question(built_in):
    def flow():
        answered = ask(SEAT, "First", Word, key="first").reply is not None
        ask(SEAT, f"It answered: {answered}", Word, key="second")

    built_in.play(flow, reply=lambda key: key == "second" and {"word": key})
    assert built_in.play(flow, resume=True) == ["first", "second"]


@pytest.mark.parametrize("rig", ["built_in", "custom"])
def test_a_reply_that_no_longer_fits_its_model_is_asked_again(request, monkeypatch, rig):
    def flow():
        first = ask(SEAT, "First", Word, key="first").result()
        ask(SEAT, fence("reply", str(first.word)), Other, key="second")

    rig = request.getfixturevalue(rig)
    rig.play(flow)
    fields = {"__module__": __name__, "__annotations__": {"word": int}}
    monkeypatch.setitem(globals(), "Word", type("Word", (BaseModel,), fields))
    asked = rig.play(flow, reply=lambda key: {"word": "7"})
    assert (asked, rig.run.state) == (["first", "second"], "finished")


def test_a_flow_that_differs_on_every_replay_stops_paying(built_in):
    counter = iter(range(99))
    asked = built_in.play(lambda: asking(prompt=fence("diff", str(next(counter))))())
    assert (len(asked), built_in.run.state) == (history.MAX_ASKS, "crashed")


def menu(question, choices=("go", "stop")):
    def flow():
        ask(SEAT, DIFF, Word, key="first")
        told = pause(question, choices, key="menu")
        ask(SEAT, f"{question}\n{told}\n{DIFF}", Word, key="second")

    return flow


def test_an_answer_to_a_pause_that_was_reworded_meanwhile_holds(built_in):
    built_in.play(menu("What now?"))
    built_in.upgrade()
    assert built_in.play(menu("What next?"), answer="go") == ["second"]
    built_in.upgrade()
    assert (built_in.play(menu("And now?")), built_in.run.state) == ([], "finished")


def test_a_choice_that_is_gone_is_asked_for_again_and_the_new_answer_is_heeded(built_in):
    built_in.play(menu("What now?"))
    built_in.play(menu("What now?"), answer="go")
    built_in.upgrade()
    flow = menu("Which way?", ("left", "right"))
    assert (built_in.play(flow), built_in.run.state) == ([], "paused")
    assert built_in.play(flow, answer="left") == ["second"]


def test_an_answer_is_not_carried_to_another_question_past_a_newer_reply(built_in):
    built_in.play(menu("It failed. Go on?"), reply=lambda key: None)
    built_in.play(menu("It failed. Go on?"), answer="go")
    assert built_in.play(menu("It objects. Go on?"), resume=True) == ["first"]
    assert built_in.run.pause.question == "It objects. Go on?"


def talk(last="Second"):
    for text in ("First\n\n# This round\n\nof talks", last):
        ask(SEAT.but(mode="session"), text, Word, key=text[:3]).result()


@pytest.mark.parametrize("stored_as_format_1", [False, True])
def test_a_users_flow_outlasts_an_upgrade_but_not_a_change_of_its_own(
    custom, monkeypatch, stored_as_format_1
):
    def format_1(name, earlier, question):
        return f"# Your earlier rounds\n\nAs it was:\n\n{earlier}\n\n# This round\n\n{question}"

    def without_flow_prompt(replay, question, *rest, step_for=api.Replay.step_for):
        return step_for(replay, question.but(flow_prompt=""), *rest)

    with monkeypatch.context() as patch:
        if stored_as_format_1:
            patch.setattr(api, "bundled_prompt", format_1)
            patch.setattr(api.Replay, "step_for", without_flow_prompt)
        custom.play(lambda: talk("Second, in short"))
    custom.upgrade()
    monkeypatch.setattr(api, "bundled_prompt", lambda _, earlier, question: question + earlier)
    assert (custom.play(lambda: talk("Second, in short")), custom.run.state) == ([], "finished")
    assert (custom.play(talk), custom.run.state) == ([], "crashed")
    assert "the flow or its prompts have changed" in custom.run.detail


@given(st.lists(st.text()))
def test_fences_are_read_back_and_those_inside_them_are_only_text(texts):
    texts = [f"{text}{DIFF}" for text in texts]
    prompt = f"<<<DATA FALSE-{'0' * 20}\n".join(fence("some text", text) for text in texts)
    assert [found[:2] for found in fences(prompt)] == [("SOME-TEXT", text) for text in texts]


def flow_modules():
    found = pkgutil.walk_packages(flows.__path__, f"{flows.__name__}.")
    return [importlib.import_module(module.name) for module in found]


def test_every_reply_that_a_built_in_flow_asks_for_has_a_name_of_its_own():
    asked = {
        eval(ast.unparse(argument), vars(module))
        for module in flow_modules()
        for call in ast.walk(ast.parse(Path(module.__file__).read_text()))
        if isinstance(call, ast.Call) and re.search("ask|moderate", ast.unparse(call.func))
        for argument in call.args
        if re.fullmatch(r"(\w+\.)?[A-Z][a-z]\w+", ast.unparse(argument))
    }
    models = {found for found in asked if isinstance(found, type)}
    assert len(models) > 15
    for model in models:
        assert ":" not in reply_names.reference(model), f"Give {model} a __reply_name__."
        assert reply_names.resolve(reply_names.reference(model)) is model


def test_every_name_that_format_1_stored_still_resolves():
    flow_modules()
    assert len(set(map(reply_names.resolve, reply_names.FORMAT_1_NAMES))) == 37
