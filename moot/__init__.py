"""Moot: a panel of AI agents reviews a change, a plan or a decision."""
