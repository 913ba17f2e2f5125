"""Runnable studies and benchmarks, on the public API only. Run one as `python -m comparisons.<name>`."""
