"""From a pasted report to its failure, its stacks and what the results say. Needs no network."""
