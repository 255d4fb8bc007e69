"""A pod's own fields as text: those of `kubectl describe pod` that Stowage keeps."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from scheduler_core.objects.pod import Container, Pod, PodAffinity, SpreadConstraint, Toleration
from scheduler_core.objects.quantity import readable
from scheduler_core.objects.requests import pod_requests
from scheduler_core.objects.selectors import NodeSelectorTerm, Requirement, Selector
from scheduler_core.objects.storage import Volume

_LABEL_WIDTH = 18


def pod_lines(pod: Pod, state: str) -> Iterator[str]:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    owner, affinity = metadata.controller, spec.affinity
    phase = "Terminating" if pod.terminating else status.phase or "Pending"
    fields: dict[str, Iterable[str]] = {
        "Name": [metadata.name],
        "Namespace": [metadata.namespace],
        "Priority": [
            f"{pod.priority} ({spec.priority_class_name})" if spec.priority_class_name else str(pod.priority)
        ],
        "Scheduler": [spec.scheduler_name],
        "Node": [spec.node_name or "<none>"],
        "Nominated Node": [status.nominated_node_name],
        "Start Time": [status.start_time.isoformat() if status.start_time else ""],
        "Status": [phase if phase.lower() == state else f"{phase} ({state})"],
        "Labels": _pairs(metadata.labels),
        "Annotations": _pairs(metadata.annotations),
        "Controlled By": [f"{owner.kind}/{owner.name}" if owner else ""],
        "Init Containers": map(_container, spec.init_containers),
        "Containers": map(_container, spec.containers),
        "Overhead": _pairs(spec.overhead),
        "Total Requests": (f"{name}={readable(name, amount)}" for name, amount in pod_requests(spec).items()),
        "Conditions": (f"{each.type}={each.status} {each.reason}".rstrip() for each in status.conditions),
        "Volumes": map(_volume, spec.volumes),
        "Scheduling Gates": (each.name for each in spec.scheduling_gates),
        "Node-Selectors": _pairs(spec.node_selector),
        "Node Affinity": _node_affinity(pod),
        "Pod Affinity": _pod_affinity(affinity.pod_affinity),
        "Pod Anti-Affinity": _pod_affinity(affinity.pod_anti_affinity),
        "Tolerations": map(_toleration, spec.tolerations),
        "Topology Spread": map(_spread, spec.topology_spread_constraints),
    }
    for label, values in fields.items():
        for index, value in enumerate(filter(None, values)):
            yield f"{'' if index else label + ':':{_LABEL_WIDTH}} {value}"


def _pairs(mapping: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in mapping.items()]


def _container(container: Container) -> str:
    parts = {
        "image": container.image,
        "requests": ",".join(_pairs(container.resources.requests)),
        "limits": ",".join(_pairs(container.resources.limits)),
        "host ports": ",".join(
            f"{each.host_port}/{each.protocol}" for each in container.ports if each.host_port
        ),
    }
    return f"{container.name}: " + "; ".join(f"{name} {value}" for name, value in parts.items() if value)


def _volume(volume: Volume) -> str:
    if volume.persistent_volume_claim:
        return f"{volume.name}: claim {volume.persistent_volume_claim.claim_name}"
    sources = [source for source in msgspec.to_builtins(volume) if source != "name"]
    return ": ".join([volume.name, *sources])


def _node_affinity(pod: Pod) -> Iterator[str]:
    affinity = pod.spec.affinity.node_affinity
    if affinity.required:
        yield "required: " + " or ".join(map(_node_term, affinity.required.node_selector_terms))
    yield from (f"weight {each.weight}: {_node_term(each.preference)}" for each in affinity.preferred)


def _node_term(term: NodeSelectorTerm) -> str:
    rules = (*term.match_expressions, *term.match_fields)
    return ",".join(str(Requirement(each.key, each.operator, each.values)) for each in rules) or "<nothing>"


def _pod_affinity(affinity: PodAffinity) -> Iterator[str]:
    terms = [("required", term) for term in affinity.required]
    terms += [(f"weight {each.weight}", each.pod_affinity_term) for each in affinity.preferred]
    for strength, term in terms:
        yield f"{strength}: {Selector.of(term.label_selector)} by {term.topology_key}"


def _toleration(toleration: Toleration) -> str:
    text = toleration.key + (f"={toleration.value}" if toleration.value else "")
    text += f":{toleration.effect}" if toleration.effect else ""
    text += " op=Exists" if toleration.operator == "Exists" else ""
    seconds = toleration.toleration_seconds
    return text.strip() + ("" if seconds is None else f" for {seconds}s")


def _spread(constraint: SpreadConstraint) -> str:
    where = f"{constraint.topology_key}:{constraint.when_unsatisfiable}"
    selector = Selector.of(constraint.label_selector)
    return f"{where} when max skew {constraint.max_skew} is exceeded for {selector}"
