"""Files, downloads, programs, logs and progress. Nothing here knows of stacks."""
