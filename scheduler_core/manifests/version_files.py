"""The API server's version, as `kubectl version`, the route /version and a support bundle give it."""

from collections.abc import Mapping
from typing import Any

from scheduler_core.objects.cluster_version import API_SERVER, KubernetesVersion, minor_of, version_record

MARKS = frozenset({"clientVersion", "serverVersion", "gitVersion", "info"})
"""A document without a kind may be one of these if it has such a field."""


def server_version_in(document: Mapping[str, Any]) -> KubernetesVersion | None:
    info = document.get("serverVersion") or document.get("info") or document
    if not (isinstance(info, dict) and minor_of(version := str(info.get("gitVersion"))) is not None):
        return None
    # A server that emulates an earlier version has that one's features.
    emulated = f"{info.get('emulationMajor')}.{info.get('emulationMinor')}"
    return version_record(
        API_SERVER, version if minor_of(emulated) in (None, minor_of(version)) else emulated
    )
