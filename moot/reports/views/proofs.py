"""What Moot ran for a finding: the script, its run on each tree, and the tested patch."""

import base64
from collections.abc import Iterator

from moot.reports.blocks import Block, Code, Paragraph, Span, can_be_copied, clean
from moot_orchestrator.changes.text import without_colours
from moot_orchestrator.masking import MARK, mask
from moot_orchestrator.results import Finding, Proof, ProofRun

TESTS = {
    "pass": Span("The project's tests pass with this patch."),
    "broken": Span("This patch breaks a test of the project that passed without it.", "warn"),
    "unknown": Span("It is unknown whether this patch breaks one of the project's tests."),
}
SHOWN_LINES, SHOWN_CHARS = 12, 900
"""How much of the end of a run's output a page shows before it is unfolded."""
SAVE_IT = " Save it at the top of your clone as moot.patch, ending in a line break, and run: "


def proof(finding: Finding, stored: bool = True) -> Iterator[Block]:
    """`stored` is False where the reader's `moot` may not have the run, as on a pull request."""
    if (tried := finding.proof) is None:
        return
    yield conclusion(tried, finding.proved)
    if tried.script.strip():
        yield from _to_copy(finding, tried.script, "sh", stored)
    else:
        yield Code("# It held a secret, so it was not kept.", "sh")
    for where, run in runs(tried).items() if tried.ran else ():
        yield from _run(finding, f"{where.capitalize()} it", run)
    if tried.patch_problem:
        yield Paragraph(f"Its patch is not offered. With it, {tried.patch_problem}.")
    if finding.patch:
        how = " To apply it: " if stored else SAVE_IT
        command = f"moot apply --finding {finding.id}" if stored else "git apply moot.patch"
        yield Paragraph([Span("Tested patch.", "strong"), how, Span(command, "code")])
        yield from _to_copy(finding, finding.patch, "diff", stored)
        yield from project_tests(finding)


def project_tests(finding: Finding) -> Iterator[Block]:
    """What the finding's patch does to them, if they were run."""
    if finding.proof and finding.proof.tests:
        yield Paragraph(TESTS[finding.proof.tests])
        if finding.proof.tests_run:
            yield from _run(finding, "The test command", finding.proof.tests_run)


def runs(tried: Proof) -> dict[str, ProofRun]:
    made = {
        "on the change": tried.change,
        "on the base": tried.base,
        "with the patch": tried.patched,
    }
    return {where: run for where, run in made.items() if run}


def conclusion(tried: Proof, proved: bool) -> Paragraph:
    if proved:
        passed = (where for where, run in runs(tried).items() if run.counts and not run.code)
        also = f", and pass {passing}" if (passing := " and ".join(passed)) else ""
        failure = "hang" if tried.change and tried.change.hung else "fail"
        saw = f" Moot saw this script {failure} on the change{also}:"
        return Paragraph([Span("Proved.", "strong"), saw])
    fault = "shows nothing" if tried.ran else "could not be tried"
    fault = "does not show the defect" if tried.passes_on_change else fault
    return Paragraph([Span("Not proved.", "strong"), f" This script {fault}: {tried.problem}."])


def ending(run: ProofRun) -> str:
    how = "hung until its time limit" if run.hung else f"exited {run.code}"
    return how if run.counts else f"{how} (which does not count)"


def folded(run: ProofRun) -> tuple[str, str]:
    """Its output in two parts, of which the second is short. Failures are told at the end."""
    output = clean(without_colours(run.output)).rstrip()  # First, or a cut could split a secret.
    end = "\n".join(output.split("\n")[-SHOWN_LINES:])[-SHOWN_CHARS:]
    return output.removesuffix(end).removesuffix("\n"), end


def download(text: str) -> str:
    """An address that holds the exact bytes, or none if a secret is or would be masked in them."""
    if MARK in text or mask(text) != text:
        return ""
    return f"data:text/plain;base64,{base64.b64encode(text.encode(errors='replace')).decode()}"


def _to_copy(finding: Finding, text: str, language: str, stored: bool) -> Iterator[Block]:
    if MARK in text:
        yield Paragraph("A secret in it is masked here, so do not copy it.")
    elif not (stored or can_be_copied(text)):
        yield Paragraph("Some of it cannot be shown as it is, so do not copy it.")
    elif not can_be_copied(text):
        command = Span(f"moot show {finding.id} --format json", "code")
        yield Paragraph(["Some of it is not safe to print as it is, so copy it from: ", command])
    yield Code(text.removesuffix("\n"), language, exact=True)


def _run(finding: Finding, subject: str, run: ProofRun) -> Iterator[Block]:
    output = without_colours(run.output).rstrip()
    yield Paragraph(f"{subject} {ending(run)}{', and printed:' if output else '.'}")
    if output:
        yield Code(output, whole_in=f"moot show {finding.id}")
