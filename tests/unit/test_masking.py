"""Masking secrets in texts, reports and logs."""

import logging
import typing

import pytest

from moot.cli.output import mask_logs, say
from moot.mcp import results
from moot.reports.formats import Format, render
from moot_orchestrator import masking
from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.config.files import load_config
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.findings.identity import Finder
from moot_orchestrator.findings.places import WIDTH, Places, clipped
from moot_orchestrator.masking import mask, masked, stands_for
from moot_orchestrator.results import Excerpt
from moot_worker.cluster.logs import _JsonFormatter
from tests.support.reports import finding, report
from tests.support.secrets import Dummy, dummies, leaks

MASKED = "[masked: password or key]"
DUMMIES = dummies()
each_kind = pytest.mark.parametrize("dummy", DUMMIES.values(), ids=DUMMIES)


@each_kind
def test_a_secret_is_masked_once_and_the_rest_stays(dummy):
    text = f"It has {dummy.text} in it."
    shown = mask(text)
    assert not leaks(dummy, shown)
    assert (shown[:7], shown[-7:], shown.count("\n")) == ("It has ", " in it.", text.count("\n"))
    assert mask(shown) == shown
    assert stands_for(shown, text)
    assert not stands_for(shown, f"{text} More.")


def test_the_marker_names_the_kind():
    assert mask(DUMMIES["aws"].text) == "[masked: AWS Access Key]"
    assert mask(DUMMIES["redis"].text) == "redis://:[masked: password in a URL]@cache.invalid"


@pytest.mark.parametrize(
    "text",
    [
        "0123456789abcdef0123456789abcdef01234567",
        "ab12" * 16,
        '"integrity": "sha512-' + "aB3+" * 21 + 'aB=="',
        "123e4567-e89b-12d3-a456-426614174000",
        "password = read_password_from_the_terminal()",
        'secret = "{{ vault_secret_1 }}"',
        "publicKeyJson.keyJsonParserForAllOfThem.parse",
        "https://user:${PASSWORD}@example.invalid:8080/a@b",
        "docker://alpine:3.18@sha256:" + "ab12" * 16,
        'tokenizer = "gpt2-medium"; TOKEN=$GITHUB_TOKEN2 PASSWORD=read_base64(x)',
        "ssh://git@example.invalid:22/a.git",
    ],
)
def test_ids_hashes_and_code_stay_readable(text):
    assert mask(text) == text


def test_a_password_that_a_claim_quotes_alone_is_known_from_the_code():
    dummy = DUMMIES["password"]
    shown = masked(finding(claim=f"The password `{dummy.value}` is in here.", code=dummy.text))
    assert shown.claim == "The password `[masked: password or key]` is in here."


def test_code_cannot_mask_a_findings_id_or_path_by_calling_it_a_password():
    code = "password, secret = f(password='45100f84ab', secret='module12.py')"
    shown = masked(finding("45100f84ab", file="module12.py", code=code, reason="45100f84ab"))
    assert (shown.id, shown.file, shown.reason) == ("45100f84ab", "module12.py", MASKED)


def test_a_finding_whose_path_and_line_are_masked_is_found_again():
    path, code = f"{DUMMIES['aws'].text}.py", DUMMIES["github"].text
    places = Places({path: f"first\n{code}\n"}.get)
    finder = Finder(places, {path: FileChange(path=path, kind="added")})
    found = finder.same_line(masked(finding(file=path, line=1, code=code)))
    assert (found.file, found.line, found.code) == (path, 2, code)


@each_kind
def test_a_line_that_was_cut_in_a_secret_shows_no_piece_of_it(dummy):
    for kept in range(len(dummy.text)):
        lines = tuple(map(clipped, f"{'x' * (WIDTH - kept - 1)} {dummy.text}".split("\n")))
        excerpt = Excerpt(start=1, lines=lines)
        if lines[0].endswith(" [...]") and len(lines) == 1:
            assert not leaks(dummy, masked(excerpt).lines, masked(excerpt.model_dump()))


def test_output_that_was_cut_in_a_secret_and_the_middle_of_a_key_are_masked():
    dummy = DUMMIES["stripe"]
    start, end = dummy.text[:25], dummy.text[-40:]
    assert not leaks(dummy, mask(f"[only the end is kept]\n{end}"))
    assert not leaks(dummy, mask(f"a {start}\n[1,200 characters left out]\n{end} b"))
    assert not leaks(dummy, masked(Excerpt(start=9, lines=(dummy.value[:64],) * 5)).lines)


def test_the_keys_that_moot_holds_are_masked_whatever_they_look_like(tmp_path, monkeypatch):
    monkeypatch.setattr(masking, "_held", {})
    monkeypatch.setenv("GITEA_TOKEN", "ab12" * 10)
    (tmp_path / "keys.env").write_text("OURS=plain-words\nLOCAL_API_KEY=none\nREGION=eu-west-1\n")
    masking.hold({"POSTGRES_PASSWORD": "postgres"})
    assert mask("db/postgres.py") == "db/postgres.py"
    (tmp_path / "moot.toml").write_text('[agents.a]\nmodel = "openai:m"\nkey_env = "OURS"\n')
    (tmp_path / "keys.env").chmod(0o600)
    load_config(Settings(config=tmp_path / "moot.toml"))
    assert mask(f"{'ab12' * 10} plain-words none eu-west-1") == (
        "[masked: value of GITEA_TOKEN] [masked: value of OURS] none eu-west-1"
    )


@each_kind
def test_no_format_shows_a_secret(dummy):
    words = f"{'word ' * 29}{dummy.text}"
    made = report(finding(claim=words, code=dummy.text, reason=words), notes=(words,), title=words)
    shown = [render(made, format) for format in typing.get_args(Format)]
    assert all("masked" in text for text in shown)
    assert not leaks(dummy, shown, results.summary(made))


@each_kind
def test_no_log_shows_a_secret(dummy: Dummy, capsys, caplog):
    say(dummy.text)
    record = logging.makeLogRecord({"name": "moot_worker", "levelname": "INFO", "msg": dummy.text})
    record.fields = {"reason": dummy.text}
    before = logging.getLogRecordFactory()
    mask_logs()
    try:
        logging.getLogger("any").error("It said %s", dummy.text, exc_info=OSError(dummy.text))
    finally:
        logging.setLogRecordFactory(before)
    assert "OSError" in caplog.text
    assert not leaks(
        dummy, capsys.readouterr().err, caplog.text, _JsonFormatter("w").format(record)
    )
