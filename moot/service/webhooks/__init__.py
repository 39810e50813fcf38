"""Reviewing pull requests as their webhooks arrive, and keeping each forge up to date."""
