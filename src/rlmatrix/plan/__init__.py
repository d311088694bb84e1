"""From a matrix to the stacks, drivers and scenarios to run. Needs no engine or network."""
