"""Mutated input for the parsers that Moot wrote itself.

    python -m benchmarks.fuzz [--seconds 120] [--seed 0] [TARGET...]

A fault is an error that the parser does not declare, a broken assertion, two seconds of CPU or a
gigabyte of memory, for an input of at most 256 KiB. The first input of each kind is saved.
"""

import argparse
import base64
import functools
import hmac
import json
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from moot.forges import commands, hosts, notes, patches
from moot.forges.base import Comment, Request
from moot_orchestrator.changes import notebooks
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.engine.replies.parsing import BadReply, parse
from moot_orchestrator.errors import MootError
from moot_orchestrator.flows.common.replies import Defence, Review, Verification
from moot_orchestrator.records import Account, Snapshot
from moot_orchestrator.results import Finding
from tests.support import packs

MAX_INPUT, MEMORY, CPU_SECONDS = 1 << 18, 1 << 30, 2
ODD = [*(bytes([byte]) for byte in b"{}[]\"',:\\/ \t\r\n\0\xff`+-@<#0a"), b"9" * 5000, b"-1"]
ODD += b"null true NaN 1e999 [] {} \\ud800 \xef\xbb\xbf \xff\xfe \xe2\x80\xa8 \xd9\xa3".split()
ODD += b".. .git .gitattributes <!-- --> ``` <think> </think> 120000 160000 40000".split()

OLD = b"a = 1\nb = 2\nc = 3\n"
BLOB = packs.object_id(packs.BLOB, OLD)
FILE = b"100644 a.py\0" + BLOB
HUNK = b"@@ -1,3 +1,3 @@\n a = 1\n-b = 2\n+b = 4\n c = 3\n"
CLAIM = b'{"file": "a.py", "line": 1, "severity": "major", "claim": "A bug", "fix": "Mend it"}'
RULING = b'{"status": "confirmed", "reason": "So", "evidence": ["a"], "proof": "```sh\\nx\\n```"}'
NOTEBOOK = rb"""{"cells": [{"cell_type": "code", "id": "a", "source": ["x = 1\n", "y"],
"outputs": [{"data": {"text/html": ["<script>"]}}]}], "metadata": {"widgets": {"_esm": "x"}}}"""
DELIVERY = b"""{"action": "opened", "repository": {"full_name": "a/b"}, "sender": {"id": 1},
"pull_request": {"number": 1}, "issue": {"number": 1, "pull_request": {"url": ""}},
"object_kind": "merge_request", "user": {"id": 1, "username": "a"}, "merge_request": {"iid": 1},
"project": {"path_with_namespace": "a/b"}, "object_attributes": {"iid": 1, "action": "open"}}"""
FINDING = Finding(id="abc123", file="a.py", line=1, severity="major", claim="A bug", claims=())


def text(data):
    return data.decode(errors="replace")


def replies(data):
    model = (Review, Review, Verification, Defence)[len(data) % 4]
    reply, stored = parse(text(data), model, "Review this change. " * 20)
    assert model.model_validate_json(json.dumps(stored, allow_nan=False)) == reply
    return model


def hunks(data):
    return min(3, sum(bool(hunk.unchanged) for hunk in patches.hunks(text(data))))


def model_patches(data):
    tree = received(FILE)
    patched, exact = tree.patched_leniently(text(data))
    assert tree.patched(exact).id == patched.id
    return len(patched.changes())


def files(data):
    name = (b"a.py", b"a.ipynb", b"a.csv")[len(data) % 3]
    listed = b"100644 %s\0%s" % (name, packs.object_id(packs.BLOB, data))
    changes = received(listed, data).changes()
    for change in changes:
        change.model_dump_json()
        assert change.hunks or change.skipped or change.unreadable or change.note or not data
    return [(change.note, change.skipped, change.unreadable) for change in changes]


def cells(data):
    notebook = notebooks.read(data)
    return notebook and (bool(notebook.content()), notebook.has_outputs)


