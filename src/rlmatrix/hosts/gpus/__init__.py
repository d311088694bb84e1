"""Finds out whether a host has real GPUs that work, and advises where it has not."""
