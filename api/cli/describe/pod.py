"""`stowage describe pod`."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import click
import msgspec
from msgspec import Struct

from api.cli import remote
from api.cli.describe.common import (
    DEFAULT_NAMESPACE_OPTION,
    amount_pairs,
    field_lines,
    namespaced,
    pairs,
    run_describe,
)
from api.cli.describe.devices import claim_lines
from api.cli.listing import ALL_NODES_OPTION
from api.cli.placement_text import cause_lines, node_lines, preemption_lines
from api.cli.sources import SOURCE_OPTIONS, ClusterSource
from api.cli.text import columns, examples, output_option, section, show, write
from scheduler_core.framework.report import PreemptionReport
from scheduler_core.inspection.claims import PodClaim, pod_claims
from scheduler_core.inspection.workloads import not_in_the_cluster
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import from_stored, to_manifest
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Container, Pod, PodAffinity, SpreadConstraint, Toleration
from scheduler_core.objects.requests import pod_requests
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.storage import Volume
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.descriptions import unknowns_of
from scheduler_core.planning.diagnosis import PodDiagnosis, ReplayedDecision, diagnose
from scheduler_core.planning.question import Json, encode


class _PreemptionEntry(Struct):
    """A stored preemption, as REST lists it."""

    report: PreemptionReport


class _PodDescription(Struct, omit_defaults=True):
    """What the REST route `describe` answers. Only a server knows a pod's history."""

    manifest: Json
    state: str
    node: str
    diagnosis: PodDiagnosis
    message: str = ""
    waiting_for: list[str] = []
    preemptions: list[_PreemptionEntry] = []
    attempts: list[Json] = []
    events: list[Json] = []
    unknowns: list[Unknown] = []
    outlook: dict[str, str] | None = None
    claims: list[PodClaim] = []

    @property
    def warnings(self) -> list[str]:
        return self.diagnosis.warnings


class _StoredAttempt(Struct):
    """A stored decision, as REST lists it."""

    id: int
    time: str
    pod: str
    outcome: str
    node: str | None
    revision: int


class _ReplayedAttempt(ReplayedDecision, kw_only=True):
    """What the REST route `replay` answers."""

    attempt: _StoredAttempt


@click.command(
    params=[*SOURCE_OPTIONS, DEFAULT_NAMESPACE_OPTION, ALL_NODES_OPTION, output_option()],
    epilog=examples("stowage describe pod -c cluster.json shop/web-0"),
)
@click.option("--replay", is_flag=True, help="With --server, replay its last decision, with the full table.")
@click.option("--attempt", type=click.IntRange(0), metavar="ID", help="Replay this one of its attempts.")
@click.argument("name")
def pod(name: str, replay: bool, attempt: int | None, all_nodes: bool, **options: Any) -> None:
    """Show why a pod is on its node, or why it has none."""
    key = namespaced(name, options)
    if not replay and attempt is None:
        lines = partial(_description_lines, all_nodes=all_nodes)
        run_describe(_PodDescription, options, f"pods/{key}", partial(_describe, key=key), lines)
        return
    document = _replay(ClusterSource.from_options(options), key, attempt)
    if options["output"] == "json":
        write([encode(document), b"\n"])
    else:
        show(_replay_lines(remote.decoded(_ReplayedAttempt, document), all_nodes))


def _describe(context: QuestionContext, key: str) -> _PodDescription:
    found = context.state.get(Pod, key)
    if found is None:
        raise not_in_the_cluster(Ref(Pod.kind_id, key), [each.key for each in context.state.catalog.all(Pod)])
    state = "finished" if found.finished else "bound" if found.spec.node_name else "pending"
    diagnosis, unknowns = diagnose(context, found), unknowns_of(context, found)
    claims, node = pod_claims(context.state.catalog, found), found.spec.node_name
    return _PodDescription(to_manifest(found), state, node, diagnosis, unknowns=unknowns, claims=claims)


