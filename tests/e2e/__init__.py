"""Tests that install Stowage or run it as whole processes."""
