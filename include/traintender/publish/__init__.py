"""Final checkpoints of finished trainings, pruned and published."""
