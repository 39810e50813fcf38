"""Lock files, compiled code and other encodings are read, or hold up the verdict."""

import gzip
import io
import json
import re
import shutil
import tarfile
import zipfile

import pytest

from moot.testing import Driver
from moot_orchestrator.changes import archives, diff
from tests.flows.helpers import by_role, claim, found, ruling
from tests.support.lock_files import HOST, npm, package
from tests.support.repos import Repo
from tests.support.snapshots import PNG

LOCK = "package-lock.json"
ELF = b"\x7fELF\2\1\1" + b"\0" * 200


def yarn(version):
    return "a@^1:\n" + "".join(f'  {k} "{v}"\n' for k, v in package("a", version).items())


@pytest.fixture
def repo(repo):
    files = {LOCK: npm(a=package("a")), "yarn.lock": yarn("1.0.0"), "old.so": ELF}
    repo.commit("Lock", files | {".gitattributes": f"{LOCK} linguist-generated\n"})
    repo.git("switch", "--create", "feature")
    return repo


@pytest.fixture
def driver(repo):
    """No seats are chosen, so the sizing table decides."""
    with Driver(by_role(review=found()), repo=repo.path) as driver:
        yield driver


@pytest.mark.parametrize(
    "bump", [{LOCK: npm(a=package("a", "1.1.0"))}, {"yarn.lock": yarn("1.1.0")}], ids=list
)
def test_a_plain_bump_is_approved_for_one_cheap_call(repo, driver, bump):
    repo.write(bump)
    report = driver.run("changeset")
    assert (report.verdict, len(driver.asked)) == ("APPROVED", 1)
    assert [seat.effort for seat in report.seats if seat.state != "skipped"] == ["low"]
    assert "1.1.0" in driver.asked[0].prompt


def test_another_host_is_shown_beside_a_readme_and_its_finding_has_a_real_line(repo, driver):
    text = npm(a=package("a")).replace(HOST, "https://other.invalid")
    repo.write({"README.md": "Words\n", LOCK: text})

    def review(step):
        line = re.search(r"(\d+)\+NOTE: new host or source https://other", step.prompt)[1]
        return found(claim("It comes from elsewhere", int(line), file=LOCK))

    driver.replies = by_role(review=review, verify=ruling("confirmed"))
    report = driver.run("changeset")
    assert report.verdict == "REVISE"
    assert "pentester" in {step.seat.lower() for step in driver.asked}
    assert "other.invalid" in text.split("\n")[report.findings[0].line - 1]


def test_a_second_look_passes_over_a_lock_file_only_while_it_is_unchanged(repo, driver):
    repo.write({LOCK: npm(a=package("a", "1.1.0")), "long.py": "x = 1\n" * 200})
    driver.run("changeset")
    repo.write({"README.md": "Words\n"})
    assert driver.run("changeset").outcome["since"]
    repo.write({LOCK: npm(a=package("a", "1.1.0") | {"hasInstallScript": True})})
    assert not driver.run("changeset").outcome["since"]
    assert "hasInstallScript=true" in driver.asked[-1].prompt


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("native/fast.so", ELF + b"new"),
        ("logo.png", ELF + b"new"),
        ("lib[1].so.6", b"\0\1\2"),
        ("tool", b"MZ\x90\0" + b"\0" * 99),
        ("a.wasm", b"\0asm\1\0\0\0"),
        ("a.zip", b"PK\3\4" + bytes(22) + b"\7\0\0\0A.class"),
        ("a.dll", b"version https://git-lfs.github.com/spec/v1\n"),
        ("bun.lockb", b"#!/usr/bin/env bun\nbun-lockfile-format-v0\n\2\0\0\0"),
    ],
    ids=range(8),
)
def test_program_code_is_incomplete_until_the_base_excludes_it(repo, driver, path, content):
    repo.write({path: content})
    report = driver.run("changeset")
    assert report.verdict == "INCOMPLETE"
    line = re.search("`(exclude = .*)`", report.coverage[0].reason)[1]
    repo.write({path: None})
    repo.git("switch", "main")
    repo.commit("Accept it", {"moot.toml": f"[review]\n{line}\n"})
    repo.write({path: content, "README.md": "Words\n"})
    with Driver(by_role(review=found()), repo=repo.path) as again:
        assert again.run("changeset").verdict == "APPROVED"


