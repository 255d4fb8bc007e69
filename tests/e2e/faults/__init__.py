"""The fault run: a seeded workload, faults that strike in the middle of it, and an audit of what is left."""
