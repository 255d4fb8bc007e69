"""A pod's references to claims."""

from typing import Any

from scheduler_core.manifests.source import Path, Report, printable
from scheduler_core.manifests.validation import basics
from scheduler_core.objects.apply_record import at
from scheduler_core.objects.pod import PodSpec


def check_claim_references(spec: PodSpec, written: Any, path: Path, report: Report) -> None:
    """Checks a manifest's `resourceClaims`, and its containers' `claims`, which are only in `written`.

    An earlier Stowage accepted all of these, so a fault makes the answer unknown and is no error.
    """
    names: set[str] = set()
    for where, entry in basics.with_paths(spec.resource_claims, (*path, "resourceClaims")):
        if not basics.is_dns_label(entry.name) or entry.name in names:
            report.doubt((*where, "name"), "must be a DNS label that no other entry has")
        elif bool(entry.resource_claim_name) == bool(entry.resource_claim_template_name):
            report.doubt(where, "needs either resourceClaimName or resourceClaimTemplateName")
        elif not basics.is_name(entry.source_name):
            report.doubt(where, f"must give a valid name in place of `{printable(entry.source_name)}`")
        names.add(entry.name)
    for field in ("containers", "initContainers"):
        for owner, container in basics.with_paths(at(written, (field,)) or (), (*path, field)):
            uses = at(container, ("resources", "claims"))
            for where, use in basics.with_paths(
                uses if isinstance(uses, list) else (), (*owner, "resources", "claims")
            ):
                if (name := str(at(use, ("name",)) or "")) not in names:
                    report.doubt(where, f"`{printable(name)}` must be an entry of the pod's resourceClaims")