def test_moving_a_program_counts_but_not_deleting_it_nor_pictures_and_fonts(repo, driver):
    repo.write({"old.so": None, "a.png": PNG, "a.woff2": b"wOF2\0\1\0\0", "README.md": "Words\n"})
    assert driver.run("changeset").verdict == "APPROVED"
    repo.write({"new.so": ELF})
    assert driver.run("changeset").verdict == "INCOMPLETE"


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ('IDS_HI "こんにちはこんにちはこんにちは"\r\n'.encode("utf-16"), "こんにちは"),
        ("// 設定ファイルを読み込む\n".encode("shift_jis"), "設定ファイル"),
        (b"\xff\xfe\nrm -rf x\n", "rm -rf x"),
        (b"\xff\xfe\n\0rm \0-rf\0 x\n\0", "rm -rf x"),
        ("# 設定ファイルを読み込む\necho ポsh\n".encode("shift_jis"), "|sh"),
    ],
    ids=range(5),
)
def test_a_seat_reads_other_encodings_and_no_script_hides_in_one(repo, driver, content, shown):
    repo.write({"resource": content})
    driver.run("changeset")
    assert shown in driver.asked[0].prompt


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar", "bztar"])
@pytest.mark.parametrize(
    ("name", "content", "verdict"),
    [("tool", ELF, "INCOMPLETE"), ("a.js", b"x()", "INCOMPLETE"), ("a.png", PNG, "APPROVED")],
    ids=["compiled", "source", "picture"],
)
def test_an_archive_is_judged_by_its_content(repo, driver, tmp_path, form, name, content, verdict):
    (inside := tmp_path / "inside").mkdir()
    (inside / name).write_bytes(content)
    shutil.make_archive(repo.path / "packed", form, inside)
    repo.write({"README.md": "Words\n"})
    assert driver.run("changeset").verdict == verdict


def packed(form, padding, last):
    """An archive in which a picture of this size comes before a file of that name."""
    members, file = {"first.png": bytes(padding), last: b"x()"}, io.BytesIO()
    if form == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return file.getvalue()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    plain = file.getvalue()
    if cut := {"two.tgz": 4096, "short.tgz": 100}.get(form):  # As parallel compressors write it.
        return gzip.compress(plain[:cut]) + gzip.compress(plain[cut:])
    return gzip.compress(plain) if form == "tgz" else plain


@pytest.mark.parametrize(
    ("form", "padding", "last", "verdict"),
    [
        ("zip", 20_000, "a.js", "INCOMPLETE"),
        ("zip", 20_000, "a.png", "APPROVED"),
        ("zip", 60_000, "a.js", "INCOMPLETE"),
        ("tar", 20_000, "a.png", "APPROVED"),
        ("tar", 60_000, "a.js", "INCOMPLETE"),
        ("tgz", 60_000, "a.js", "INCOMPLETE"),
        ("two.tgz", 20_000, "a.js", "INCOMPLETE"),
        ("short.tgz", 20_000, "a.js", "INCOMPLETE"),
    ],
)
def test_padding_hides_no_code_in_an_archive(
    repo, driver, monkeypatch, form, padding, last, verdict
):
    monkeypatch.setattr(diff, "MAX_FILE", 5000)
    monkeypatch.setattr(archives, "MAX_SIZE", 50_000)
    repo.write({"README.md": "Words\n", f"packed.{form}": packed(form, padding, last)})
    assert driver.run("changeset").verdict == verdict


def test_a_compressed_program_is_one(repo, driver):
    repo.write({"README.md": "Words\n", "fast.so.gz": gzip.compress(ELF)})
    assert driver.run("changeset").verdict == "INCOMPLETE"


def test_a_notebooks_script_that_no_seat_read_is_not_approved(repo, driver):
    output = {"data": {"application/javascript": "run();" + " " * 20_000}}
    repo.write({"n.ipynb": json.dumps({"cells": [{"source": "a", "outputs": [output]}]})})
    assert driver.run("changeset").verdict == "INCOMPLETE"


@pytest.mark.parametrize(
    ("path", "verdict"), [("lib", "APPROVED"), ("a.png", "INCOMPLETE"), ("yarn.lock", "INCOMPLETE")]
)
def test_a_new_submodule_commit_is_never_plainly_approved(repo, driver, path, verdict):
    (repo.path / path).unlink(missing_ok=True)
    Repo(repo.path / path).commit("One", {"inner.py": "x = 1\n"})
    repo.commit("Add a submodule", {"README.md": "Words\n"})
    report = driver.run("changeset")
    assert report.verdict == verdict
    assert verdict != "APPROVED" or "not reviewed: lib." in report.caveats[0]
