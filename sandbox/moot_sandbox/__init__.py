"""Runs a command away from the host. Knows nothing of reviews."""

BACKENDS = {
    "bwrap": "bwrap",
    "landlock": "landlock.backend",
    "sandbox-exec": "seatbelt",
    "docker": "docker",
}
"""Each backend that isolates, with its module here, in the order in which `auto` tries them."""
SANDBOX_NAMES = ("auto", *BACKENDS, "none")
