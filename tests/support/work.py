"""Counting work, which unlike time is the same on every machine."""

import cProfile
import pstats


def function_calls(work):
    """How many calls `work` makes, and its result."""
    with cProfile.Profile() as profile:
        result = work()
    return pstats.Stats(profile).total_calls, result
