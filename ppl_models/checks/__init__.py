"""Diagnostics, agreement and model criticism. Checks return data; views live elsewhere."""
