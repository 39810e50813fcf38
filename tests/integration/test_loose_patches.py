"""Patches as models write them."""

import difflib
import re
from random import Random

import pytest

from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.errors import InputError
from tests.support.repos import Repo

TWINS = "def one():\n    return 0\n\ndef two():\n    return 0\n"
EDIT = "-    return 0\n+    return 2\n"


def stored(folder, files):
    repo, vault = Repo(folder / "repo"), Vault(folder / "vault")
    repo.commit("Start", files)
    repo.write({"other": "x\n"})
    return vault.tree(freeze(vault, repo.path).snapshot)


def sloppy(random, name, old, new):
    """The body of a patch for one file, with some of a model's faults."""
    rows = list(difflib.unified_diff(old, new, lineterm="", n=random.randint(2, 3)))[2:]
    header = random.choice(
        [r"\g<0>", "@@", "@@ @@", "@@ ... @@", "@@ -1,1 +1,1 @@", "@@ -90 +9 @@"]
    )
    body = re.sub(r"(?m)^@@.*", header, "\n".join(rows))
    body = re.sub(r"(?m)^ $", random.choice(["", " "]), body)
    starts = [
        f"diff --git a/{name} b/{name}\nindex 1..2 100644\n--- a/{name}\n+++ b/{name}",
        f"--- a/{name}\n+++ b/{name}",
        f"--- {name}\t2020-01-01\n+++ {name}",
        f"*** Begin Patch\n*** Update File: {name}",
    ]
    start = random.choice(starts)
    return f"{start}\n{body}" + "\n*** End Patch" * start.startswith("***")


def test_an_edit_arrives_whatever_the_form_and_the_file_keeps_its_own(tmp_path):
    random, files, wanted, patches = Random(1), {}, {}, []
    for number in range(200):
        name = random.choice(["", "a/", "b/", "src/", "é "]) + f"f{number}"
        texts = [
            random.choice(["line", "-- é", "  x"]) + str(n) for n in range(random.randint(1, 30))
        ]
        texts = ["" if n % 4 == 2 and n + 1 < len(texts) else t for n, t in enumerate(texts)]
        ends = random.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        old = [(text, random.choice(ends)) for text in texts]
        new = list(old)
        for n in sorted(random.sample(range(len(old)), min(3, len(old))), reverse=True):
            edits = [[(f"new{n}", old[n][1])], [old[n], (f"more{n}", old[n][1])], []]
            new[n : n + 1] = random.choice(edits if len(ends) == 1 and n else edits[:1])
        bom, cut = (
            random.choice(["", "\ufeff"]),
            len(ends) == 1 < len(old) and random.random() < 0.3,
        )
        encoding = random.choice(["utf-8", "utf-16-le"]) if bom else "utf-8"
        for side, lines in ((files, old), (wanted, new)):
            text = bom + "".join(map("".join, lines))
            side[name] = text.removesuffix(ends[0] * cut).encode(encoding)
        patches.append(sloppy(random, name, texts, [text for text, _ in new]))
    tree = stored(tmp_path, files)
    for end in ("\n", "\r\n"):
        patched, exact = tree.patched_leniently("\n".join(patches).replace("\n", end))
        assert {name: patched.content(name.encode()) for name in wanted} == wanted
        assert tree.patched(exact).id == patched.id == tree.patched_leniently(exact)[0].id


def test_a_hunk_that_fits_twice_needs_something_to_choose_by(tmp_path):
    tree = stored(tmp_path, {"x.py": TWINS})
    for header in ("@@ -5 +5 @@", "@@ def two():", "@@ -40,2 +40,2 @@ def two():"):
        patched, _ = tree.patched_leniently(f"--- x.py\n+++ x.py\n{header}\n{EDIT}")
        assert patched.content(b"x.py").decode() == TWINS[:-2] + "2\n"
    refused = {
        f"--- x.py\n+++ x.py\n@@\n{EDIT}": r"x.py: hunk 1 fits in several places \(lines 2, 5\)",
        f"--- x.py\n+++ x.py\n@@ -4 +4 @@\n{EDIT}": "several places",
        "--- x.py\n+++ x.py\n@@\n+import os": "several places",
        "--- x.py\n+++ x.py\n@@\n-gone\n+new": "no line is 'gone'",
        f"--- y.py\n+++ y.py\n@@\n{EDIT}": "no such file",
        "*** Add File: ../out\n+x": "does not apply",
        "*** Add File: x.py\n+x": "does not apply",
        "Return 2 instead.": "names no file",
    }
    for patch, why in refused.items():
        with pytest.raises(InputError, match=why):
            tree.patched_leniently(patch)


def test_files_are_added_moved_and_deleted(tmp_path):
    tree = stored(tmp_path, {"x.py": "x\n", "gone.py": "gone\n"})
    patched, exact = tree.patched_leniently(
        "*** Begin Patch\n*** Add File: a/new.py\n+one\n\n+two\n*** Delete File: gone.py\n"
        "*** Update File: x.py\n*** Move to: y.py\n@@\n-x\n+y\n*** End Patch"
    )
    files = {name: patched.content(name.encode()) for name in patched.paths() - {"other"}}
    assert files == {"a/new.py": b"one\n\ntwo\n", "y.py": b"y\n"}
    assert tree.patched_leniently(exact)[0].id == patched.id
