"""Snapshots, diffs and shards. Nothing outside this package calls git."""
