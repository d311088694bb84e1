"""What changed between two sets of results, and whether the trials support it."""
