"""Token lengths of sampled responses."""
