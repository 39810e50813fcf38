"""Chooses a backend, by running a command in it."""

from moot_sandbox import bwrap, seatbelt
from moot_sandbox.host import NoSandbox
from moot_sandbox.interface import Backend, Policy, SandboxError
from moot_sandbox.layout import last_words

ISOLATING = ("bwrap", "sandbox-exec", "docker")
NAMES = ("auto", *ISOLATING, "none")


def select(
    name: str = "auto", *, image: str | None = None, memory_mb: int = 4096, processes: int = 512
) -> Backend:
    """The named backend; for `auto`, the first that isolates and works, and so never `none`."""
    if name == "none":
        return NoSandbox()
    if name in ISOLATING:
        return _probed(_find(name, image, memory_mb, processes))
    if name != "auto":
        raise SandboxError(f"There is no sandbox named {name!r}. Use one of: {', '.join(NAMES)}.")
    reasons = []
    for candidate in ISOLATING:
        try:
            return _probed(_find(candidate, image, memory_mb, processes))
        except SandboxError as error:
            reasons.append(f"- {candidate}: {error}")
    raise SandboxError("\n".join(["No sandbox works here.", *reasons]))


def _find(name: str, image: str | None, memory_mb: int, processes: int) -> Backend:
    if name == "bwrap":
        return bwrap.find(memory_mb, processes)
    if name == "sandbox-exec":
        return seatbelt.find()
    from moot_sandbox import docker  # Slow to import.

    return docker.find(image, memory_mb, processes)


def _probed(backend: Backend) -> Backend:
    with backend.open(Policy()) as sandbox:
        result = sandbox.run(["/bin/sh", sandbox.put("probe", b"echo ready")], timeout=60)
    if result.stdout != b"ready\n":
        cause = last_words(result) or f"{result.ended} with code {result.code}"
        raise SandboxError(
            f"{backend.name} could not run /bin/sh: {cause}. Choose another with --sandbox."
        )
    return backend
