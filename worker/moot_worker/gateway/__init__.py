"""A sandboxed program's one way out: to its model, with a key that it never sees."""
