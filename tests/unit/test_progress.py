from rich.console import Console

from moot.cli.attend import ProgressTable
from moot_orchestrator.records import Event, Run, Step, Usage
from moot_worker.gateway.limits import RATE_LIMIT


def test_a_narrow_terminal_cuts_words_and_keeps_the_figures_whole():
    console = Console(width=80, height=24)
    table = ProgressTable(Run(id="r", flow="changeset", created=0, version="1"), console)
    step = Step(
        id="s",
        key="review/cartographer",
        digest="",
        generation=0,
        role="review",
        seat="cartographer",
        agent="anthropic:claude-opus-4-7",
    )
    spent = Usage.measured(100, 20, 12.34)
    table.update(Event(step=step.but(state="done", started=1, seconds=10.7, usage=spent)))
    table.update(Event(step=step.but(key="review/auditor", state="running", detail=RATE_LIMIT)))
    with console.capture() as shown:
        console.print(table)
    _, done, waiting, _ = shown.get().splitlines()
    assert done.split()[-2:] == ["10.7s", "$12.34"]
    assert "waits for" in waiting
