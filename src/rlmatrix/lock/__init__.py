"""Pins every package of a stack, with hashes, and installs from those pins."""
