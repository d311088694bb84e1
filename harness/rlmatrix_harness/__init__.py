"""Runs inside a stack, records evidence and decides nothing."""
