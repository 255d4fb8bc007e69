"""The scheduling cycle, from PreFilter to the choice of a node. It changes nothing."""

import logging

import numpy as np

from scheduler_core.framework.causes import NO_NODES
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision, Declined, Nomination
from scheduler_core.framework.extender import extender_filters, extender_scores
from scheduler_core.framework.filtering import (
    SamplingCursor,
    nodes_to_find,
    nominated_overlay,
    run_filters,
    run_pre_filters,
    with_unexamined,
)
from scheduler_core.framework.plugin import PluginError, Rejection
from scheduler_core.framework.profile import fault
from scheduler_core.framework.scoring import best_of, break_tie, run_scores, total
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.state.arrays import Mask
from scheduler_core.state.view import NodeView

logger = logging.getLogger("stowage.decisions")

_OUTSIDE_DOMAIN = Rejection.of("OutsideDomain", "node(s) were outside the gang's domain", unresolvable=True)


def attempt(cycle: Cycle, cursor: SamplingCursor, within: Mask | None, preempt: bool) -> Decision:
    try:
        decision = _decide(cycle, cursor, within, preempt)
    except PluginError as error:
        decision = Decision(cycle.pod, cycle.profile.name, "error", message=str(error), nomination="")
    if logger.isEnabledFor(logging.DEBUG):
        _log_stages(cycle, decision)
    return decision


def _decide(cycle: Cycle, cursor: SamplingCursor, within: Mask | None, preempt: bool) -> Decision:
    state, profile = cycle.state, cycle.profile
    if not cycle.table.size:
        message = "no nodes available to schedule pods"
        return Decision(
            cycle.pod, profile.name, "unschedulable", message=message, nomination="", obstacle=NO_NODES
        )
    verdicts = _find_feasible(cycle, cursor, within)
    feasible = (
        NodeView(state) if verdicts.rejected is None else NodeView(state, (~verdicts.rejected).nonzero()[0])
    )
    rows = feasible.row_numbers
    if not len(rows):
        return _fail(cycle, verdicts, preempt)
    scores = []
    if len(rows) > 1:
        scores = run_scores(cycle, feasible)
        if profile.extenders:
            scores += extender_scores(cycle, rows)
        best = best_of(total(scores, len(rows)))
        rows = best if verdicts.rejected is None else rows[best]
    node = cycle.table.names[break_tie(cycle, rows)]
    return Decision(cycle.pod, profile.name, "scheduled", node, cycle=cycle, verdicts=verdicts, scores=scores)


def _find_feasible(cycle: Cycle, cursor: SamplingCursor, within: Mask | None) -> Verdicts:
    table, profile = cycle.table, cycle.profile
    verdicts = run_pre_filters(cycle)
    if verdicts.blanket:
        return verdicts
    if within is not None:
        cycle.narrowed = True
        verdicts.reject("Coscheduling", ~within, _OUTSIDE_DOMAIN)
    samples = profile.takes_first_fit or profile.percentage is not None
    eligible = verdicts.passed() if samples else None
    run_filters(cycle, NodeView(cycle.state), nominated_overlay(cycle), verdicts)
    nominated = table.row_of.get(cycle.pod.status.nominated_node_name)
    if nominated is not None and verdicts.passed()[nominated]:
        alone = extender_filters(cycle, with_unexamined(verdicts, table.all_rows != nominated))
        if alone.passed()[nominated]:
            return alone
    if eligible is not None:
        wanted = 1 if profile.takes_first_fit else nodes_to_find(int(eligible.sum()), profile.percentage or 0)
        verdicts = cursor.sample(table, eligible, verdicts, wanted)
    return extender_filters(cycle, verdicts)


def _fail(cycle: Cycle, verdicts: Verdicts, preempt: bool) -> Decision:
    message = verdicts.message()
    decision = Decision(
        cycle.pod, cycle.profile.name, "unschedulable", "", message, cycle=cycle, verdicts=verdicts
    )
    result = _run_post_filters(cycle, verdicts, preempt)
    if not preempt:
        decision.changes = result.changes if isinstance(result, Declined) else ()
        return decision
    if isinstance(result, Declined):
        decision.message = f"{message} {result.message}".rstrip()
        decision.nomination = "" if result.clears_nomination else None
        decision.blocked_by = result.blocked_by or frozenset()
        decision.changes = result.changes
        return decision
    decision.outcome = "preempts"
    decision.node = decision.nomination = result.node
    decision.victims = list(result.victims)
    decision.report = result.report
    decision.displaced = [
        info.pod
        for _, info in sorted(cycle.state.nominees.items())
        if info.pod.status.nominated_node_name == result.node and info.priority < cycle.info.priority
    ]
    return decision


def _run_post_filters(cycle: Cycle, verdicts: Verdicts, preempt: bool) -> Nomination | Declined:
    declined: list[Declined] = []
    blocked_by = frozenset[str]()
    for plugin in (each for each in cycle.profile.post_filter if preempt or not each.may_evict):
        try:
            result = plugin.post_filter(cycle, verdicts)
        except PluginError as error:
            return Declined(str(error))
        except Exception as error:
            return Declined(str(fault(f'running PostFilter plugin "{plugin.name}"', error)))
        if isinstance(result, Nomination):
            return result
        declined.append(result)
        blocked_by |= {plugin.name} if result.blocked_by is None else result.blocked_by
    message = ", ".join(each.message for each in declined if each.message)
    changes = [change for each in declined for change in each.changes]
    return Declined(message, any(each.clears_nomination for each in declined), blocked_by, changes)


def _log_stages(cycle: Cycle, decision: Decision) -> None:
    key, summary = cycle.info.key, decision.summary()
    skipped = [plugin.name for plugin in cycle.profile.filter if plugin not in cycle.filters]
    logger.debug(
        "%s PreFilter: profile %s; not filtering by %s", key, decision.profile, ", ".join(skipped) or "-"
    )
    for each in summary["reasons"]:
        logger.debug(
            "%s Filter: %s rejects %d: %s", key, each["plugin"] or "-", each["nodes"], each["message"]
        )
    logger.debug("%s Filter: %d of %d nodes are feasible", key, summary["feasible"], summary["evaluated"])
    for result in decision.scores:
        weighted = np.multiply(result.scores, result.weight, dtype=np.int64)
        logger.debug("%s Score: %s gives %d to %d", key, result.plugin, weighted.min(), weighted.max())
    if decision.victims:
        logger.debug("%s PostFilter: evicts %s", key, ", ".join(pod.key for pod in decision.victims))
    logger.debug("%s %s: %s", key, decision.outcome, decision.node or decision.message)
