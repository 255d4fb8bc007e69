"""Builders, clients and servers that tests and benchmarks share. Nothing here is a test."""
