"""Which edits of a manifest are edits of dependencies, and which of those an environment meets."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot_orchestrator.changes import needs
from moot_orchestrator.changes.dependencies import edited
from moot_orchestrator.records import Recipe
from moot_worker.environments.requirements import unmet

POM = "<project xmlns='x'><version>{}</version><dependencies><dependency><version>{}</version></dependency></dependencies></project>"  # noqa: E501
UV = """[[package]]
name = "shop"
version = "{}"
source = {{ editable = "." }}
dependencies = [{{ name = "requests" }}]
[[package]]
name = "requests"
version = "{}"
"""
TEMPLATES = {
    "setup.py": "NEEDS = ['a=={1}']\nsetup(version='{0}', install_requires=NEEDS)",
    "lib/setup.py": "VERSION = '{}'\nsetup(version=VERSION, install_requires=read('{}'))",
    "setup.cfg": "[metadata]\nversion = {}\n[options]\ninstall_requires =\n  a=={}\n",
    "requirements.txt": "# {}\na=={} \\\n  --hash=sha256:00\n",
    "go.mod": "// {}\nrequire (\n  a v{}\n)\n",
    "pom.xml": POM,
    "uv.lock": UV,
    "Cargo.lock": '[[package]]\nname="me"\nversion="{}"\n[[package]]\nname="a"\nversion="{}"\nsource="r"',  # noqa: E501
    "package-lock.json": '{{"packages": {{"": {{"version": "{}"}}, "node_modules/a": {{"version": "{}"}}}}}}',  # noqa: E501
    "pnpm-lock.yaml": "# {}\nsnapshots:\n  a@{}(b@1.0.0): {{}}\n",
    "yarn.lock": '"me@workspace:.":\n  version: {}\n\n"a@npm:*":\n  version: {}\n',
    "bun.lock": '{{"workspaces": {{"": {{"version": "{}"}}}}, "packages": {{"a": ["a@{}", ""],}}}}',
}


def tree(files):
    return SimpleNamespace(id=str(files), files=files, read=files.get)


@pytest.fixture
def lacks(tmp_path):
    metadata = "Version: 2.31.0\nProvides-Extra: socks\nRequires-Dist: pysocks; extra == 'socks'\n"
    files = {
        ".venv/lib/python3.11/site-packages/requests-2.31.0.dist-info/METADATA": metadata,
        ".venv/lib/python3.11/site-packages/pytest-8.0.dist-info/METADATA": "Version: 8.0\n",
        "api/env/lib/python3.12/site-packages/requests-3.0.dist-info/METADATA": "Version: 3.0\n",
        "node_modules/a/package.json": '{"name": "a", "version": "1.2.0"}',
        "web/node_modules/a/package.json": '{"name": "a", "version": "2.0.0"}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    lent = {n: tmp_path / n for n in (".venv", "api/env", "node_modules", "web/node_modules")}

    def lacks(path, old, new, code=""):
        base, change = tree({path: old}), tree({path: new, "app.py": code})
        return unmet(base, change, edited(Recipe(), base, change), lent)

    return lacks


@pytest.mark.parametrize("path", TEMPLATES)
def test_a_version_of_its_own_is_no_edit_but_that_of_a_dependency_is(path):
    def version(own, other):
        return tree({path: TEMPLATES[path].format(own, other)})

    assert edited(Recipe(), version("1.0.0", "3.0.0"), version("1.1.0", "3.0.0")) == []
    assert edited(Recipe(), version("1.0.0", "3.0.0"), version("1.0.0", "3.1.0")) == [path]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("Requests>=2.30", ""),
        ("tomli; python_version < '3.11'", ""),
        ("requests>=3", "requests>=3 in requirements.txt (2.31.0 is installed)"),
        ("requests[socks]", "it needs pysocks"),
        ("requests[new]", "no extra new"),
        ("flask", "not installed"),
        ("requests @ https://me:secret@example.com/r.zip", "cannot check"),
        ("git+https://me:secret@example.com/" + "r\x1b" * 200, "cannot check"),
    ],
)
def test_a_python_requirement_is_held_against_what_is_installed(lacks, line, why):
    said = "".join(lacks("requirements.txt", "", line))
    assert (why in said, bool(said), "secret" in said) == (True, bool(why), False)
    assert said.isprintable()
    assert len(said) < 150


def test_the_nearest_environment_counts(lacks):
    assert lacks("api/requirements.txt", "", "requests>=3") == []
    assert lacks("api/requirements.txt", "", "pytest") != []
    wanted = json.dumps({"dependencies": {"a": "^2"}})
    assert lacks("web/package.json", "{}", wanted) == []
    assert lacks("app/package.json", "{}", wanted) == [
        "a@^2 in app/package.json (1.2.0 is installed)"
    ]


def test_a_group_is_spared_only_if_none_of_it_is_installed_and_no_new_code_imports_it(lacks):
    def adds(before, code=""):
        old, new = (f"[dependency-groups]\nmore = {n}" for n in (before, [*before, "PyYAML"]))
        return bool(lacks("pyproject.toml", old, new, code))

    assert not adds(["boto3"])
    assert all([adds([]), adds(["boto3", "pytest"]), adds(["boto3"], "import yaml")])


@pytest.mark.parametrize("path", ["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"])
def test_a_locked_node_package_must_have_its_version(lacks, path):
    old, met, other = (TEMPLATES[path].format("1.0.0", v) for v in ("1.1.0", "1.2.0", "1.3.0"))
    assert (lacks(path, old, met), len(lacks(path, old, other))) == ([], 1)


def test_an_optional_package_may_be_absent_and_what_is_not_understood_may_not(lacks):
    assert lacks("package.json", "{}", '{"optionalDependencies": {"fsevents": "^2"}}') == []
    assert lacks("package.json", "{}", '{"dependencies": {"a": "github:o/a"}}') != []
    assert lacks("package.json", '{"overrides": {"a": "1"}}', "{}") != []
    assert lacks("setup.py", "", "N = []\nN.append('b')\nsetup(install_requires=N)") != []
    assert lacks("Gemfile", "", "gem 'rake'") != []
    assert lacks("go.mod", "", "require a v1") == []


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.from_regex(r"[a-c]{1,3}(>=[1-9])?", fullmatch=True)), st.randoms())
def test_the_way_of_writing_requirements_makes_no_difference(entries, random):
    plain = needs.read("requirements.txt", "\n".join(entries))
    random.shuffle(entries)
    forms = {
        "requirements.txt": "".join(f"{entry.upper()}  # why\n\n" for entry in entries),
        "pyproject.toml": f"[project]\ndependencies = {entries}\n",
        "setup.py": f"setup(\n  install_requires={entries})\n",
        "setup.cfg": "[options]\ninstall_requires =\n" + "".join(f"  {e}\n" for e in entries),
    }
    for path, text in forms.items():
        assert needs.read(path, "\ufeff" + text.replace("\n", "\r\n")) == plain


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(sorted(TEMPLATES)), st.integers(0, 150), st.integers(0, 9), st.text(max_size=4)
)
def test_a_damaged_file_is_read_without_an_error(path, start, length, noise):
    text = TEMPLATES[path].format("1.0.0", "2.0.0")
    unmet(tree({}), tree({path: text[:start] + noise + text[start + length :]}), [path], {})
