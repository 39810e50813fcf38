"""Runs, steps and events: one interface, with SQLite and Redis behind it."""
