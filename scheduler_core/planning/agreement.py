"""Whether a decision that another scheduler made is one that this engine could have made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler_core.framework.decision import Decision
from scheduler_core.framework.filtering import nodes_to_find
from scheduler_core.framework.report import PreemptionReport
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.scoring import total
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.scheduler_messages import is_transient
from scheduler_core.planning.causes import main_cause
from scheduler_core.planning.caveats import candidates_sampled
from scheduler_core.planning.question import to_json
from scheduler_core.state import ClusterState


@dataclass
class DecisionCheck:
    """Whether this engine agrees with one decision of another scheduler, and why."""

    agrees: bool
    reason: str
    ours: dict[str, Any]
    hangs_on_other_pods: bool = True
    """False when no placing or removal of other pods could have led to their decision."""
    victims: Sequence[str] = ()
    report: PreemptionReport | None = None

    def victims_given(self, seen: list[str]) -> list[str]:
        """Our victims, if they include all the pods that were seen to be evicted. Otherwise those pods."""
        return list(self.victims) if set(seen) <= set(self.victims) else seen


class DecisionChecker:
    """Checks another scheduler's bindings, failures and preemptions against this engine."""

    def __init__(self, scheduler: Scheduler) -> None:
        """Takes the scheduler over, and has it score every node."""
        self._scheduler = scheduler
        self._percentages = {name: each.percentage or 0 for name, each in scheduler.profiles.items()}
        self._first_fit = {name for name, each in scheduler.profiles.items() if each.takes_first_fit}
        for profile in scheduler.profiles.values():
            profile.percentage, profile.takes_first_fit = None, False

    def binding(self, state: ClusterState, pod: Pod, node: str) -> DecisionCheck:
        decision = self._scheduler.decide(state, pod, preempt=False)
        row, verdicts = state.nodes.row_of.get(node), decision.verdicts
        if row is None or verdicts is None:
            return _against(decision, f"{node} is not a known node" if row is None else decision.message)
        if verdict := verdicts.of_node(row):
            if decision.node and decision.node == pod.status.nominated_node_name:
                return _against(decision, f"it fits on {decision.node}, to which it was nominated")
            plugin, rejection = verdict.plugin, verdict.rejection
            opinion = _against(decision, f"{plugin} rejects {node}: {', '.join(rejection.messages)}")
            opinion.hangs_on_other_pods = not rejection.unresolvable or plugin == "InterPodAffinity"
            return opinion
        feasible = np.flatnonzero(verdicts.passed())
        totals = total(decision.scores, len(feasible))
        position = int(np.searchsorted(feasible, row))
        score, best = int(totals[position]), int(totals.max())
        if score == best:
            return DecisionCheck(True, f"{node} has the top score", _brief(decision))
        if self._samples(decision.profile, state.nodes.size, len(feasible)):
            return DecisionCheck(
                True, f"{node} is feasible, and that scheduler scores only a sample", _brief(decision)
            )
        opinion = _against(decision, f"{node} scores {score}, and {decision.node} scores {best}")
        opinion.ours["scores_of_their_node"] = {
            each.plugin: each.weighted(position) for each in decision.scores
        }
        return opinion

    def failure(self, state: ClusterState, pod: Pod, message: str) -> DecisionCheck:
        decision = self._scheduler.decide(state, pod)
        if decision.outcome != "unschedulable" and is_transient(message):
            return DecisionCheck(True, "that scheduler's reason was transient", _brief(decision))
        if decision.outcome != "unschedulable":
            found = {"scheduled": "it fits on", "preempts": "it could preempt on"}.get(decision.outcome)
            return _against(decision, f"{found} {decision.node}" if found else decision.message)
        words = "in the same words" if decision.message == message else "though in other words"
        return DecisionCheck(True, f"no node fits, {words}", _full(decision))

    def preemption(self, state: ClusterState, pod: Pod, node: str) -> DecisionCheck:
        decision = self._scheduler.decide(state, pod)
        if decision.outcome != "preempts":
            return _against(decision, f"it fits on {decision.node}" if decision.node else decision.message)
        opinion = DecisionCheck(True, f"{node} is the best node to preempt on", _full(decision))
        opinion.victims, opinion.report = [each.key for each in decision.victims], decision.preemption
        if decision.node == node:
            return opinion
        there = self._scheduler.decide(state, pod, within=state.nodes.named([node]))
        opinion.victims = [each.key for each in there.victims]
        if there.outcome != "preempts":
            opinion.agrees, opinion.reason = False, f"no eviction makes it fit on {node}"
        elif _cost(there) == _cost(decision):
            opinion.reason, opinion.report = f"{node} ties with {decision.node}", there.preemption
        elif self._samples_candidates(decision, state.nodes.size):
            opinion.reason = f"{node} is a candidate, and that scheduler tries only a sample"
        else:
            opinion.agrees, opinion.reason = False, f"preempting on {decision.node} costs less than on {node}"
        return opinion

    def _samples(self, profile: str, nodes: int, feasible: int) -> bool:
        return profile in self._first_fit or nodes_to_find(nodes, self._percentages[profile]) < feasible

    def _samples_candidates(self, decision: Decision, nodes: int) -> bool:
        sampled = candidates_sampled(self._scheduler.profiles[decision.profile], nodes)
        return decision.preemption is not None and decision.preemption.candidate_count > sampled


def _cost(decision: Decision) -> object:
    """What upstream ranks candidates by. Pods that have not started count as starting now."""
    victims = decision.victims
    top = max((each.priority for each in victims), default=0)
    starts = [each.status.start_time for each in victims if each.priority == top and each.status.start_time]
    return top, sum(each.priority for each in victims), len(victims), min(starts, default=None)


def _brief(decision: Decision) -> dict[str, Any]:
    return {"outcome": decision.outcome, "node": decision.node}


def _full(decision: Decision) -> dict[str, Any]:
    victims = [each.key for each in decision.victims]
    found = {
        "message": decision.message,
        "victims": victims,
        **decision.summary(),
        **to_json(main_cause(decision)),
    }
    return _brief(decision) | found


def _against(decision: Decision, reason: str) -> DecisionCheck:
    return DecisionCheck(False, reason, _full(decision))
