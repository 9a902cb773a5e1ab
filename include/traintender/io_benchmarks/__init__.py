"""DLIO and MLPerf Storage results, summarised by setup."""
