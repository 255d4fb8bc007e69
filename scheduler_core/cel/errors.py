"""The ways in which a selector gives no answer."""


class SelectorError(Exception):
    """Kubernetes would refuse the expression, or fail to evaluate it for this device."""


class UnsupportedSelectorError(SelectorError):
    """Kubernetes may accept the expression, but Stowage cannot evaluate it. The answer is unknown."""
