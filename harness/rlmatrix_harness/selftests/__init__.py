"""Workloads that test the stack or the host, and not TorchRL."""
