"""One object straight from an API server."""

from msgspec import Raw
from msgspec.structs import replace

from scheduler_core.manifests.building import Builder
from scheduler_core.manifests.report import Report
from scheduler_core.manifests.source import Entry, Source
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.meta import Condition, KubeObject
from scheduler_core.objects.pod import Pod

_SOURCE = Source("the API server")
_SCHEDULED = Condition("PodScheduled", "True")


def read_served(kind: type[KubeObject], json: Raw, hash_key: bytes) -> KubeObject:
    """Typed, validated and free of secrets, as from a file. Raises InputError."""
    findings, entry = Findings(), Entry(json)
    builder = Builder(findings, hash_key)
    plain = builder.plain_pod(_SOURCE, entry, "Pod") if kind is Pod else None
    obj = plain or builder.build(kind, entry, Report(findings, _SOURCE, entry, kind.kind))
    findings.raise_problems()
    if obj is None:
        raise InputError(Problem("has no uid"))
    if isinstance(obj, Pod) and _SCHEDULED in obj.status.conditions:
        # It says no more than nodeName does. Without it, a binding that was assumed is no change.
        conditions = tuple(each for each in obj.status.conditions if each != _SCHEDULED)
        return replace(obj, status=replace(obj.status, conditions=conditions))
    return obj
