"""Holds Stowage's answers against those of the real kube-scheduler. See docs/internals/conformance.md."""
