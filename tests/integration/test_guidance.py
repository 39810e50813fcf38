"""The forms of guidance that users write, read from a real commit."""

import pytest

from moot_orchestrator.changes.guidance import gather
from moot_orchestrator.changes.snapshot import target_files
from moot_orchestrator.changes.vault import Vault
from tests.support.repos import Repo

CLAUDE, CURSOR = ".claude/rules/deep/a.md", ".cursor/rules/a.mdc"
COPILOT = ".github/instructions/a.instructions.md"
RABBIT = "reviews:\n  path_instructions:\n    - path: 'src/**/*.{ts,tsx}'\n      instructions: Rule"


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


def read(repo, files):
    repo.commit("Guide", files)
    return target_files(Vault(repo.path.parent / "vault"), repo.path)


def front(matter):
    return f"---\n{matter}\n---\nRule"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (CLAUDE, front('paths:\n  - "src/**/*.{ts,tsx}"')),
        (CLAUDE, front("paths:\n  - **/*.tsx  # components")),
        (CLAUDE, front("paths: {src,lib}/**/*.tsx, tests/**")),
        (CLAUDE, "\ufeff" + front("paths: src/**").replace("\n", "\r\n")),
        (CURSOR, front("description: Use: always\nglobs: *.ts,*.tsx\nalwaysApply: false")),
        (CURSOR, front("description:\nglobs: [*.ts, *.tsx]")),
        (CURSOR, front('globs: "*.ts", "*.tsx"')),
        (f"src/{CURSOR}", front("globs: ui/*.tsx")),
        (COPILOT, front('applyTo: "**/*.ts,**/*.tsx"')),
        (".coderabbit.yaml", RABBIT),
        (".coderabbit.yml", RABBIT.replace("src/**/*.{ts,tsx}", "!**/*.py")),
        ("src/.claude/CLAUDE.md", "Rule"),
    ],
)
def test_a_rule_applies_to_its_own_paths(repo, path, text):
    files = read(repo, {path: text})
    found = gather(files, ["src/ui/a.tsx"])
    assert (list(found.texts.values()), found.problems) == (["Rule"], [])
    assert gather(files, ["other/a.py"]).texts == {}


def test_rules_without_paths_apply_everywhere_unless_they_are_not_for_reviews(repo):
    used = {
        ".cursorrules": "One",
        ".github/copilot-instructions.md": "Two",
        CLAUDE: "Three",
        CURSOR: front("globs: *.ts\nalwaysApply: true"),
    }
    unused = {
        ".cursor/rules/manual.mdc": front("description:\nglobs:\nalwaysApply: false") + "d",
        COPILOT: front('applyTo: "**"\nexcludeAgent: "code-review"') + "s",
    }
    assert gather(read(repo, used | unused), ["a.py"]).texts.keys() == used.keys()


def test_imports_are_followed_within_the_commit_and_outside_code(repo):
    (repo.path / "AGENTS.md").symlink_to("CLAUDE.md")
    files = {
        "CLAUDE.md": "See @docs/a.md. Ask @ann or a@b.md, not `@no.md`.\n```\n@no.md\n```\n@~/x.md",
        "docs/a.md": "- @__b__.md and @../CLAUDE.md",
        "docs/__b__.md": "B",
        "no.md": "No",
    }
    found = gather(read(repo, files), ["a.py"])
    assert list(found.texts) == ["CLAUDE.md", "docs/__b__.md", "docs/a.md"]
    assert found.problems == ['CLAUDE.md (it imports "~/x.md", which the commit lacks)']


def test_what_cannot_be_read_is_named_and_the_rest_is_used(repo, tmp_path):
    (tmp_path / "secret").write_text("Secret")
    (repo.path / "REVIEW.md").symlink_to(tmp_path / "secret")
    files = {
        ".coderabbit.yaml": "reviews:\n\tpath_instructions: []",
        "CLAUDE.md": b"\0\1",
        CLAUDE: front("paths: '{1..9999999}'"),
    }
    found = gather(read(repo, files), ["a.py"])
    assert list(found.texts) == [CLAUDE]
    assert [problem.split()[0] for problem in found.problems] == [
        *(".coderabbit.yaml", "CLAUDE.md", "REVIEW.md", CLAUDE)
    ]


def test_a_partial_clone_says_what_it_has_not_fetched(repo, tmp_path):
    repo.commit("Guide", {"AGENTS.md": "Rule"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone"
    repo.git("clone", "--no-checkout", "--filter=blob:none", f"file://{repo.path}", clone)
    found = gather(target_files(Vault(tmp_path / "vault"), clone), ["a.py"])
    assert found.problems == ["AGENTS.md (this clone has not fetched it)"]
