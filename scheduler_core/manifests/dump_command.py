"""The kubectl command that dumps every kind that Stowage reads."""

from scheduler_core.manifests.declarations import served_kinds
from scheduler_core.objects.devices import DEVICE_KINDS
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject, plural_of


def dump_command() -> str:
    """kubectl fails on a kind that the cluster lacks, so it is asked which of the optional ones it has."""
    built_in = ",".join(sorted(_resource(kind) for kind in served_kinds() if not _is_optional(kind)))
    others = filter(_is_optional, served_kinds())
    optional = grouped((kind.api_version.partition("/")[0], plural_of(kind.kind)) for kind in others)
    pattern = "|".join(f"{_any_of(names)}.{group}" for group, names in sorted(optional.items()))
    present = f"kubectl api-resources -o name | grep -xE '{pattern}' | sed 's/^/,/' | tr -d '\\n'"
    # managedFields say who set each field, which decides what a manifest's apply removes.
    return f'kubectl get -A -o json --show-managed-fields "{built_in}$({present})" > cluster.json'


def _any_of(names: list[str]) -> str:
    return f"({'|'.join(names)})" if names[1:] else names[0]


def _is_optional(kind: type[KubeObject]) -> bool:
    return "." in kind.kind_id or kind.api_version.startswith("stowage.dev/") or kind in DEVICE_KINDS


def _resource(kind: type[KubeObject]) -> str:
    group = kind.api_version.rpartition("/")[0]
    # Only "jobs" is ambiguous: Volcano has its own.
    return f"{plural_of(kind.kind)}.{group}" if kind.kind == "Job" else plural_of(kind.kind)
