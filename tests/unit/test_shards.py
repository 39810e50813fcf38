from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.changes.render import estimate_tokens, outline, render
from moot_orchestrator.changes.selection import select
from moot_orchestrator.changes.shards import STRETCH, halve, split
from moot_orchestrator.errors import ConfigError


def added(path, count=100, line="x" * 39):
    hunk = Hunk(old_start=0, new_start=1, lines=(f"+{line}",) * count)
    return FileChange(path=path, kind="added", added=count, hunks=(hunk,))


def layout(count, per_folder):
    return [added(f"src/p{n // per_folder}/m{n}.py") for n in range(count)]


def ids(files):
    return {shard.id for shard in split(files, 15_000)}


def placed(files):
    """Every line with its path and its number on each side that it is on."""
    found = Counter()
    for file in files:
        for hunk in file.hunks:
            old, new = hunk.old_start, hunk.new_start
            for line in hunk.lines:
                in_old, in_new = line[0] != "+", line[0] != "-"
                found[file.path, in_old and old, in_new and new, line] += 1
                old, new = old + in_old, new + in_new
    return found


@st.composite
def changes(draw):
    part = st.sampled_from(["a", "b", "test_a.py", "a.py", "é\n", "tests"])
    paths = draw(st.lists(st.lists(part, min_size=1, max_size=3).map("/".join), unique=True))
    line = st.tuples(st.sampled_from("+- "), st.text() | st.just("y" * 300)).map("".join)
    files = []
    for path in paths:
        bodies = draw(st.lists(st.lists(line, min_size=1, max_size=12), max_size=3))
        hunks = [
            Hunk(old_start=95 * n + 1, new_start=90 * n + 1, lines=tuple(body))
            for n, body in enumerate(bodies)
        ]
        signs = Counter(line[0] for body in bodies for line in body)
        state = draw(st.sampled_from([{}, {}, {}, {"skipped": "lock"}, {"unreadable": "huge"}]))
        files.append(
            FileChange(path=path, hunks=hunks, added=signs["+"], removed=signs["-"], **state)
        )
    return files


@given(changes(), st.integers(1, 400))
def test_every_line_is_in_exactly_one_shard_or_in_a_file_left_out_with_a_reason(files, tokens):
    wanted = [file for file in files if not file.skipped and not file.unreadable]
    shards = split(files, tokens)
    parts = [file for shard in shards for file in shard.files]
    assert placed(parts) == placed(wanted)
    assert {part.path for part in parts} == {file.path for file in wanted}
    assert sum(part.added for part in parts) == sum(file.added for file in wanted)
    assert sum(part.removed for part in parts) == sum(file.removed for file in wanted)
    assert len({shard.id for shard in shards}) == len(shards)
    assert split(reversed(files), tokens) == shards
    for shard in shards:
        assert estimate_tokens(render(shard.files)) <= tokens * STRETCH + 1 or not halve(shard)


@given(changes())
def test_a_change_that_fits_is_one_shard_and_halving_it_to_the_end_loses_nothing(files):
    wanted = [file for file in files if not file.skipped and not file.unreadable]
    pending, smallest = split(files, estimate_tokens(render(wanted))), []
    assert len(pending) == bool(wanted)
    while pending:
        shard = pending.pop()
        pending += (halves := halve(shard))
        smallest += [] if halves else shard.files
    assert placed(smallest) == placed(wanted)
    assert all(placed([file]).total() <= 1 for file in smallest)


@pytest.mark.parametrize("per_folder", [300, 30, 17, 15, 9, 8, 7, 5, 1])
def test_three_hundred_files_fill_at_most_39_shards(per_folder):
    assert len(ids(layout(300, per_folder))) <= 39


def test_a_line_put_into_a_split_file_leaves_its_later_parts_as_they_were():
    def parts(lines):
        hunk = Hunk(old_start=0, new_start=1, lines=lines)
        shards = split([FileChange(path="a.py", added=len(lines), hunks=(hunk,))], 1000)
        return {tuple(h.lines for file in shard.files for h in file.hunks) for shard in shards}

    lines = tuple(f"+value_{n} = compute({n})" for n in range(3000))
    before = parts(lines)
    assert len(before) > 20
    assert len(parts(("+import os", *lines)) - before) <= 2


