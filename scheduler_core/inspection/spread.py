"""How pods are spread over the domains of a label.

There are two skews, as upstream. kube-scheduler takes the emptiest domain for 0 while there are fewer
domains than minDomains. The descheduler leaves minDomains aside, because no move can add a domain.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from scheduler_core.objects.interrupts import check_interrupt, interruptible
from scheduler_core.objects.pod import Pod, SpreadConstraint
from scheduler_core.plugins.spread_rules import HARD, SOFT, ResolvedConstraint, Spread, own_rules
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints
from scheduler_core.state.nodes import LabelDomains
from scheduler_core.state.pod_info import PodInfo

_WITHOUT_LABEL = {
    HARD: f"With {HARD}, new pods stay pending. Pods that have a node keep it.",
    SOFT: f"With {SOFT}, pods are still scheduled, but none of their {SOFT} constraints spreads them.",
}


def plain_skew(counts: Collection[int]) -> int:
    """The fullest domain less the emptiest. This is the descheduler's skew."""
    return max(counts, default=0) - min(counts, default=0)


class Distribution(NamedTuple):
    """The number of pods in each domain that counts."""

    label: str
    domains: LabelDomains
    eligible: Ints
    per_domain: Ints
    skew: int
    """Under a constraint, it is kube-scheduler's."""
    constraint: SpreadConstraint | None = None
    problem: str = ""
    """Why the constraint cannot spread the pods at all, and what that means for them."""

    def counts(self) -> dict[str, int]:
        names = (str(self.domains.values[each]) for each in self.eligible.tolist())
        return dict(zip(names, self.per_domain[self.eligible].tolist(), strict=True))

    @property
    def exceeded(self) -> bool:
        return self.constraint is not None and self.skew > self.constraint.max_skew


class StatedConstraint(NamedTuple):
    """A spread constraint, with one of the pods that state it."""

    holder: PodInfo
    rule: ResolvedConstraint
    keys: tuple[str, ...]

    def on(self, state: ClusterState) -> Spread:
        return Spread(state, self.holder, self.rule, self.keys)

    def distribution(self, state: ClusterState) -> Distribution:
        check_interrupt()
        spread, constraint = self.on(state), self.rule.constraint
        counts, eligible = spread.per_domain, spread.reach.domains
        skew, problem = spread.skew(counts), self._problem(state)
        return Distribution(
            constraint.topology_key, spread.domains, eligible, counts, skew, constraint, problem
        )

    def _problem(self, state: ClusterState) -> str:
        """kube-scheduler needs a node to have the keys of all constraints with one `whenUnsatisfiable`."""
        table, action = state.nodes, self.rule.constraint.when_unsatisfiable
        allowed = table.allowed_for(self.holder.shape)
        labelled = {key: table.domains(key).present for key in self.keys}
        everywhere = np.logical_and.reduce(list(labelled.values()))
        if (allowed & everywhere).any():
            return ""
        if missing := [key for key, nodes in labelled.items() if not nodes.any()]:
            cause = f"No node has the label {' or '.join(missing)}."
        elif allowed.any():
            labels = f"label{'s' * (len(labelled) > 1)} {' and '.join(labelled)}"
            cause = f"No node that the pods may use has the {labels}."
        else:
            return "No node matches the pods' node selector and affinity, so new pods stay pending."
        return f"{cause} {_WITHOUT_LABEL[action]}"

    @property
    def counted(self) -> tuple[str, str, str]:
        """The namespace and selector of the pods that it counts, and its topology key."""
        return self.holder.identity.namespace, str(self.rule.selector), self.rule.constraint.topology_key

    @property
    def reach(self) -> Hashable:
        """Equal for constraints that count over the same nodes."""
        constraint, shape = self.rule.constraint, self.holder.shape
        return (
            self.keys,
            constraint.node_affinity_policy == "Honor" and shape.node_rules,
            constraint.node_taints_policy == "Honor" and shape.spec.tolerations,
        )

    @property
    def sort_key(self) -> tuple[str, ...]:
        """Equal for constraints that count the same pods over the same nodes, within the same bounds."""
        constraint = self.rule.constraint
        rest = repr((constraint.max_skew, constraint.min_domains, self.reach)).encode()
        return *self.counted, constraint.when_unsatisfiable, blake2b(rest, digest_size=8).hexdigest()


def stated_by(pods: Iterable[PodInfo], actions: Sequence[str] = (HARD, SOFT)) -> Iterator[StatedConstraint]:
    """Replicas give each of their constraints once. Terminating pods give none."""
    holders = {
        (info.shape, info.identity): info
        for info in pods
        if info.shape.spec.topology_spread_constraints and not info.identity.terminating
    }
    for info in interruptible(holders.values()):
        for action in actions:
            rules = own_rules(info.pod, action)
            keys = tuple(each.constraint.topology_key for each in rules)
            yield from (StatedConstraint(info, rule, keys) for rule in rules)


def distinct_constraints(pods: Iterable[PodInfo]) -> list[StatedConstraint]:
    """In the order of their `sort_key`."""
    found = {each.sort_key: each for each in stated_by(pods)}
    return [found[key] for key in sorted(found)]


def pods_per_node(state: ClusterState, pods: Iterable[Pod]) -> Ints:
    """Like kube-scheduler's spreading, it leaves out pods that are finished or terminating."""
    row_of = state.nodes.row_of
    nodes = (pod.spec.node_name for pod in pods if not (pod.finished or pod.terminating))
    rows = np.array([row_of[name] for name in nodes if name in row_of], np.int64)
    return np.bincount(rows, minlength=state.nodes.size)


def distribution(state: ClusterState, sample: PodInfo, per_node: Ints, label: str) -> Distribution:
    """Without a constraint: over the domains that have some of the pods, or that the sample may use."""
    domains = state.nodes.domains(label)
    nodes = (state.nodes.allowed_for(sample.shape) | (per_node > 0)) & domains.present
    eligible, counts = np.flatnonzero(domains.totals(nodes)), domains.totals(per_node)
    return Distribution(label, domains, eligible, counts, plain_skew(counts[eligible].tolist()))


def distributions(
    state: ClusterState, sample: Pod, pods: Sequence[Pod], labels: Sequence[str] = ()
) -> list[Distribution]:
    """Under each of the sample's constraints, and then over those other labels that its nodes have."""
    info, per_node = PodInfo(sample), pods_per_node(state, pods)
    found = [each.distribution(state) for each in stated_by([info])]
    constrained = {each.label for each in found}
    found += [distribution(state, info, per_node, each) for each in labels if each not in constrained]
    return [each for each in found if each.constraint or len(each.eligible)]
