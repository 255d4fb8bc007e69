"""The feature gates that a question's manifests need, where nothing tells whether the cluster has them on."""

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import API_SERVER, ClusterVersion, KubernetesVersion
from scheduler_core.objects.gate_evidence import with_evidence, with_needs
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.question import QuestionRequest

_REFUSING = ("RestartAllContainersOnContainerExits", "TaintTolerationComparisonOperators")
"""While one of these is off, a pod that uses it is refused. Other gates' fields are only dropped."""


def presumed_gates(catalog: Catalog, version: ClusterVersion, request: QuestionRequest) -> dict[str, Unknown]:
    """By each gate to answer with as if it were on, the unknown that this leaves."""
    release, server = version.release, catalog.get(KubernetesVersion, API_SERVER)
    settled = version.set_gates.keys() | (server.spec.feature_gates.keys() if server else set())
    open_gates = [
        gate
        for gate in _REFUSING
        if release.knows(gate) and all(each not in settled or release.has(each) for each in with_needs(gate))
        if not release.has(gate)
    ]
    evidence = with_evidence(None, request.given_objects) if open_gates else None
    users = evidence.spec.shown_by if evidence else {}
    return {
        needed: Unknown(
            "unmodelled-field",
            f"FeatureGate {gate}",
            f"it is off by default in Kubernetes {release}, and the pods of {users[gate]} are then refused; "
            f"the answer is as if it were on, so give {gate}=true or false as a gate",
        )
        for gate in open_gates
        if gate in users
        for needed in with_needs(gate)
        if not release.has(needed)
    }
