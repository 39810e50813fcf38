"""Whether a real fix's own test proves its defect, in projects that are set up as usual.

    python -m benchmarks.projects FOLDER --table FILE [--source PREFIX] [--sandbox S]... [NAME...]

Each project is cloned and set up once, in FOLDER/NAME/repo. The table's commands run unconfined,
so use an account made for the purpose, with the projects' tools on its PATH. The table is TOML:

    [shop]
    repo = "someone/shop"          # cloned from PREFIX + repo
    kind = "Python"
    fix = "0123abc"                # a commit that mends a defect and brings a test
    source = ["src/shop.py"]       # the part of the fix to take back
    setup = "python3 -m venv .venv && .venv/bin/pip install -e . pytest"
    proof = "pytest -k total"      # from the root; it must not reuse a test's result
    activate = ".venv"             # optional: active for the proof in the checkout, and for Moot
    config = "[environment]..."    # optional: for moot.toml. The checkout gets its `variables`
    stop = "..."                   # and its `services` too, and this command ends them

Two changes are reviewed: the fix taken back, which must be proved, and a comment added to the fix,
with which the proof must pass. Times are of the latter, and each is the better of two runs.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

USER = ("HOME", "USER", "LANG", "PATH")
CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
PYTHON = ("PYTHONPATH", "PYTHONPYCACHEPREFIX")
AGENT = """\
import json, os, sys
step = json.load(open(os.environ["MOOT_STEP"]))
reply = json.load(open(sys.argv[1]))[step["role"]]
if "-proof/" in step["key"]:  # No second try.
    del reply["proof"]
