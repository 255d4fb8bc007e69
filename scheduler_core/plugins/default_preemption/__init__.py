from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler_core.framework.config import Percentage
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Declined, Nomination
from scheduler_core.framework.events import Event, is_node_report, only_status_changed
from scheduler_core.framework.extender import extender_preemptions, vets_preemption
from scheduler_core.framework.plugin import Args, Plugin, PluginError, Reason
from scheduler_core.framework.scoring import break_tie
from scheduler_core.framework.verdicts import Verdicts, failure_message
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import Pod, is_preempted
from scheduler_core.plugins.default_preemption.diagnosis import broken_spreads, diagnose
from scheduler_core.plugins.default_preemption.trials import (
    BudgetLookup,
    PreemptionTrials,
    TrialResult,
    ranked,
    run_trials,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

_REASONS = {
    TrialResult.UNTRIED: Reason("PreemptionNotHelpful", "Preemption is not helpful for scheduling"),
    TrialResult.NO_VICTIMS: Reason("NoVictims", "No preemption victims found for incoming pod"),
    TrialResult.SPLITS_GANG: Reason(
        "VictimGang", "node(s) had victims in a gang that cannot be evicted whole"
    ),
    TrialResult.SHIELDED: Reason("VictimQueue", "node(s) had victims that their queue protects"),
    TrialResult.BREAKS_SPREAD: Reason(
        "VictimSpread", "node(s) had victims whose topology spread would break"
    ),
}


class DefaultPreemptionArgs(Args):
    """DefaultPreemption's arguments. The two limits on candidates are ignored: every node is tried."""

    min_candidate_nodes_percentage: Percentage = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100
    preserve_topology_spread: bool = False
    """Pass over nodes where the evictions would break a victim's DoNotSchedule constraint."""

    def __post_init__(self) -> None:
        if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
            raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")


class DefaultPreemption(Plugin):
    """Makes room for a pod by evicting pods of lower priority."""

    name = "DefaultPreemption"
    args_type = DefaultPreemptionArgs
    args: DefaultPreemptionArgs
    idle_at = ("preEnqueue",)
    wakes_on = Event.NODE_PUT | Event.POD_LEFT | Event.POD_UPDATED | Event.OTHER_OBJECT
    awaits = "the pods that it could preempt change, or what protects them"

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        return not (is_node_report(change) or only_status_changed(change))

    def post_filter(self, cycle: Cycle, verdicts: Verdicts) -> Nomination | Declined:
        if obstacle := _ineligibility(cycle, verdicts):
            return Declined(f"preemption: not eligible due to {obstacle}.", blocked_by=frozenset())
        try:
            trials = run_trials(cycle, verdicts)
            for plugin in cycle.profile.evicted_with:
                if plugin.limits_preemption(cycle.state, cycle.pod):
                    trials = _with_whole_gangs(cycle, plugin, trials)
            for plugin in cycle.profile.protects:
                if plugin.limits_preemption(cycle.state, cycle.pod):
                    trials = _without_protected_victims(cycle, plugin, trials)
            if not trials.candidates().size:
                return _no_candidate(cycle, trials)
            if vets_preemption(cycle):
                trials = _checked_by_extenders(cycle, trials)
                if not trials.candidates().size:
                    return Declined("preemption: no candidate node for preemption")
        except PluginError as error:
            raise PluginError(f"preemption: {error}") from error
        if self.args.preserve_topology_spread:
            trials = _without_broken_spreads(cycle, trials)
            if not trials.candidates().size:
                return _no_candidate(cycle, trials)
        row = break_tie(cycle, trials.finalists[0])
        victims = [info.pod for info in trials.victims(row)]
        return Nomination(cycle.table.names[row], victims, partial(diagnose, cycle, verdicts, trials, row))


def _ineligibility(cycle: Cycle, verdicts: Verdicts) -> str | None:
    if cycle.pod.spec.preemption_policy == "Never":
        return "preemptionPolicy=Never"
    node = cycle.pod.status.nominated_node_name
    row = cycle.table.row_of.get(node)
    if row is None or not verdicts.resolvable()[row]:
        return None
    waiting = any(
        each.priority < cycle.info.priority and each.pod.terminating and is_preempted(each.pod)
        for each in cycle.state.node_pods(node).pods
    )
    return "a terminating pod on the nominated node" if waiting else None


def _no_candidate(cycle: Cycle, trials: PreemptionTrials) -> Declined:
    table = cycle.table
    # Nodes that only an extender objects to: upstream's filters pass without any eviction, and it gives up.
    if faults := [
        f'expected at least one victim pod on node "{table.names[row]}"'
        for row in trials.rows(TrialResult.FITS)
    ]:
        raise PluginError(faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]")
    reasons = [(reason, len(trials.rows(result))) for result, reason in _REASONS.items()]
    spared = trials.results_present() & {
        TrialResult.SPLITS_GANG,
        TrialResult.SHIELDED,
        TrialResult.BREAKS_SPREAD,
    }
    blocked_by = {DefaultPreemption.name} if spared else set()
    for verdict, rows in trials.still_unfit():
        reasons += [(reason, len(rows)) for reason in verdict.rejection.reasons]
        blocked_by.add(verdict.plugin)
    return Declined(f"preemption: {failure_message(table.size, reasons)}", True, frozenset(blocked_by))


def _with_whole_gangs(cycle: Cycle, plugin: Plugin, trials: PreemptionTrials) -> PreemptionTrials:
    """Adds the rest of each gang that would fall below its minimum to the node's victims."""
    state, whole = cycle.state, PreemptionTrials(trials.records.copy())
    for row in trials.candidates().tolist():
        victims = trials.victims(row)
        others = plugin.evicted_with(state, [info.pod for info in victims])
        if any(pod.priority >= cycle.info.priority for pod in others):
            whole.records["result"][row] = TrialResult.SPLITS_GANG
        elif others:
            victims = [*victims, *map(PodInfo, others)]
            whole.set_victims(row, victims, sum(BudgetLookup(state.catalog).violating(victims)))
    return whole


def _without_protected_victims(cycle: Cycle, plugin: Plugin, trials: PreemptionTrials) -> PreemptionTrials:
    """Drops the nodes with a victim that the plugin protects."""
    shielded = [
        row
        for row in trials.candidates().tolist()
        if any(plugin.protects(cycle.state, cycle.pod, info.pod) for info in trials.victims(row))
    ]
    return trials.with_result(np.array(shielded, np.int64), TrialResult.SHIELDED)


def _checked_by_extenders(cycle: Cycle, trials: PreemptionTrials) -> PreemptionTrials:
    table, rows = cycle.table, trials.candidates()
    proposed = {
        table.names[row]: ([info.pod for info in trials.victims(row)], trials.records["violations"].item(row))
        for row in rows.tolist()
    }
    checked = trials.with_result(rows, TrialResult.VETOED)
    for node, (pods, violations) in extender_preemptions(cycle, proposed).items():
        checked.set_victims(
            table.row_of[node], [PodInfo(pod, cycle.profile.release) for pod in pods], violations
        )
    return checked


def _without_broken_spreads(cycle: Cycle, trials: PreemptionTrials) -> PreemptionTrials:
    """Passes over the best candidates until one breaks no hard constraint."""
    passed_over = []
    for row in ranked(cycle, trials):
        if not any(broken_spreads(cycle, row, trials.victims(row), hard_only=True)):
            break
        passed_over.append(row)
    return trials.with_result(np.array(passed_over, np.int64), TrialResult.BREAKS_SPREAD)
