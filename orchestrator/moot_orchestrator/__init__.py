"""What to ask, and what the answers mean."""

VERSION = "0.1.0"
