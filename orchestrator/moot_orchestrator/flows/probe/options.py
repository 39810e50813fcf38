"""What `moot eval mine --prove` asks of one tree."""

from moot_orchestrator.flows.common.options import Options, option


class ProbeOptions(Options):
    """Run a script in the sandbox, and keep what it printed. It calls no model."""

    script: str = option("", "The script, for `sh`.")
