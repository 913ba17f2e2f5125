"""Draws with their diagnostics, and verdicts on them."""
