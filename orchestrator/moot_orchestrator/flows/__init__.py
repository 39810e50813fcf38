"""The built-in flows. Each reads top to bottom like its protocol."""
