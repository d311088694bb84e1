"""Trials as processes of this machine: the engines `venv` and `current`."""
