"""Device selectors in CEL, as Kubernetes evaluates them.

cel-expr-python, which wraps Google's C++ implementation, parses, checks and evaluates them. This package adds
Kubernetes' variable, functions and messages, and bounds the cost.
"""

from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError
from scheduler_core.cel.selector import CompiledSelector, compile_selector

__all__ = ["CompiledSelector", "SelectorError", "UnsupportedSelectorError", "compile_selector"]
