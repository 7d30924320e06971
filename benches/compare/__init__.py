"""Times icesql beside DuckDB 2, and checks every answer against DuckDB's. See docs/performance.md."""
