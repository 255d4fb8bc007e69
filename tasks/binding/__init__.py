"""The binding worker: it claims reservations, runs their binding cycles and commits the results."""
