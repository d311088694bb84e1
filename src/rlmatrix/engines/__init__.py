"""An engine makes a stack available, runs a trial on it and returns the evidence."""
