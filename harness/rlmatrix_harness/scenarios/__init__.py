"""The built-in workloads. Each module has a `run` that takes the scenario's settings."""
