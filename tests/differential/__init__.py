"""Runs random statements on icesql and DuckDB, and shrinks those on which they differ. See docs/reliability.md."""