def test_three_thousand_files_fill_shards_in_proportion():
    assert len(ids(layout(3000, 30))) <= 380


@pytest.mark.parametrize("per_folder", [300, 30, 10])
def test_a_small_edit_changes_at_most_two_shards(per_folder):
    files = layout(300, per_folder)
    before = ids(files)
    for n in range(0, 300, 43):
        after = ids([*files[:n], added(files[n].path, 110), *files[n + 1 :]])
        assert 1 <= len(after - before) <= 2


def test_a_new_file_moves_only_the_boundaries_near_it():
    files = layout(300, 300)
    before = ids(files)
    moved = [len(ids([*files, added(f"src/p0/m{n}b.py")]) - before) for n in range(0, 300, 20)]
    assert sum(moved) <= 2 * len(moved)
    assert max(moved) <= 4


def test_a_folder_that_fits_stays_together_and_so_do_a_file_and_its_tests():
    tests = {"tests/test_m7.py": "src/p1/m7.py", "zz/m55_test.py": "src/p11/m55.py"}
    shards = split([*layout(60, 5), *map(added, tests)], 15_000)
    home = {path: shard.id for shard in shards for path in shard.paths}
    assert all(home[test] == home[subject] for test, subject in tests.items())
    assert all(
        home[f"src/p{n // 5}/m{n}.py"] == home[f"src/p{n // 5}/m{n - n % 5}.py"] for n in range(60)
    )


def test_a_line_larger_than_the_budget_stays_whole():
    [shard] = split([added("min.js", 1, "z" * 9000)], 100)
    assert "z" * 9000 in render(shard.files)
    assert halve(shard) == []


def test_lines_are_numbered_as_in_the_new_file():
    hunk = Hunk(old_start=5, new_start=9, lines=(" a", "-b", "+c", " d"))
    file = FileChange(
        path="n.py", old_path="o.py", kind="renamed", added=1, removed=1, hunks=[hunk]
    )
    assert render([file]) == "=== n.py (renamed from o.py, +1 -1)\n@@\n9 a\n-b\n10+c\n11 d\n"


@given(
    st.lists(st.sampled_from([*'\n\r\x0b\x0c\x1c\x85\u2028\u202e"', "=== x", "@@"])).map("".join)
)
def test_neither_a_name_nor_content_passes_for_a_header(text):
    file = added(f"a{text}", 1, text).but(old_path=f"b{text}", note=text)
    shown = render([file])
    assert [line[:2] for line in shown.splitlines()] == ["==", "@@", "1+"]
    assert "\u202e" not in shown


def test_an_outline_names_definitions():
    lines = ("-def gone():", "-def f(a):", "+def f(a, b):", "+export class New {", "+LIMIT = 3")
    file = FileChange(path="a.py", hunks=[Hunk(old_start=1, new_start=1, lines=lines)])
    text = outline([file], 1000)
    assert "removed gone, changed f, added New, added LIMIT" in text
    assert "Summarised" not in text


@pytest.mark.parametrize("tokens", [30, 300, 3000])
def test_an_outline_keeps_to_its_budget_and_says_that_it_summarises(tokens):
    files = [added(f"src/p{n // 30}/m{n}.py", 1, f"def function_{n}():") for n in range(300)]
    text = outline(files, tokens)
    assert estimate_tokens(text) <= tokens
    assert "300 files" in text
    assert "Summarised" in text


def test_globs_mark_files_as_skipped_but_not_one_that_was_moved_out_of_review():
    files = [
        *map(added, ["src/a.py", "src/gen/b.py", "docs/c.md"]),
        added("src/gen/moved.py").but(old_path="src/moved.py"),
        added("src/gen/huge.py").but(unreadable="huge"),
    ]
    chosen = select(files, ["./src"], ["gen/"])
    assert [file.path for file in chosen if not file.skipped] == ["src/a.py", "src/gen/moved.py"]
    assert not any(file.unreadable for file in chosen)
    assert select(files, [], []) == tuple(files)


def test_a_broken_glob_is_a_configuration_error():
    with pytest.raises(ConfigError, match="gitignore"):
        select([], ["a\\"], [])
