"""Deciding for replicas together: what a plugin has settled for one of them is not asked again.

Most plugins have nothing to say about a given pod, or say what they said of its last replica. So from the
third replica on, a short profile runs only the plugins whose answer a placement can change.
"""

from collections.abc import Hashable
from copy import copy
from typing import Any, NamedTuple

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.plugin import Plugin, Reads
from scheduler_core.framework.profile import Profile, logger
from scheduler_core.framework.streak import Streak, reads_only_totals
from scheduler_core.objects.pod import Pod

_MAX_RUNS = 4096


class _Run(NamedTuple):
    """What is known of the replicas that share a shape and labels."""

    details: tuple[object, ...]
    """The rest of what they have in common."""
    profile: Profile | None = None
    """The short profile. It is not made for the first pod, which may have no replica."""
    notes: dict[str, Any] = {}
    """What the settled plugins left at PreFilter."""
    reads_only_totals: bool = False


class ReplicaRuns:
    """The runs of replicas that one scheduler has met. They may be interleaved."""

    def __init__(self) -> None:
        self._epoch: object = None
        self._runs: dict[Hashable, _Run] = {}

    def shorten(self, cycle: Cycle) -> bool:
        """Gives a new cycle the short profile of its pod's run, if there is one."""
        if self._epoch is not cycle.state.epoch or len(self._runs) >= _MAX_RUNS:
            self._epoch, self._runs = cycle.state.epoch, {}
        run = self._runs.get(_key(cycle))
        if run is None or run.profile is None or run.details != _details(cycle):
            return False
        cycle.profile, cycle.notes = run.profile, run.notes.copy()
        return True

    def streak(self, cycle: Cycle) -> Streak | None:
        """A streak for replicas of a new cycle's pod, if their plugins allow one."""
        run = self._runs.get(_key(cycle))
        allowed = run and run.reads_only_totals and not cycle.state.nominees
        return Streak(cycle) if allowed and self.shorten(cycle) else None

    def learn(self, cycle: Cycle, decision: Decision) -> None:
        """Takes note of a decision by the full profile, while the state is as it saw it."""
        key, details, profile = _key(cycle), _details(cycle), cycle.profile
        known = self._runs.get(key)
        # Sampling and extenders have effects of their own, so they must run once for each attempt.
        repeatable = profile.percentage is None and not profile.extenders
        if known and known.details == details and decision.scores and repeatable and not cycle.narrowed:
            settled = {name for name, plugin in profile.plugins.items() if _is_settled(plugin, cycle)}
            notes = {name: note for name, note in cycle.notes.items() if name in settled}
            short = _short_profile(cycle, decision, settled)
            self._runs[key] = _Run(details, short, notes, reads_only_totals(short, settled))
        else:
            self._runs[key] = _Run(details)


def are_replicas(one: Pod, other: Pod) -> bool:
    """Whether two pods differ in nothing that scheduling reads, apart from their names."""
    ours, theirs = one.metadata, other.metadata
    return (
        (ours.labels, ours.namespace, one.spec, one.status)
        == (theirs.labels, theirs.namespace, other.spec, other.status)
        and (ours.annotations, ours.owner_references) == (theirs.annotations, theirs.owner_references)
        and ours.deletion_timestamp == theirs.deletion_timestamp
    )


def _is_settled(plugin: Plugin, cycle: Cycle) -> bool:
    try:
        return plugin.is_settled(cycle)
    except Exception:
        logger.exception('asking plugin "%s" whether it is settled', plugin.name)
        return False


def _key(cycle: Cycle) -> Hashable:
    return cycle.profile, cycle.info.shape, cycle.info.identity


def _details(cycle: Cycle) -> tuple[object, ...]:
    metadata, spec = cycle.pod.metadata, cycle.pod.spec
    return metadata.annotations, metadata.owner_references, spec.node_name, bool(spec.volumes)


def _short_profile(cycle: Cycle, decision: Decision, settled: set[str]) -> Profile:
    def unsettled(plugins: list[Plugin]) -> list[Plugin]:
        return [each for each in plugins if each.name not in settled]

    def may_reject(plugin: Plugin) -> bool:
        return plugin in cycle.filters and (plugin.reads is not Reads.NODES or plugin.name in rejecting)

    full, short = cycle.profile, copy(cycle.profile)
    rejecting = {stage.plugin for stage in decision.verdicts.stages} if decision.verdicts else set()
    scored = {each.plugin: each for each in decision.scores}
    short.pre_filter, short.pre_score = unsettled(full.pre_filter), unsettled(full.pre_score)
    short.reserve = unsettled(full.reserve)
    short.filter = [each for each in full.filter if each.name not in settled or may_reject(each)]
    short.score = [each for each in full.score if each.name not in settled or each.name in scored]
    steady = {name for name, each in full.plugins.items() if each.reads is Reads.NODES or each.settles_score}
    fixed = (name for name in scored if name in settled and name in steady)
    short.known_scores = {name: scored[name] for name in fixed if isinstance(scored[name].scores, int)}
    return short
