import json

import pytest

from moot_orchestrator.changes import diff
from moot_orchestrator.changes.render import render
from moot_orchestrator.changes.shards import split
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.flows.common.coverage import _fewest_reviewers
from tests.support import snapshots
from tests.support.snapshots import files, lines

vault, repo = snapshots.vault, snapshots.repo

PLOT = {"image/png": "iVBORw0KGgo" + "A" * 600_000, "text/plain": ["<Figure>"]}


def cell(source, data=None, count=1, **metadata):
    return {
        "cell_type": "code",
        "execution_count": count,
        "metadata": metadata,
        "outputs": [{"data": data, "output_type": "display_data"}] if data else [],
        "source": source.splitlines(keepends=True) if isinstance(source, str) else source,
    }


def notebook(*cells, indent=1, **metadata):
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=indent) + "\n"


@pytest.mark.parametrize("indent", [1, None])
def test_cells_are_shown_at_their_lines_in_the_file_and_the_plot_is_not(vault, repo, indent):
    text = notebook(cell("import a\nplot(a)", PLOT), cell("b = 'é'\nc = 1 / 0\n"), indent=indent)
    repo.write({"n.ipynb": text})
    change = freeze(vault, repo.path)
    shown = render(change.files)
    assert len(shown) < 1000
    assert "|b = 'é'\n" in shown
    for code in ("import a", "plot(a)", "c = 1 / 0"):
        number = text[: text.index(code)].count("\n") + 1
        assert f"\n{number}+|{code}\n" in shown
    assert "In n.ipynb, seats were not shown its outputs" in change.notes[0]


def test_an_edit_shows_only_itself_however_large_the_outputs(vault, repo, monkeypatch):
    monkeypatch.setattr(diff, "MAX_FILE", 5000)
    repo.commit("Add", {"n.ipynb": notebook(cell("a = 1\n"), cell("b = 1\n"))})
    repo.write({"n.ipynb": notebook(cell("a = 1\n", PLOT, 7), cell("b = 2\n", count=8))})
    assert lines(files(vault, repo)["n.ipynb"]) == ["-|b = 1", "+|b = 2"]
    repo.write({"n.ipynb": notebook(cell("a = 1\n", PLOT, 7), cell("b = 1\n", count=8))})
    assert "only outputs" in files(vault, repo)["n.ipynb"].skipped
    repo.write({"n.ipynb": None})
    assert "-|b = 1" in lines(files(vault, repo)["n.ipynb"])


@pytest.mark.parametrize(
    "text",
    [
        notebook(cell("a\n", {"application/javascript": "evil()"})),
        notebook(cell("a\n", {"text/html": ["<scr", "ipt>evil()</script>"]})),
        notebook(cell("a\n", {"image/svg+xml": '<svg onload="evil()">'})),
        notebook(cell("a\n", init_cell="evil()")),
        notebook(cell("a\n"), kernelspec={"argv": ["evil()"]}),
        notebook(cell("a\n"), widgets={"state": {"_esm": "evil()"}}),
        notebook(cell(["a\nev", "il()"])),
        notebook(cell("a\n")).replace('"source"', '"source": "evil()", "source"'),
        notebook(cell("a\n")) + "evil()\n",
    ],
)
def test_whatever_can_run_is_shown(vault, repo, text):
    repo.commit("Add", {"n.ipynb": notebook(cell("a\n"))})
    repo.write({"n.ipynb": text})
    assert any("evil()" in line for line in lines(files(vault, repo)["n.ipynb"]))


def test_a_script_too_large_to_show_is_unreadable_only_while_it_is_new(vault, repo):
    def plotted(letter, source="a\n"):
        return {"n.ipynb": notebook(cell(source, {"text/html": "<script>" + letter * 600_000}))}

    repo.commit("Add", plotted("a"))
    repo.write(plotted("b"))
    file = files(vault, repo)["n.ipynb"]
    assert (file.skipped, "clear the outputs" in file.unreadable) == ("", True)
    repo.write(plotted("a", "b\n"))
    file = files(vault, repo)["n.ipynb"]
    assert (file.unreadable, lines(file)) == ("", ["-|a", "+|b"])


def test_a_part_of_a_one_line_notebook_does_not_count_for_the_rest(vault, repo):
    source = "".join(f"value_{n} = {n}\n" for n in range(400))
    repo.write({"n.ipynb": notebook(cell(source), indent=None)})
    file = files(vault, repo)["n.ipynb"]
    pieces = [piece for shard in split([file], 500) for piece in shard.files]
    assert (_fewest_reviewers(file, pieces), _fewest_reviewers(file, pieces[1:])) == (1, 0)
