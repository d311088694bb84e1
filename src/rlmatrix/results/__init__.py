"""Trials on disk, and the cells that they add up to."""
