"""One run of a past fix's test on an older commit, with no model."""