def trees(data):
    """The pack is sound, so that what git checks next is reached."""
    tree = received(data)
    with tempfile.TemporaryDirectory() as folder:
        vault().checkout(tree.id, Path(folder, "inner"))
        assert os.listdir(folder) == ["inner"]  # noqa: PTH208
    return [len(change.model_dump_json()) // 50 for change in tree.changes()[:2]]


def raw_packs(data):
    tree = packs.object_id(packs.TREE, FILE).hex()
    vault().receive(Snapshot(tree=tree, base_tree=tree, project="p"), [packs.sealed(data)])


def webhooks(data):
    signature = hmac.new(b"secret", data, "sha256").hexdigest()
    headers = {"x-hub-signature-256": f"sha256={signature}", "x-gitea-signature": signature}
    headers |= {"x-gitlab-token": "secret", "x-github-event": "pull_request"}
    events = [hosts.forge_class(k).event(headers, data, "secret") for k in ("github", "gitea")]
    events.append(hosts.forge_class("gitlab").event(headers, data, "secret"))
    return [event and event.model_validate_json(event.model_dump_json()).kind for event in events]


def comments(data):
    """Each input is tried as a command, as the note that it replies to, and as a description."""
    facts = {"id": 1, "kind": "inline", "url": "", "thread": "t"}
    note = f"<!-- moot {base64.b64encode(data).decode()} -->"
    thread = [Comment(**facts, author=Account(name="moot"), body=note)]
    said = Comment(**facts, author=Account(name="ann"), body=text(data))
    command = commands.parse(said, thread, "moot")
    assert not command or said.body.lstrip("\r\n").lower().startswith("/moot")
    places = dict.fromkeys(("repository", "url", "title", "base", "head"), "a")
    assert Request(**places, number=1, text=said.body).intent
    noted = notes.read_note(note)
    return command and bool(command.finding), noted and len(noted.line())


@functools.cache
def vault():
    return Vault(tempfile.mkdtemp())


def received(tree, *blobs):
    entries = [packs.entry(packs.BLOB, blob) for blob in {OLD, *blobs}]
    entries += [packs.entry(packs.TREE, each) for each in {FILE, tree}]
    new, old = (packs.object_id(packs.TREE, each).hex() for each in (tree, FILE))
    snapshot = Snapshot(tree=new, base_tree=old, project="p")
    if not vault().has(snapshot):
        vault().prune((), grace=0) if len(list(vault().objects.glob("pack/*"))) > 200 else None
        vault().receive(snapshot, [packs.pack(*entries)])
    return vault().tree(snapshot)


SEEDS = {
    replies: [
        b'<think>{"findings": []}</think> Here:\n```json\n{"findings": [%s]}\n```' % CLAIM,
        b"{findings: [%s, {'claim': 'B', line: 2,},], // done\n summary: None}" % CLAIM,
        b'{"stands": true, "argument": "It does"}',
        RULING,
    ],
    hunks: [HUNK + b"\\ No newline at end of file\n" + HUNK],
    model_patches: [
        b"--- a/a.py\n+++ b/a.py\n" + HUNK,
        b"diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+x\n",
        b"diff --git a/a.py b/c.py\nrename from a.py\nrename to c.py\n",
    ],
    files: [OLD, NOTEBOOK, HUNK, text(OLD).encode("utf-16"), b"x = 'data:image/png;base64,AAAA'"],
    cells: [NOTEBOOK],
    trees: [FILE + b"120000 b\0" + BLOB + b"40000 c\0" + packs.object_id(packs.TREE, FILE), FILE],
    raw_packs: [
        packs.pack(packs.entry(packs.BLOB, OLD), packs.entry(packs.TREE, FILE))[:-20],
        packs.swelling(1 << 20)[:-20],
    ],
    webhooks: [DELIVERY],
    comments: [
        b"/moot dismiss `abc123`: It is <!-- not --> so",
        notes.Note(head="a", findings=(FINDING,)).model_dump_json().encode(),
    ],
}


def mutated(data, corpus, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        tokens = list(re.finditer(rb'"[^"]*"|\w+|.|$', data[:4000], re.DOTALL))
        start, end = rng.choice(tokens).span()
        end = rng.choice((start, end, end, end + rng.randrange(40)))
        other, at = rng.choice(corpus), rng.randrange(200)
        piece = rng.choice(
            (b"", rng.randbytes(1), rng.choice(ODD), other[at : at + 30], data[start:end] * 2)
        )
        if piece and rng.random() < 0.04:  # Repetition finds what is quadratic or recursive.
            piece *= rng.choice((60, 2000, MAX_INPUT - len(data))) // len(piece) + 1
        data = (data[:start] + piece + data[end:])[:MAX_INPUT]
    return data


def too_slow(*_):
    raise TimeoutError


def fuzz(target, seconds, rng, saved):
    corpus, outcomes, faults, tries = [*SEEDS[target]], set(), set(), 0
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        tries += 1
        data = mutated(rng.choice(rng.choice((corpus, SEEDS[target]))), corpus, rng)
        try:
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            outcome = repr(target(data))
        except (BadReply, MootError) as error:
            outcome = re.sub(r"['\"].*|\w*\d\w*", "", str(error), flags=re.DOTALL)[:100]
        except Exception as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if re.search(r"/moot\w*/", frame.filename)] or frames
            fault = f"{type(error).__name__}-{Path(own[-1].filename).stem}-{own[-1].lineno}"
            if fault not in faults:
                faults.add(fault)
                (file := saved / f"{target.__name__}-{fault}").write_bytes(data)
                print(f"  {file}: {len(data):,} bytes, {error!r:.200}", flush=True)
            continue
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        if outcome not in outcomes and len(data) < 2000:  # A new outcome is worth building on.
            outcomes.add(outcome)
            corpus.append(data)
    print(f"{target.__name__}: {tries:,} inputs, {len(outcomes)} outcomes, {len(faults)} faults")
    return len(faults)


if __name__ == "__main__":
    targets = {target.__name__: target for target in SEEDS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=", ".join(targets))
    parser.add_argument("--seconds", type=float, default=120, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, too_slow)
    saved = Path(tempfile.mkdtemp(prefix="moot-fuzz-"))
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        chosen = [targets[name] for name in given.targets or targets]
        found = sum(fuzz(each, given.seconds, random.Random(given.seed), saved) for each in chosen)
    sys.exit(1 if found else saved.rmdir())
