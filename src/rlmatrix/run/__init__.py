"""Carries a plan out on this machine."""
