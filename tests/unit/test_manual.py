"""The manual keeps up with the code."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from moot.cli.app import build
from scripts import reference

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_generated_pages_are_up_to_date():
    for path, text in reference.pages().items():
        assert path.read_text("utf-8") == text, "Run `python -m scripts.reference`."


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_every_link_leads_somewhere(page):
    prose = FENCED.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.fixture(scope="module")
def flags():
    commands = reference.commands(typer.main.get_command(build()))
    return {
        name: {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        for name, command in commands
    }


@each_page
def test_every_example_names_a_real_command_and_its_flags(page, flags):
    for language, block in FENCED.findall(page.read_text("utf-8")):
        prompt = {"sh": "", "console": r"\$ "}.get(language)
        for line in re.findall(rf"(?m)^{prompt}(moot .*)", block) if prompt is not None else ():
            words = shlex.split(line, comments=True)
            known = flags[next(n for n in (" ".join(words[:3]), " ".join(words[:2])) if n in flags)]
            assert {word for word in words if re.fullmatch(r"--[\w-]+", word)} <= known, line
