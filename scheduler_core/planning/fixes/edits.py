"""The edits that a fix is made of, and trying them on one pod in the cluster as that pod found it."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from enum import IntEnum

import msgspec
from msgspec.structs import replace

from scheduler_core.controllers import resource_claims
from scheduler_core.controllers.admission import RejectedError, admit
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.framework.plugin import PluginError
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import Workload
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.fixes.claim_copies import ClaimChange, ClaimCopy, copies_with
from scheduler_core.planning.question import Manifest, refusal, to_json
from scheduler_core.planning.scenarios.applying import apply_scenario
from scheduler_core.planning.scenarios.model import Scenario, Step
from scheduler_core.planning.simulation import Simulation
from scheduler_core.state import ClusterState

_COPIES_KEPT = 32


class EditKind(IntEnum):
    """What an edit changes, from the least disruptive to the most."""

    REQUESTS = 1
    TOLERATION = 2
    SELECTOR = 3
    SPREAD = 4
    AFFINITY = 5
    NETWORK = 6
    PORT = 7
    CLAIM = 8
    STALE_CLAIM = 9
    DEVICE_COUNT = 10
    DEVICE_CAPACITY = 11
    DEVICE_SELECTOR = 12
    DEVICE_CONSTRAINT = 13
    DEVICE_TOLERATION = 14
    UNCORDON = 15
    MOVE = 16
    STORAGE = 17
    QUOTA = 18
    NODES = 19
    PRIORITY = 20
    HOLDERS = 21


@dataclass(frozen=True)
class Edit:
    """One change to the pod, to the cluster, or to both."""

    kind: EditKind
    summary: str
    rewrite: Callable[[Manifest], object] | None = field(default=None, compare=False)
    """Changes the pod's manifest in place."""
    steps: tuple[Step, ...] = field(default=(), compare=False)
    drastic: bool = False
    """Whether it gives up something that the pod probably needs."""
    hollow: bool = False
    """Whether it leaves the pod none of a resource. That is no fix, but `resized` may make it one."""
    amount: int = 0
    """For an edit of the requests: the original request, in the units that `resized` takes."""
    resized: Callable[[int], "Edit"] | None = field(default=None, compare=False)
    """The same edit with another request or number of nodes, for when several replicas must fit."""
    claim: ClaimChange | None = None
    commands: tuple[str, ...] = field(default=(), compare=False)
    """What makes its steps in a real cluster."""

    @property
    def changes_pod(self) -> bool:
        return bool(self.rewrite or self.claim)


Edits = tuple[Edit, ...]


def rewritten(manifest: Manifest, edits: Edits) -> Manifest:
    """Raises InputError if an edit concerns something that a controller added, not the author."""
    manifest = deepcopy(manifest)
    for edit in edits:
        try:
            if edit.rewrite:
                edit.rewrite(manifest)
        except (LookupError, ValueError):
            raise refusal("", f"the manifest has nowhere to {edit.summary}") from None
    for copy in copies_of(edits):
        copy.rewrite(manifest)
    return manifest


def copies_of(edits: Edits) -> list[ClaimCopy]:
    return copies_with(edit.claim for edit in edits if edit.claim)


def steps_of(edits: Edits) -> tuple[Step, ...]:
    return (*(step for edit in edits for step in edit.steps), *(each.step() for each in copies_of(edits)))


def kinds_of(edits: Iterable[Edit]) -> frozenset[EditKind]:
    return frozenset(edit.kind for edit in edits)


def is_hollow(edits: Iterable[Edit]) -> bool:
    return any(edit.hollow for edit in edits)


def disruption(edits: Edits) -> tuple[bool, bool, int, int]:
    """Sorts fixes: those that give something up come last, and before them those that preempt."""
    kinds = kinds_of(edits)
    return any(edit.drastic for edit in edits), EditKind.PRIORITY in kinds, len(kinds), sum(kinds)


def dig(manifest: Manifest, *keys: str) -> Manifest:
    """The mapping under these keys, made if it is absent."""
    for key in keys:
        manifest = manifest.setdefault(key, {})
    return manifest


