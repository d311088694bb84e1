"""Carries a plan out. `pipeline.run_matrix` is the way in."""
