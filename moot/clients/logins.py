"""The tokens that `moot login` has fetched. Each is sent only to the server that gave it."""

import os
from pathlib import Path

import platformdirs

from moot_orchestrator.records import digest


def kept(server: str) -> str:
    file = _file(server)
    return file.read_text().strip() if file.is_file() else ""


def keep(server: str, token: str) -> None:
    file = _file(server)
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
        out.write(f"{token}\n")


def _file(server: str) -> Path:
    # Not in the state folder, which a CI job keeps in its workspace and may cache.
    return platformdirs.user_config_path("moot") / "logins" / digest(server)[:32]
