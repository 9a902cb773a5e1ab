"""Rounds of data mixtures for proxy runs."""
