"""Finding a cause: triage, bisect, repro and vary."""
