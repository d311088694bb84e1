"""Places that run trials. Each is a store for stacks, a launcher and a capacity."""
