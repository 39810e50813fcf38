"""The hosts that a project's set-up is likely to need, for `setup_hosts`."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

SECONDS = 10
_BEFORE_URL = {
    "package-lock.json": r'"resolved": *"(?:git\+)?',
    "yarn.lock": r'resolved "(?:git\+)?',
    "pnpm-lock.yaml": r"tarball: '?",
    "bun.lock": r'", "',
    "uv.lock": r'(?:url|registry|git) = "',
    "poetry.lock": r'url = "',
    # Cargo names its default registry by an address that it does not ask.
    "Cargo.lock": r'source = "(?:sparse|git)\+',
    "requirements.txt": r"(?m)^(?:-i|--(?:extra-)?index-url)[ =]+",
}
"""Where a file names a source of packages, and not a home page or a sponsor."""
# No command of pip's prints its default index, or the host of that index's files.
_ASK_PIP = """\
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options = create_command("install").parse_args([])[0]
urls = [options.index_url, *options.extra_index_urls]
print(*urls, "https://" + PyPI.file_storage_domain if PyPI.netloc in " ".join(urls) else "")
"""
_NPM = ("npm", "config", "get", "registry")
_QUESTIONS: dict[str, list[tuple[str, ...]]] = {
    "pip": [("python3", "-I", "-c", _ASK_PIP), (sys.executable, "-I", "-c", _ASK_PIP)],
    "npm": [_NPM],
    "yarn": [("yarn", "config", "get", "registry"), _NPM],
    "go": [("go", "env", "GOPROXY")],
}
"""For each tool, the commands to try until one answers."""


def of_tool(tool: str, top: Path) -> list[str]:
    """What the user's own tool says. No program or setting of the repository at `top` is used."""
    folders = [f for f in os.get_exec_path() if Path(f).is_absolute() and not _is_in(f, top)]
    variables = {
        name: value
        for name, value in os.environ.items()
        # Under `npm run`, these hold the settings of the project's .npmrc.
        if not (name.startswith("npm_") and "npm_execpath" in os.environ) and str(top) not in value
    }
    path = os.pathsep.join(folders)
    variables |= {"PATH": path, "COREPACK_ENABLE_NETWORK": "0", "GOTOOLCHAIN": "local"}
    variables |= {"NPM_CONFIG_UPDATE_NOTIFIER": "false"}
    for name, *arguments in _QUESTIONS.get(tool, ()):
        program = shutil.which(name, path=path)
        if not program or _is_in(program, top):
            continue
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.check_output(
                [program, *arguments],
                cwd="/",
                env=variables,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=SECONDS,
            )
            # Go parts its list with commas, which a password may hold too.
            urls = re.split(
                r"\s+|[,|](?=https?://|(?:direct|off)\b)", said.decode(errors="replace")
            )
            if hosts := _hosts(urls):
                return hosts
    return []


def of_files(folder: Path) -> dict[str, list[str]]:
    """By the name of the file that has them."""
    found = {}
    for name, before in _BEFORE_URL.items():
        with suppress(OSError):
            if (folder / name).is_file():
                text = (folder / name).read_text("utf-8-sig", "replace")
                found[name] = _hosts(re.findall(before + r"""(https?://[^\s"']+)""", text))
    return found


def _is_in(path: str, top: Path) -> bool:
    return Path(path).is_relative_to(top) or Path(os.path.realpath(path)).is_relative_to(top)


def _hosts(urls: Iterable[str]) -> list[str]:
    """Without the name, the password and the path, any of which may be a secret."""
    hosts = []
    for url in urls:
        with suppress(ValueError):
            parts = urlsplit(url)
            host = parts.hostname or ""
            if parts.scheme in ("http", "https") and re.fullmatch(r"[a-z0-9_.-]{1,253}", host):
                hosts.append(host if parts.port in (None, 0, 80, 443) else f"{host}:{parts.port}")
    return list(dict.fromkeys(hosts))
