"""A policy's caps on the number of evictions."""

from collections import Counter

from scheduler_core.objects.pod import Pod
from scheduler_core.planning.rebalance.policy import DeschedulerPolicy


class EvictionLimits:
    """Counts evictions against a policy's limits."""

    def __init__(self, policy: DeschedulerPolicy) -> None:
        self._policy = policy
        self._spent: Counter[tuple[str, str]] = Counter()

    def objection(self, *pods: Pod) -> str | None:
        """The cap that evicting these pods too would pass."""
        more: Counter[tuple[str, str]] = Counter()
        for pod in pods:
            for scope, cap in self._caps(pod).items():
                more[scope] += 1
                if cap is not None and self._spent[scope] + more[scope] > cap:
                    return f"{scope[0]} allows only {cap}"
        return None

    def spend(self, *pods: Pod) -> None:
        self._spent.update(scope for pod in pods for scope in self._caps(pod))

    def _caps(self, pod: Pod) -> dict[tuple[str, str], int | None]:
        policy = self._policy
        return {
            ("maxNoOfPodsToEvictTotal", ""): policy.max_no_of_pods_to_evict_total,
            ("maxNoOfPodsToEvictPerNode", pod.spec.node_name): policy.max_no_of_pods_to_evict_per_node,
            ("maxNoOfPodsToEvictPerNamespace", pod.namespace): policy.max_no_of_pods_to_evict_per_namespace,
        }
