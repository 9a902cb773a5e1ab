"""Runs the user's command, at most once, for each new checkpoint and each new mixture config."""
