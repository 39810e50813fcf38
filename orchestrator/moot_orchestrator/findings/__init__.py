"""From claims to findings to a verdict."""
