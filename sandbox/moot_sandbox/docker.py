"""The Docker backend: one container for each command."""

import os
import shutil
import socket
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker import APIClient, ContextAPI
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Mount
from docker.utils import kwargs_from_env

from moot_sandbox import containers, mounts
from moot_sandbox.base import Supervise
from moot_sandbox.folders import copy_tree, walk
from moot_sandbox.interface import CommandResult, Policy, SandboxError
from moot_sandbox.layout import TMPFS_BYTES, Bind, MountedSandbox, check_setup, with_note
from moot_sandbox.programs import SYSTEM_PATH

DEFAULT_IMAGE = "node:24-bookworm"
"""An official image with node, python3, git and a compiler."""
NOBODY = 65534
CPUS = 4


@dataclass(frozen=True)
class Docker:
    image: str
    memory_mb: int
    processes: int
    host_cpus: int
    """This is 0 if the engine cannot limit CPU time."""
    rootless: bool
    host: str
    path: str = SYSTEM_PATH
    """The image's PATH."""
    podman: bool = False
    name = "docker"
    moves_paths = True

    def open(self, policy: Policy) -> "DockerSandbox":
        return DockerSandbox(self, policy)

    def tmpfs_options(self, uid: int) -> str:
        # Podman refuses uid=, and would fill the folder with what the image has there.
        own = "mode=1777,notmpcopyup" if self.podman else f"uid={uid}"
        return f"exec,nosuid,nodev,size={TMPFS_BYTES},{own}"


def find(image: str | None, memory_mb: int, processes: int) -> Docker:
    image = image or DEFAULT_IMAGE
    host = _find_host()
    with connect(host) as api, _explained():
        info, parts = api.info(), api.version().get("Components") or ()
        try:
            variables = (api.inspect_image(image).get("Config") or {}).get("Env") or ()
        except ImageNotFound:
            raise SandboxError(f"Docker lacks the image. Run `docker pull {image}`.") from None
    cpus = info["NCPU"] if info.get("CpuCfsQuota") else 0
    rootless = "name=rootless" in (info.get("SecurityOptions") or ())
    paths = [text.removeprefix("PATH=") for text in variables if text.startswith("PATH=")]
    path = paths[-1] if paths else SYSTEM_PATH
    podman = any("podman" in part.get("Name", "").lower() for part in parts)
    return Docker(image, memory_mb, processes, cpus, rootless, host, path, podman)


def _find_host() -> str:
    """The engine's address, found as the docker command finds it."""
    with _explained():
        settings = kwargs_from_env()
        if "base_url" not in settings:
            settings = ContextAPI.kwargs_from_context() | settings
    host: str = settings.get("base_url") or "unix:///var/run/docker.sock"
    # Neither SSH nor TLS passes on the half-close that ends a command's input.
    if host.startswith(("ssh:", "https:")) or settings.get("tls"):
        raise SandboxError(
            "Docker over SSH or TLS is not supported. Point DOCKER_HOST at a local engine's socket."
        )
    return host


def connect(host: str) -> Any:
    try:
        scheme, _, path = host.partition("://")
        if scheme.endswith("unix"):
            # The SDK would leak its socket, and bury the cause in three layers of errors.
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(f"/{path.lstrip('/')}")
        return APIClient(host)
    except (DockerException, OSError) as error:
        raise SandboxError(
            f"No Docker engine answers at {host} ({error}). Start Docker, "
            "check that you may use it (`docker info`), or set DOCKER_HOST."
        ) from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        raise SandboxError(
            f"Docker failed: {getattr(error, 'explanation', None) or error}. The engine must be "
            "running, and see the temporary folder, checkouts and mounts at the same paths as Moot."
        ) from error