def _description_lines(description: _PodDescription, all_nodes: bool) -> Iterator[str]:
    subject, diagnosis = from_stored(Pod.kind_id, description.manifest), description.diagnosis
    assert isinstance(subject, Pod)
    if description.node:
        yield f"{subject.key} is {description.state} on {description.node}."
    else:
        words = {"scheduled": "can be scheduled", "preempts": "fits only by preemption", "gated": "is gated"}
        if description.unknowns or diagnosis.unknowns:
            words["scheduled"] = "passes every check that can be made; whether it fits is unknown"
        cause, outlook = diagnosis.cause, description.outlook
        if outlook and outlook["verdict"] != "yes":
            words["scheduled"], cause = "is pending", outlook["headline"]
        yield f"{subject.key} {words.get(diagnosis.outcome, 'cannot be scheduled')}."
        yield from cause_lines(cause, diagnosis.nearest, diagnosis.shortages)
        if diagnosis.preemption:
            yield from preemption_lines(diagnosis.preemption)
        if message := description.message or diagnosis.message:
            yield f"Message: {message}"
    yield from ("", *_pod_lines(subject, description.state))
    yield from section("Resource claims", claim_lines(subject.key, description.claims))
    yield from section("Waiting for", description.waiting_for)
    for each in description.preemptions:
        yield from section(f"Preemption by {each.report.preemptor}", preemption_lines(each.report))
    yield from _history("Attempts", description.attempts, ("id", "time", "outcome", "node", "message"))
    if description.attempts:
        yield "  --replay shows the last one's full table, and --attempt ID any other's."
    yield from _history("Events", description.events, ("time", "type", "reason", "count", "message"))
    title = "Nodes, if it were scheduled again now" if description.node else "Nodes"
    yield from section(title, node_lines(diagnosis.nodes, diagnosis.node, all_nodes))


def _history(title: str, entries: list[Json], fields: tuple[str, ...]) -> Iterator[str]:
    rows = [[entry.get(field) or "-" for field in fields] for entry in entries]
    return section(title, columns([field.upper() for field in fields], rows) if rows else ())


def _replay(source: ClusterSource, key: str, attempt: int | None) -> object:
    """The pod need not exist any more."""
    if not source.server:
        raise click.UsageError("Only a server stores decisions: give --server URL/CLUSTER.")
    if source.config_file or source.revision is not None:
        raise click.UsageError("A decision is replayed with the revision and the configuration that it had.")
    if attempt is None:
        newest = remote.call(source.server, "attempts/", {"pod": key, "page_size": 1})["results"]
        if not newest:
            raise InputError(Problem("has no stored decision", object=f"Pod {key}"))
        attempt = newest[0]["id"]
    replayed = remote.call(source.server, f"attempts/{attempt}/replay/", {})
    if (about := replayed["attempt"]["pod"]) != key:
        raise InputError(Problem(f"attempt {attempt} was about {about}, not {key}"))
    return replayed


def _replay_lines(replayed: _ReplayedAttempt, all_nodes: bool) -> Iterator[str]:
    stored = replayed.attempt
    yield f"{stored.pod}, attempt {stored.id} at {stored.time}: {_outcome(stored)}."
    if replayed.exact:
        yield f"The replay at revision {stored.revision} is exact."
    else:
        yield f"The replay at revision {stored.revision} may not be exact. It gives: {_outcome(replayed)}."
        yield from (f"  {caveat}" for caveat in replayed.caveats)
    if replayed.outcome != "scheduled":
        yield from ("", *cause_lines(replayed.cause, replayed.nearest, replayed.shortages))
    if replayed.preemption:
        yield from preemption_lines(replayed.preemption)
    yield from ("", *node_lines(replayed.nodes, replayed.node, all_nodes))


def _outcome(decision: _StoredAttempt | _ReplayedAttempt) -> str:
    return decision.outcome + (f" on {decision.node}" if decision.node else "")


def _pod_lines(pod: Pod, state: str) -> Iterator[str]:
    """The fields of `kubectl describe pod` that Stowage keeps."""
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
        "Labels": pairs(metadata.labels),
        "Annotations": pairs(metadata.annotations),
        "Controlled By": [f"{owner.kind}/{owner.name}" if owner else ""],
        "Init Containers": map(_container, spec.init_containers),
        "Containers": map(_container, spec.containers),
        "Overhead": pairs(spec.overhead),
        "Total Requests": amount_pairs(pod_requests(spec)),
        "Conditions": (f"{each.type}={each.status} {each.reason}".rstrip() for each in status.conditions),
        "Volumes": map(_volume, spec.volumes),
        "Scheduling Gates": (each.name for each in spec.scheduling_gates),
        "Node-Selectors": pairs(spec.node_selector),
        "Node Affinity": _node_affinity(pod),
        "Pod Affinity": _pod_affinity(affinity.pod_affinity),
        "Pod Anti-Affinity": _pod_affinity(affinity.pod_anti_affinity),
        "Tolerations": map(_toleration, spec.tolerations),
        "Topology Spread": map(_spread, spec.topology_spread_constraints),
    }
    return field_lines(fields)


def _container(container: Container) -> str:
    parts = {
        "image": container.image,
        "requests": ",".join(pairs(container.resources.requests)),
        "limits": ",".join(pairs(container.resources.limits)),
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
        yield f"required: {affinity.required}"
    yield from (f"weight {each.weight}: {each.preference}" for each in affinity.preferred)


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
