"""Runs a recorded trial again, or writes it out for someone without rlmatrix."""
