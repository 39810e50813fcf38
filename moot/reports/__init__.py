"""A report as text, Markdown, JSON and a folder."""
