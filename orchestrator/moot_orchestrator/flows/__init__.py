"""The built-in flows. Each reads top to bottom like its protocol.

changeset  with sizing, briefing, recognition; fix repeats it, with rounds
plan       with grounding, contradictions, rounds
diagnose   with stage, casebook
decide     with stage
panel      with stage, panel_room, panel_rules, panel_replies

Every review merges and verifies through claims (with collapsing and exhibits), and keeps its
coverage in ledger.
"""
