"""The self-check: notices what the cluster's own scheduler does, and records whether Stowage agrees."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection

from cachetools import TTLCache
from django.utils import timezone

from scheduler_core.engine import Scheduler
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.pod import Pod, is_preempted, occupied_node
from scheduler_core.objects.releases import Release
from scheduler_core.planning.agreement import DecisionCheck, DecisionChecker
from scheduler_core.state import ClusterState
from scheduler_core.store import bulk, history
from scheduler_core.store.history import PodEvent
from scheduler_core.store.models import Check, Cluster, Preemption
from tasks.live.listing import ServedObject

logger = logging.getLogger(__name__)

OVERLAP_SECONDS = 2
"""How long a scheduler's binding may trail its decision."""
_VICTIM_SECONDS = 10
_REMEMBERED = 100_000
_OVERLAP = "; but other pods were placed or removed at the same time, in an order that cannot be seen"


class SelfCheck:
    """Compares each decision of the cluster's own scheduler with Stowage's, and stores the verdicts."""

    def __init__(
        self,
        scheduler: Scheduler,
        profiles: Collection[str],
        rebuild: Callable[[Release], Scheduler] | None = None,
    ) -> None:
        """`profiles` are the scheduler names whose pods are judged.

        `rebuild` makes the scheduler for the cluster's release, which is not known at first and may change.
        """
        self._rebuild = rebuild
        self._release: Release | None = None
        self._judge = DecisionChecker(scheduler)
        self._profiles = profiles
        self._untried: TTLCache[str, int] = TTLCache(_REMEMBERED, 300)
        """Pods that await their first attempt, with the number of moves before they arrived."""
        self._victims: TTLCache[str, Pod] = TTLCache(_REMEMBERED, _VICTIM_SECONDS)
        self._moves, self._moved_at = 0, -float("inf")
        self._checks: list[bulk.Row] = []
        self._preemptions: list[bulk.Row] = []
        self._notices: list[PodEvent] = []

    def observe(self, state: ClusterState, before: ServedObject | None, after: ServedObject) -> None:
        """Call it for each watch event in order, while the state does not hold it yet."""
        old, new = before and before.obj, after.obj
        if not isinstance(old, Pod) or (new and new.metadata.uid != old.metadata.uid):
            if isinstance(new, Pod) and new.pending and self._judges(new) and not new.spec.scheduling_gates:
                self._untried[new.key] = self._moves
            return
        if isinstance(new, Pod) and old.pending and self._judges(old):
            try:
                self._compare(state, old, new, after.verdict, before.verdict if before else "")
            except Exception:
                logger.exception("Cannot check the decision on %s", old.key)
        if isinstance(new, Pod) and is_preempted(new) and not is_preempted(old):
            self._victims[old.key] = old
        if not (isinstance(new, Pod) and new.pending and not after.verdict):
            self._untried.pop(old.key, None)
        if occupied_node(old) != occupied_node(new):
            self._moves, self._moved_at = self._moves + 1, time.monotonic()

    def save(self, cluster: Cluster, revision_before: int) -> None:
        """Stores what was observed, once the events have been committed on top of `revision_before`."""
        checks, preemptions, notices = self._checks, self._preemptions, self._notices
        self._checks, self._preemptions, self._notices = [], [], []
        bulk.insert(Check, checks, cluster_id=cluster.pk, revision=revision_before)
        bulk.insert(Preemption, preemptions, cluster_id=cluster.pk, revision=cluster.revision)
        history.add_events(cluster.pk, notices, timezone.now())
        history.add_tallies(cluster.pk, Counter((each["verdict"], "") for each in checks))

    def _judges(self, pod: Pod) -> bool:
        return pod.spec.scheduler_name in self._profiles

    def _compare(self, state: ClusterState, old: Pod, new: Pod, says: str, said: str) -> None:
        if self._rebuild and (release := release_of(state.catalog)) != self._release:
            self._judge, self._release = DecisionChecker(self._rebuild(release)), release
        condition, nominated = new.status.condition("PodScheduled"), new.status.nominated_node_name
        if node := new.spec.node_name:
            self._record(old, Check.Action.BOUND, node, "", self._judge.binding(state, old, node))
            self._notices.append(PodEvent.scheduled(new))
        elif nominated and nominated != old.status.nominated_node_name:
            self._compare_preemption(state, old, nominated, says)
        elif condition and condition.reason == "Unschedulable" and says != said:
            self._record(old, Check.Action.FAILED, "", says, self._judge.failure(state, old, says))
            self._notices.append(PodEvent(new, "FailedScheduling", says))

    def _compare_preemption(self, state: ClusterState, pod: Pod, node: str, says: str) -> None:
        # The evictions run beside the nomination, so some may have been seen already.
        evicted = [each for each in self._victims.values() if each.spec.node_name == node]
        state = state.fork()
        for victim in evicted:
            state.put(victim)
            self._victims.pop(victim.key, None)
        opinion = self._judge.preemption(state, pod, node)
        self._record(pod, Check.Action.PREEMPTED, node, says, opinion)
        self._notices.append(PodEvent(pod, "FailedScheduling", says))
        victims = opinion.victims_given([each.key for each in evicted])
        self._preemptions.append(history.preemption_row(pod, node, victims, opinion.report))

    def _record(self, pod: Pod, action: str, node: str, says: str, opinion: DecisionCheck) -> None:
        verdict, reason = Check.Verdict.AGREED, opinion.reason
        if not opinion.agrees and opinion.hangs_on_other_pods and self._overlapped(pod):
            verdict, reason = Check.Verdict.INCONCLUSIVE, reason + _OVERLAP
        elif not opinion.agrees:
            verdict = Check.Verdict.DISAGREED
        self._checks.append(
            {
                "pod": pod.key,
                "uid": pod.metadata.uid,
                "action": str(action),
                "node": node,
                "message": says,
                "verdict": verdict.value,
                "reason": reason,
                "ours": opinion.ours,
            }
        )

    def _overlapped(self, pod: Pod) -> bool:
        """Whether the cluster's scheduler may have seen a different set of placed pods than we did."""
        others_in_flight = len(self._untried) > (pod.key in self._untried)
        moved_meanwhile = self._untried.get(pod.key) != self._moves
        return others_in_flight or (moved_meanwhile and time.monotonic() - self._moved_at < OVERLAP_SECONDS)
