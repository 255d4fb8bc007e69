"""The result of reading."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from scheduler_core.objects.meta import KubeObject


@dataclass
class Bundle:
    objects: list[KubeObject] = field(default_factory=list)
    """Typed, validated and free of secrets, in the order given."""
    warnings: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many objects of each kind were left out."""
    config: dict[str, Any] | None = None
    """A KubeSchedulerConfiguration found among the objects, unchecked."""
    sources: list[str] = field(default_factory=list)
    """The file of each object, for messages. Empty when the objects came from no file."""
