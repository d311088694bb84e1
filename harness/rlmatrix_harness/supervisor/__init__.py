"""Starts a workload and watches all its processes. Standard library only, and no CUDA."""
