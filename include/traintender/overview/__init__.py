"""Runs as people think of them: each one across all pipelines, and many side by side. It only reads."""
