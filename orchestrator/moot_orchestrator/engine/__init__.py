"""Flows as plain functions, replayed against recorded steps."""
