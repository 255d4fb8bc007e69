"""What a question is asked of."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice, product
from typing import Any, Protocol, Self, TypeVar

from scheduler_core.engine import Scheduler, make_scheduler
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import (
    UNSTATED,
    ClusterVersion,
    KubernetesVersionSpec,
    parse_version,
    release_of,
    version_of,
)
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.limits import MAX_PROBLEMS
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.releases import DEFAULT_RELEASE, GATES, NEWEST, OLDEST, Release
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.presumed_gates import presumed_gates
from scheduler_core.planning.question import Progress, QuestionRequest, parsed_field, refusal, unwatched
from scheduler_core.state import ClusterState

T = TypeVar("T", bound=KubeObject)

_MAX_COMPARED = 5000


class SchedulerFactory(Protocol):
    """Makes a scheduler from a KubeSchedulerConfiguration."""

    def __call__(self, config: Mapping[str, Any] | None, /, *, release: Release) -> Scheduler: ...


@dataclass(frozen=True)
class QuestionContext:
    """Everything that a question depends on besides its request. A question changes only forks of `state`."""

    state: ClusterState
    scheduler: Scheduler
    now: datetime
    progress: Progress = unwatched
    revision: int = 0
    warnings: tuple[str, ...] = ()
    """What every answer must say about this cluster, for example that its data is stale."""
    unknowns: tuple[Unknown, ...] = ()
    """What keeps every answer about this state from being a yes."""
    max_verdicts: int | None = None
    """The most pods times nodes that an answer may explain."""
    make_scheduler: SchedulerFactory = make_scheduler
    """Makes a scheduler with the extenders that the caller allows. Given None, one like `scheduler`."""

    @property
    def release(self) -> Release:
        return release_of(self.state.catalog)

    def fork(self, **changes: Any) -> Self:
        """A copy whose state may be changed freely."""
        return replace(self, state=self.state.fork(), **changes)


@contextmanager
def open_context(
    state: ClusterState,
    cluster_config: Mapping[str, Any] | None,
    request: QuestionRequest | None,
    build: SchedulerFactory,
    **fields: Any,
) -> Iterator[QuestionContext]:
    """The context for a request. `fields` are its other fields, `now` among them.

    The configuration is the request's own, or else one among its manifests, or else the cluster's.
    """
    own = request.normalized().config if request else None
    config = cluster_config if own is None else own
    version = version_for(state.catalog, request)
    if request and (presumed := presumed_gates(state.catalog, version, request)):
        gates = KubernetesVersionSpec(feature_gates=dict.fromkeys(presumed, True))
        version = version_of(state.catalog, request.asked_version.over(gates))
        fields["unknowns"] = (*fields.get("unknowns", ()), *presumed.values())
    fields["warnings"] = (*fields.get("warnings", ()), *version.warnings())

    def make_another(other: Mapping[str, Any] | None, /, *, release: Release) -> Scheduler:
        return build(config if other is None else other, release=release)

    with build(config, release=version.release) as scheduler:
        yield QuestionContext(pinned(state, version), scheduler, make_scheduler=make_another, **fields)


def version_for(catalog: Catalog, request: QuestionRequest | None) -> ClusterVersion:
    """The version that the request is answered as. Raises InputError for a gate that it would refuse."""
    asked = request.asked_version if request else UNSTATED
    if asked.version:
        parsed_field("kubernetesVersion", parse_version, asked.version)
    others = map(KubernetesVersionSpec, request.other_versions() if request else ())
    versions = [version_of(catalog, each.over(asked)) for each in (UNSTATED, *others)]
    check_gates(asked.feature_gates, *versions)
    return versions[0]


def check_gates(gates: Mapping[str, bool], *versions: ClusterVersion) -> None:
    """Raises InputError for the gates that each of these versions would refuse."""
    refusals = ([each.problems_with({name: on}) for each in versions] for name, on in gates.items())
    if problems := [each[0][0] for each in islice(filter(all, refusals), MAX_PROBLEMS)]:
        raise InputError(*(Problem(each, field="featureGates") for each in problems))


def pinned(state: ClusterState, version: ClusterVersion) -> ClusterState:
    """A fork that follows this version, even if a scenario removes the nodes that it was told from."""
    if release_of(state.catalog) != version.release:
        # Forks share what they have worked out, and any of that may depend on the release.
        with collector_paused():
            return ClusterState(Catalog([*state.catalog, version.pin]))
    fork = state.fork()
    fork.catalog.put(version.pin)  # Not through the state, which would forget what still holds.
    return fork


def scheduler_of_any_release(build: SchedulerFactory, config: Mapping[str, Any] | None) -> Scheduler:
    """For an early check. It raises InputError only if no version takes the config, whatever its gates."""
    try:
        return build(config, release=DEFAULT_RELEASE)
    except InputError:
        every_gate = tuple((name, True) for name in sorted(GATES))
        for minor, gates in product(range(NEWEST, OLDEST - 1, -1), ((), every_gate)):
            with suppress(InputError):
                return build(config, release=Release(minor, gates))
        raise


def existing(state: ClusterState, kind: type[T], key: str, field: str) -> T:
    """The object that a request names in `field`. Raises InputError if the cluster does not have it."""
    found = state.get(kind, key)
    if found is None:
        hint = did_you_mean(key, (each.key for each in islice(state.catalog.all(kind), _MAX_COMPARED)))
        raise refusal(field, f"the cluster has no {kind.kind} {key[:320]}{hint}")
    return found
