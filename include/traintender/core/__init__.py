"""What every pipeline shares: storage, path patterns, jobs, receipts, the runner and the review."""
