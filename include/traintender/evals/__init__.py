"""Per-checkpoint evaluation results, gathered into one curve per task and metric."""
