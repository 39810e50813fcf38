import copy
import json
import random

import pytest
import yaml

from moot_orchestrator.changes import locks
from tests.support.lock_files import HOST, npm, package, uv


def entries(old, new, path="package-lock.json"):
    hunks = locks.listed(path, old, new)
    return hunks and [hunk.lines[0] for hunk in hunks]


def test_a_plain_bump_is_one_entry_on_the_line_of_its_version():
    new = npm(a=package("a", "1.1.0"), b=package("b"))
    (hunk,) = locks.listed("package-lock.json", npm(a=package("a"), b=package("b")), new)
    assert hunk.lines == ('+moved packages.node_modules/a from "1.0.0" to "1.1.0"',)
    assert '"version": "1.1.0"' in new.split("\n")[hunk.new_start - 1]
    assert entries(uv("1.0"), uv("1.1"), "uv.lock") == ['+moved package.a from "1.0" to "1.1"']


def test_added_and_removed_packages_are_named():
    added, removed = entries(npm(a=package("a")), npm(b=package("b")))
    assert added.startswith('+added packages.node_modules/b "1.0.0"')
    assert HOST in added
    assert removed == '-removed packages.node_modules/a "1.0.0"'


@pytest.mark.parametrize("version", ["1.0.0", "1.1.0"])
@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"hasInstallScript": True}, "hasInstallScript=true"),
        ({"dependencies": {"object-hash": "github:evil/" + "a" * 30}}, "github:evil/"),
        ({"bin": {"node": "x.js"}}, 'bin.node="x.js"'),
        ({"dependencies": {"time": "1"}}, 'dependencies.time="1"'),
        ({"resolved": f"{HOST}/evil/-/evil-1.1.0.tgz"}, "/evil/"),
        ({"resolved": f"{HOST}/a/-/a-0.0.1.tgz"}, "a-0.0.1.tgz"),
        ({"integrity": "sha1-" + "A" * 27 + "="}, "sha1-"),
    ],
)
def test_no_field_hides_behind_a_bump(version, fields, shown):
    (entry,) = entries(npm(a=package("a")), npm(a=package("a", version) | fields))
    assert shown in entry


def test_a_hash_that_changes_under_the_same_version_is_a_warning():
    (entry,) = entries(npm(a=package("a")), npm(a=package("a") | {"integrity": "sha512-x"}))
    assert entry.startswith(f"+{locks.WARNING}hash changed")


@pytest.mark.parametrize("url", ["http://registry.invalid", "git@other.invalid:a/b", f"{HOST}@x"])
def test_a_new_source_is_found_in_any_format(url):
    (hunk,) = locks.new_sources(f'a "{HOST}/a"\n', f'b@npm:1 "{HOST}/b"\na "{url}/a"\n')
    assert hunk.new_start == 2


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("package-lock.json", '{"a": 1, "a": 2}'),
        ("package-lock.json", "<<<<<<< ours"),
        pytest.param("package-lock.json", "[" * 100_000, id="deep JSON"),
        ("uv.lock", '[[package]]\nname = "a"\nversion = "1"\n' * 2),
        ("pnpm-lock.yaml", "a: 1\na: 2\n"),
        ("pnpm-lock.yaml", "a: &x [1]\nb: *x\n"),
        ("pnpm-lock.yaml", "a: 1\n---\nb: 2\n"),
        pytest.param("pnpm-lock.yaml", "[" * 100_000, id="deep YAML"),
        ("yarn.lock", "a: 1\n"),
    ],
)
def test_what_cannot_be_parsed_for_certain_is_not_listed(path, text):
    assert locks.listed(path, "", text) is None


@pytest.mark.parametrize("seed", range(100))
def test_a_value_put_anywhere_is_listed(seed):
    rng = random.Random(seed)
    old = {
        "packages": {f"{name}@1.0.0": package(name) for name in "ab"},
        "list": [package("c") | {"name": "c", "files": [{"url": "u"}, {"url": "v"}]}],
        "settings": {"sources": ["x", "y"], "empty": {}},
    }
    node = new = copy.deepcopy(old)
    for each in (*new["packages"].values(), *new["list"]):
        each["version"] = rng.choice(["1.0.0", "2.0.0"])
    while True:
        key = rng.choice([*node, "size", "hash"] if isinstance(node, dict) else range(len(node)))
        child = node.get(key) if isinstance(node, dict) else node[key]
        if not (child and isinstance(child, dict | list) and rng.random() < 0.9):
            break
        node = child
    node[key] = rng.choice(["planted", ["planted"], {"planted": 1}, {"version": "planted"}])
    for path, dump in (("deno.lock", json.dumps), ("pnpm-lock.yaml", yaml.safe_dump)):
        listed = entries(dump(old), dump(new), path)
    assert listed is None or "planted" in "".join(listed), "With no list, the lines are shown"


def test_versions_under_items_without_a_name_are_shown_as_lines():
    def pins(*versions):
        named = zip("ab", versions, strict=True)
        return json.dumps({"pins": [{"identity": n, "state": {"version": v}} for n, v in named]})

    assert locks.listed("Package.resolved", pins("1", "2"), pins("2", "1")) is None
