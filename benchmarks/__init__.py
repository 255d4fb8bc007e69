"""Speed measurements. Each gives a ratio within one run; docs/internals/performance.md holds the results."""
