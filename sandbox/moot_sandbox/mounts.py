"""Which paths may be mounted, and what a mount needs so that its symbolic links resolve."""

import functools
import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moot_sandbox.interface import SandboxError

SYSTEM = tuple(map(Path, ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"]))
PROJECTS = (Path("/usr/src"), Path("/usr/local/src"))
"""No part of the system: container images keep their checkout here."""
# Not all of /etc/ssl or /etc/pki, which also hold private keys.
_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "os-release", "protocols", "services"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust"),
    *("mime.types", "python3*", "java*", "maven/m2.conf", "maven/logging", "maven/toolchains.xml"),
)
# These hold live kernel state or sockets, which accept connections even if mounted read-only.
_RUNTIME_FOLDERS = tuple(map(Path, ["/run", "/proc", "/dev", "/sys", "/private/var/run"]))
_SHARED = tuple(map(Path, ["/tmp", "/var/tmp", "/private/tmp"]))


@dataclass(frozen=True)
class Mounts:
    paths: tuple[Path, ...]
    """Real paths, none inside another."""
    links: dict[Path, Path]
    """The symbolic links that lead to them and lie outside them, with their targets."""

    def any_under(self, folder: str) -> bool:
        return any(path.is_relative_to(folder) for path in (*self.paths, *self.links))


def within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def in_system(path: Path) -> bool:
    return within(path, SYSTEM) and not within(path, PROJECTS)


@functools.cache
def in_etc(network: bool) -> list[Path]:
    """What programs need of /etc."""
    names = (*_ETC, "hosts", "resolv.conf") if network else _ETC
    return [path for name in names for path in Path("/etc").glob(name)]


def homes() -> set[Path]:
    found = {os.environ.get("HOME", "")}
    with suppress(KeyError):
        found.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {Path(home).resolve() for home in found if home}


def exposure(real: Path) -> str:
    """What mounting this path would give away; empty if it may be mounted."""
    if real == Path("/"):
        return "every file of this machine"
    if any(home.is_relative_to(real) for home in homes()):
        return "your whole home folder, with its keys and logins"
    live = within(real, _RUNTIME_FOLDERS) and not real.is_relative_to("/run/media")
    if live or any(folder.is_relative_to(real) for folder in _SHARED):
        return "other programs' sockets and files"
    return ""


def links_to(path: Path) -> dict[Path, Path]:
    """Every symbolic link on the way to a path that exists, each at its real place."""
    links: dict[Path, Path] = {}
    here, rest = Path("/"), list(path.absolute().parts)
    while rest:
        step = Path(os.path.normpath(here / rest.pop(0)))
        if step.is_symlink():
            links[step] = step.readlink()
            rest[:0] = links[step].parts
        else:
            here = step
    return links


def plan(mounts: Iterable[Path]) -> Mounts:
    reals: set[Path] = set()
    links: dict[Path, Path] = {}
    for mount in map(Path, mounts):
        try:
            real = Path(os.path.realpath(mount, strict=True))
        except OSError as error:
            raise SandboxError(
                f"Cannot mount {mount}: {error.strerror}. Correct it or remove it from `mounts`."
            ) from None
        if exposed := exposure(real):
            raise SandboxError(
                f"Will not mount {mount}: it would expose {exposed}. "
                "Mount only the file or folder that the program needs."
            )
        links |= links_to(mount)
        # A link into the system, as a virtual environment's Python is, means the sandbox's system.
        if real == mount or not in_system(real):
            reals.add(real)
    paths = tuple(sorted(path for path in reals if reals.isdisjoint(path.parents)))
    present = (*paths, Path("/etc/alternatives"))
    missing = [link for link in links if not (in_system(link) or within(link, present))]
    return Mounts(paths, {link: links[link] for link in missing})
