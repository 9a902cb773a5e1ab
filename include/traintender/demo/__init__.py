"""A small synthetic fleet that keeps growing."""
