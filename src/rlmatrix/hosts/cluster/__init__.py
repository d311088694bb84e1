"""Kubernetes: images go to a registry, and each trial is a Job."""
