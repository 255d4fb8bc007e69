"""The Django app that stores clusters: their rows, their change log, and their states in memory."""