@dataclass
class EditTrial:
    """The cluster, the pod and its outcome after some edits."""

    state: ClusterState
    pod: Pod
    scheduler: Scheduler
    outcome: str
    node: str | None
    new_nodes: list[str]

    @cached_property
    def obstacles(self) -> FilterFailures | None:
        try:
            return FilterFailures.of(self.state, self.pod, self.scheduler)
        except PluginError:
            return None


class EditedClusters:
    """What a question has made of its cluster so far, and copies of that with edits made."""

    def __init__(self, context: QuestionContext, state: ClusterState) -> None:
        self.context = context
        self.state = state
        self._edited: dict[bytes, tuple[ClusterState, list[str]]] = {}

    def after(self, edits: Edits) -> tuple[ClusterState, list[str]]:
        """The cluster, and the names of the nodes that the edits add."""
        if not (steps := steps_of(edits)):
            return self.state, []
        if (key := msgspec.json.encode(to_json(Scenario(steps)))) not in self._edited:
            if len(self._edited) >= _COPIES_KEPT:
                self._edited.clear()
            state, now = self.state.fork(), self.context.now
            played = apply_scenario(state, Scenario(steps), now=now)
            simulation = Simulation(QuestionContext(state, self.context.scheduler, now))
            for daemon in played.waiting(state):
                simulation.place(daemon)
            self._edited[key] = state, played.added_nodes
        return self._edited[key]


class EditTrials:
    """Tries edits on one pod, and remembers each result."""

    def __init__(self, clusters: EditedClusters, pod: Pod, given: Manifest) -> None:
        self.context = clusters.context
        self._clusters = clusters
        self._pod = pod
        self._given = given
        self._known: dict[Edits, EditTrial | None] = {}

    def __len__(self) -> int:
        return len(self._known)

    def is_running(self, pod: Pod) -> bool:
        """False for a pod that only the question has placed."""
        real = self.context.state.get(Pod, pod.key)
        return real is not None and real.spec.node_name == pod.spec.node_name

    def run(self, edits: Edits) -> EditTrial | None:
        """None if an API server would refuse the result."""
        if edits not in self._known:
            try:
                self._known[edits] = self._run(edits)
            except (InputError, RejectedError):
                self._known[edits] = None
        return self._known[edits]

    def _run(self, edits: Edits) -> EditTrial:
        state, new_nodes = self._clusters.after(edits)
        pod = self._admitted(state, edits) if any(each.changes_pod for each in edits) else self._pod
        if pod.spec.resource_claims != self._pod.spec.resource_claims:
            state, pod = self._with_own_claims(state, pod)
        scheduler = self.context.scheduler
        decision = scheduler.decide(state, pod, scheduler.profile_named(pod.spec.scheduler_name))
        return EditTrial(state, pod, scheduler, decision.outcome, decision.node, new_nodes)

    def _with_own_claims(self, state: ClusterState, pod: Pod) -> tuple[ClusterState, Pod]:
        """The pod names other claims now, so it trades those that were made for it."""
        pod = replace(pod, status=replace(pod.status, resource_claim_statuses=()))
        txn, state = CatalogTransaction(state.catalog, self.context.now), state.fork()
        txn.put(pod)
        resource_claims.sync(txn)
        state.apply(txn.changes())
        return state, pod

    def _admitted(self, state: ClusterState, edits: Edits) -> Pod:
        [written] = read_manifests([rewritten(self._given, edits)], "").objects
        assert isinstance(written, Pod)
        metadata, spec = replace(self._pod.metadata, annotations=written.metadata.annotations), written.spec
        if not written.metadata.uid:
            txn = CatalogTransaction(state.catalog, self.context.now)
            # Only a pod's own manifest names an owner, and that is admitted as any bare pod is.
            owner = None if written.metadata.controller else txn.controller_of(self._pod)
            workload = owner if isinstance(owner, Workload) else None
            spec = admit(txn, spec, metadata.namespace, metadata.labels, workload, metadata.annotations)
        return Pod(metadata, replace(spec, node_name=""), self._pod.status)
