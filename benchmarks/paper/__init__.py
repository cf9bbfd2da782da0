"""Rebuild the TabCBM paper's tables and figures: ``python -m benchmarks.paper``."""
