"""Runs a command away from the host. Knows nothing of reviews."""