print(json.dumps(reply))
"""
CONFIG = """\
[agents.scripted]
kind = "command"
command = ["/usr/bin/python3", "{folder}/agent.py", "{folder}/replies.json"]
mounts = ["{folder}"]
"""


class Failed(Exception):
    """A command did not do what the table expects of it."""


def inherited(*names):
    return {name: os.environ[name] for name in names if name in os.environ}


class Checkout:
    def __init__(self, folder, project):
        self.path, self.project = folder / "repo", project
        self.config = project.get("config", "")
        self.env = inherited(*USER)
        if "activate" in project:
            venv = (self.path / project["activate"]).resolve()
            self.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{self.env['PATH']}"}

    def run(self, command, env=None, fails=False):
        # Not a pipe, which a service would hold open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            argv = ["sh", "-c", command] if isinstance(command, str) else command
            code = subprocess.call(argv, cwd=self.path, env=env or self.env, **streams)
            log.seek(0)
            output = log.read()
        if bool(code) != fails:
            raise Failed(f"`{command}` exited {code} in the checkout:\n{output[-2000:]}")
        return output

    def git(self, *arguments):
        return self.run(["git", *arguments])

    def set_up(self, source):
        if not (self.path / ".git").exists():
            self.path.mkdir(parents=True, exist_ok=True)
            self.git("clone", "--no-checkout", source + self.project["repo"], ".")
        done, wanted = self.path.with_name("set-up"), self.project["fix"] + self.project["setup"]
        if not done.exists() or done.read_text() != wanted:
            self.git("checkout", "-B", "benchmark", self.project["fix"])
            self.run(self.project["setup"], inherited(*USER, *CERTIFICATES))
            done.write_text(wanted)
        if edits := self.git("status", "--short", "--untracked-files=no"):
            raise Failed(f"{self.path} has edits:\n{edits}")

    @contextmanager
    def changed(self, faulty):
        """Yields the patch that undoes the change."""
        files = self.project["source"]
        try:
            if faulty:
                self.git("restore", "--source=HEAD^", "--", *files)
            else:
                with (self.path / files[0]).open("a") as file:
                    file.write("\n# The end.\n" if files[0].endswith(".py") else "\n/* End. */\n")
            yield self.git("diff", "-R", "--src-prefix=b/", "--dst-prefix=a/")
        finally:
            self.git("restore", "--", *files)

    @contextmanager
    def services(self):
        """Yields the variables for a proof."""
        environment = tomllib.loads(self.config).get("environment", {})
        with tempfile.TemporaryDirectory() as scratch:
            env = self.env | environment.get("variables", {}) | {"TMPDIR": scratch}
            for service in environment.get("services", ()):
                self.run(service, env)
            try:
                yield env
            finally:
                self.run(self.project.get("stop", ":"), env)

    def own_seconds(self):
        """Also checks that the proof tells the two versions apart without Moot."""
        times = []
        with self.services() as env:
            with self.changed(faulty=True):
                self.run(self.project["proof"], env, fails=True)
            with self.changed(faulty=False):
                for _ in range(2):
                    started = time.perf_counter()
                    self.run(self.project["proof"], env)
                    times.append(time.perf_counter() - started)
        return min(times)

    def review(self, scratch, sandbox, faulty):
        """The JSON report, and its one finding."""
        agent, config = scratch / "agent", scratch / "moot.toml"
        agent.mkdir(exist_ok=True)
        (agent / "agent.py").write_text(AGENT)
        config.write_text(CONFIG.format(folder=agent) + self.config)
        command = [sys.executable, "-P", "-m", "moot", "review", "--base=HEAD", "--seats=scripted"]
        command += [f"--config={config}", f"--sandbox={sandbox}", "--format=json", "--no-cache"]
        # One step at a time, so that none slows another.
        command += [] if faulty else ["--jobs=1"]
        env = self.env | inherited(*PYTHON) | {"MOOT_STATE_DIR": str(scratch / f"state-{faulty}")}
        with self.changed(faulty) as patch:
            file = self.project["source"][0]
            hunk = self.git("diff", "--unified=0", "--", file).split("\n@@ ")[1]
            line = max(1, int(hunk.split()[1].split(",")[0]))
            claim = {"file": file, "line": line, "severity": "major", "claim": "A wrong result"}
            ruling = {"status": "confirmed", "reason": "Its test fails"}
            ruling |= {"proof": self.project["proof"]} | ({"patch": patch} if faulty else {})
            replies = {"review": {"findings": [claim]}, "verify": ruling}
            (agent / "replies.json").write_text(json.dumps(replies))
            ended = subprocess.run(
                command, cwd=self.path, env=env, capture_output=True, text=True, check=False
            )
        report = json.loads(ended.stdout or "{}")
        if not report.get("findings"):
            raise Failed(f"Moot exited {ended.returncode}:\n{ended.stderr[-1000:]}")
        return report, report["findings"][0]


def cause(report, finding):
    proof = finding.get("proof") or {}
    lines = [proof.get("problem", "no proof ran"), *report.get("notes", ())]
    run = proof.get("patched") or proof.get("change") or {}
    return "\n".join([*lines, run.get("output", "")[-800:]]).strip()


def measure(checkout, sandbox):
    """Whether it was proved, whether it passes with the fix, its seconds, and what went wrong."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            faulty, defect = checkout.review(Path(scratch), sandbox, faulty=True)
            sound, alarm = checkout.review(Path(scratch), sandbox, faulty=False)
        except Failed as error:
            return ["no", "no", ""], [str(error)]
    run = (alarm.get("proof") or {}).get("change") or {}
    passes = run.get("code") == 0 and not alarm["proved"]
    problems = [] if defect["proved"] else [f"Without the fix: {cause(faulty, defect)}"]
    problems += [] if passes else [f"With the fix: {cause(sound, alarm)}"]
    times = [step["seconds"] for step in sound["steps"] if "/change-" in step["key"]]
    return [
        "yes" if defect["proved"] else "no",
        "yes" if passes else "PROVED FAULTY" if alarm["proved"] else "no",
        f"{min(times):.2f}" if passes else "",
    ], problems


def row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--table", type=Path, required=True)
    parser.add_argument("--source", default="https://github.com/")
    parser.add_argument("--sandbox", action="append")
    options = parser.parse_intermixed_args()
    table, sandboxes = tomllib.loads(options.table.read_text()), options.sandbox or ["bwrap"]
    if unknown := set(options.names) - set(table):
        parser.error(f"not in the table: {', '.join(sorted(unknown))}")
    columns = ["Project", "Kind", "Lines of configuration", "Checkout, s"]
    for sandbox in sandboxes:
        columns += [f"{sandbox}: proved", "Passes with the fix", "Sandbox, s"]
    row(columns)
    row(["---"] * len(columns))
    failures = []
    for name in options.names or table:
        project = table[name]
        checkout = Checkout(options.folder.resolve() / name, project)
        cells = [project["repo"], project["kind"], str(len(checkout.config.splitlines()))]
        try:
            checkout.set_up(options.source.rstrip("/") + "/")
            cells.append(f"{checkout.own_seconds():.2f}")
        except Failed as error:
            failures.append(f"{name}: {error}")
        else:
            for sandbox in sandboxes:
                results, problems = measure(checkout, sandbox)
                cells += results
                failures += [f"{name}, {sandbox}. {problem}" for problem in problems]
        row(cells + [""] * (len(columns) - len(cells)))
    print(f"\nload: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", *failures, sep="\n\n")
    return int(bool(failures))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the checkout is restored.
    sys.exit(main())
