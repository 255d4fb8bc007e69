"""The smallest changes that make a pod fit, each proven by asking the question again."""

from scheduler_core.planning.fixes.advising import advice
from scheduler_core.planning.fixes.fixer import FixFinder

__all__ = ["FixFinder", "advice"]