class DockerSandbox(MountedSandbox):
    def __init__(self, backend: Docker, policy: Policy) -> None:
        super().__init__(policy)
        self.backend = backend

    def prepare(self) -> None:
        self._api = self.cleanup.enter_context(connect(self.backend.host))
        self._labels = self.cleanup.enter_context(containers.ownership(self.root / "owner"))
        self.cleanup.enter_context(containers.guarded(self.backend.host, self._labels))
        with _explained():
            containers.remove_orphans(self._api)
        # As Moot's own user, a command has that user's access to what is mounted. A rootless
        # engine calls that user 0. Root itself is never passed on.
        self._uid, self._gid = (0, 0) if self.backend.rootless else (os.getuid(), os.getgid())
        as_root = self._uid == 0 and not self.backend.rootless
        if as_root:
            self._uid, self._gid = NOBODY, 0
        self.lay_out(self._uid, self._gid)
        if self.policy.gateway:
            self.relay_inside("python3", self.policy.gateway)
        if as_root:
            self._grant_access()
        self._add_mounts(as_root)

    def _grant_access(self) -> None:
        """Give writable binds to `nobody`, and let root's group read the others."""
        for bind in self.binds:
            if bind.writable or bind.source.is_socket():
                owner = bind.source.stat().st_uid
                _chown(bind.source, NOBODY)
                # If a killed turn left it with `nobody`, give it back to root.
                self.cleanup.callback(_chown, bind.source, 0 if owner == NOBODY else owner)
            else:
                _open_to_group(bind.source)

    def _add_mounts(self, as_root: bool) -> None:
        targets = {path: path for path in self.mounts.paths}
        # Docker cannot make links. A program gets one at the start, as it may look for its files
        # beside its real self; for all else, a second mount does as well.
        for link in self.mounts.links:
            real = link.resolve()
            if real.is_file() and os.access(real, os.X_OK) and len(link.parts) > 2:
                self.tmpfs.append(str(link.parent))
                self.setup.append(["ln", "-s", str(real), str(link)])
            elif mounts.within(real, self.mounts.paths):
                targets[link] = real
            else:
                inside = (path for path in self.mounts.paths if path.is_relative_to(real))
                targets |= {link / path.relative_to(real): path for path in inside}
        targets |= {Path(bind.target): bind.source for bind in self.inner_binds}
        in_root = self.mounts.any_under("/root") or self.workdir.startswith("/root/")
        if in_root and Path("/root") not in targets:
            self.tmpfs.append("/root")  # Images close it to other users.
        for target, source in targets.items():
            if as_root and not _open_to_nobody(source):
                source = self._readable_copy(source)
            self.binds.append(Bind(source, str(target)))

    def _readable_copy(self, source: Path) -> Path:
        """Copy the mount, so that the modes of the user's own files need not change."""
        copy = self.root / uuid.uuid4().hex
        if source.is_dir():
            copy_tree(source, copy, shutil.copy2)
        else:
            shutil.copy(source, copy)
        _open_to_group(copy)
        return copy

    def execute(
        self, argv: Sequence[str], env: dict[str, str], supervise: Supervise
    ) -> CommandResult:
        self.check_places()
        # The image knows where its programs are.
        env["PATH"] = env["PATH"].replace(SYSTEM_PATH, self.backend.path)
        name = f"moot-{uuid.uuid4().hex}"
        with _explained():
            try:
                self._create(name, argv, env)
                container = containers.Container(self._api, name)
            except BaseException:
                containers.remove(self._api, name)
                raise
            result = supervise(container)
        check_setup(result, "The image needs `sh`, `ln` and, for the gateway, `python3`.")
        excess = f"Killed: more than {self.backend.memory_mb} MB of memory."
        return with_note(result, excess if container.out_of_memory else "")

    def _create(self, name: str, argv: Sequence[str], env: dict[str, str]) -> None:
        limits = self.backend
        host_config = self._api.create_host_config(
            mounts=[
                Mount(bind.target, str(bind.source), "bind", read_only=not bind.writable)
                for bind in self.binds
            ],
            tmpfs=dict.fromkeys(self.tmpfs, limits.tmpfs_options(self._uid)),
            network_mode="bridge" if self.policy.network else "none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=True,
            mem_limit=f"{limits.memory_mb}m",
            memswap_limit=f"{limits.memory_mb}m",
            pids_limit=limits.processes,
            nano_cpus=min(CPUS, limits.host_cpus) * 10**9,
            log_config=LogConfig(type="none"),
        )
        self._api.create_container(
            limits.image,
            name=name,
            entrypoint=self.launcher(argv),
            environment=env,
            user=f"{self._uid}:{self._gid}",
            working_dir=self.workdir,
            stdin_open=True,
            labels=self._labels,
            healthcheck={"test": ["NONE"]},
            host_config=host_config,
            use_config_proxy=False,  # A proxy's address may hold a password.
        )

    def put(self, name: str, content: bytes) -> str:
        path = super().put(name, content)
        _open_to_group(self.host_files)
        return path


def _tree(top: Path) -> Iterator[Path]:
    yield top
    yield from map(Path, walk(top))


def _chown(top: Path, uid: int) -> None:
    if top.exists():
        for path in _tree(top):
            os.lchown(path, uid, -1)


def _open_to_nobody(path: Path) -> bool:
    status = path.lstat()
    needed = (status.st_mode >> 6) & 0o5
    granted = status.st_mode >> 3 if status.st_gid == 0 else status.st_mode
    return stat.S_ISLNK(status.st_mode) or granted & needed == needed


def _open_to_group(top: Path) -> None:
    for path in _tree(top):
        if not _open_to_nobody(path):
            mode = stat.S_IMODE(path.stat().st_mode)
            path.chmod(mode | (mode & 0o500) >> 3)
