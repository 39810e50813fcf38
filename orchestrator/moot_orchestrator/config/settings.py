"""The settings that come from environment variables."""

import getpass
from pathlib import Path

import platformdirs
from pydantic import AliasChoices, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from moot_orchestrator.errors import ConfigError


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def _state_folder() -> Path:
    """macOS has one folder for state and configuration, and clearing state must not lose keys."""
    usual = platformdirs.user_state_path("moot")
    if usual != platformdirs.user_config_path("moot"):
        return usual
    apart = usual.with_name("moot-state")
    in_use = any((usual / name).exists() for name in ("moot.db", "snapshots", "server", "worker"))
    return usual if in_use and not apart.exists() else apart


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MOOT_", env_ignore_empty=True, frozen=True, defer_build=True
    )

    config: Path | None = None
    """Your configuration file, in place of the usual one."""
    state_dir: Path = Field(default_factory=_state_folder)
    """Where runs and snapshots are kept. On Linux it is `~/.local/state/moot` by default."""
    redis_url: str | None = Field(default=None, repr=False)
    """Use the cluster at this `redis://`, `rediss://`, `redis+sentinel://` or `unix://` address."""
    lease_seconds: float = Field(default=30, ge=1)
    """How long a silent worker keeps its steps."""
    user: str = Field(default_factory=_login)
    """The name on your runs; by default, your login."""
    url: str | None = None
    """Use the server at this address. It beats `MOOT_REDIS_URL`."""
    token: SecretStr | None = None
    """Your token for that server."""
    diff_base: str | None = Field(
        default=None, validation_alias=AliasChoices("MOOT_DIFF_BASE", "DEBATE_DIFF_BASE")
    )
    """As `--base`. It is also read as `DEBATE_DIFF_BASE`."""

    @classmethod
    def load(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            problem = error.errors()[0]
            raise ConfigError(f"MOOT_{str(problem['loc'][0]).upper()}: {problem['msg']}.") from None

    @property
    def config_path(self) -> Path:
        """The user's configuration, which need not exist unless it was named."""
        path = self.config or platformdirs.user_config_path("moot") / "moot.toml"
        return path.expanduser().absolute()

    def state(self) -> Path:
        """The state folder, made if need be. It holds private code, so only its owner may enter."""
        folder = self.state_dir.expanduser().resolve()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(folder.iterdir()):
                # CI jobs keep it in their workspace, where it must not become part of the change.
                (folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise ConfigError(
                f"Cannot make the state folder {folder}: {error.strerror}. Set MOOT_STATE_DIR."
            ) from None
        return folder
