"""Python runs this at the start of every process of a trial, through PYTHONPATH."""

from rlmatrix_harness.hooks import install

install()
