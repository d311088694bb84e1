"""The `kubernetes` engine: images go to a registry, and each trial is a Job."""
