"""Which untracked files look like secrets, and so stay out of a snapshot."""

import json
import posixpath
import re
from pathlib import Path

from moot_orchestrator.changes import kinds
from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.text import file_text

MAX_KEY_FILE = 16 << 10
MAX_READ = 8 << 20

_NAME = re.compile(
    r"""
    \.env([._-].*)? | .*\.env | \.envrc | \.dev\.vars
    | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|dockercfg|s3cfg)
    | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | kubeconfig
    | .*\.(pem|key|ppk|p8|p12|pfx|jks|keystore|kdbx|tfvars|tfvars\.json|tfstate|tfstate\.backup)
    | \.?(secrets?|credentials?)(\.(json|ya?ml|toml|ini|txt))?
    | (client_secret|service[_-]?account).*\.json
    """,
    re.VERBOSE,
)
_TEMPLATE = re.compile(r".*[._-](example|sample|template|dist)(\.env)?")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\n)+[\w+/]")
_ARMOUR = re.compile(
    r"-----BEGIN [A-Z0-9 ]++-----(\r?\n[\w-]++: \S++)*+[\w+/=\\\r\n]*+-----END [A-Z0-9 ]++-----"
    r"""(\r?\n(?=["']))?"""
)
_SETTINGS_FORMATS = (".cfg", ".conf", ".ini", ".properties", ".toml", ".yaml", ".yml")
# A line of settings, with nothing that a shell, an interpreter or a CI service would run.
_SETTING = re.compile(
    r"""
    \s*+ (?!(uses|run|script|command|entrypoint|image|include):) (
        \[[\w .:"/-]++\]                                   # a section
        | \w[\w+/=.-]{7,}+                                 # a token alone
        | ((machine|login|password|account)\s++\S++\s*+)++ # .netrc
        | (export\s++)? [\w./@*-]++ \s*+ [=:] \s*+ (
            '[^']*+' | "([^"`$]|\$(?!\())*+" | ([^\s`(|;&]|[;&](?=\w++=|$))*+
        )
    )?
    \s*+ ((?<!\S)\#.*)?
    """,
    re.VERBOSE,
)


def is_named_like_a_secret(path: str) -> bool:
    name = posixpath.basename(path).lower()
    return bool(_NAME.fullmatch(name)) and not _TEMPLATE.fullmatch(name)


def withhold(file: Path, path: str) -> FileChange | None:
    """The row for an untracked file that must not be sent anywhere; None for any other file.

    It is excused from review only if it holds nothing but keys and settings. Otherwise a secret's
    name would be a place to put code.
    """
    name = posixpath.basename(path).lower()
    source = kinds.is_source(path) and not name.endswith(_SETTINGS_FORMATS)
    if source or file.is_symlink() or not file.is_file():
        return None
    named = is_named_like_a_secret(path)
    try:
        if not named and file.stat().st_size > MAX_KEY_FILE:
            return None
        with file.open("rb") as opened:
            content = opened.read(MAX_READ + 1)
    except OSError:
        if not named:
            return None  # Git fails on it next, and names the remedy.
        content = None
    if not named and not _PRIVATE_KEY.search(file_text(content or b"")):
        return None
    row = FileChange(path=path, kind="added")
    if content is not None and _holds_only_data(path, content):
        return row.but(skipped="untracked, and looks like a secret")
    return row.but(
        unreadable="untracked, and looks like a secret, but may hold code; "
        "`git add` it to have it reviewed, or list it in .git/info/exclude"
    )


def _holds_only_data(path: str, content: bytes) -> bool:
    if content.startswith(b"#!") or len(content) > MAX_READ:
        return False
    if kinds.holds_binary(path, content):
        return True
    text = file_text(content)
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return all(map(_SETTING.fullmatch, _ARMOUR.sub("armoured", text).splitlines()))
    return True
