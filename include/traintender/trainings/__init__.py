"""The state and metrics of trainings, from their logs."""
