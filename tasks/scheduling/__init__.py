"""The scheduling worker: it leases clusters, feeds their loops and commits what they decide."""
