"""A configured scheduler: it calls the right profile's plugins at each extension point."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from typing import Any, Self, TypeVar

from scheduler_core.framework.attempt import attempt
from scheduler_core.framework.causes import NO_SCHEDULER
from scheduler_core.framework.config import Configuration
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.events import Event, classify
from scheduler_core.framework.filtering import SamplingCursor
from scheduler_core.framework.plugin import SKIP, Cluster, Plugin, Refused, Reservation, Wait
from scheduler_core.framework.profile import Profile, fault, logger
from scheduler_core.framework.replicas import ReplicaRuns
from scheduler_core.framework.streak import Streak
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask

R = TypeVar("R")

_MAX_PERMIT_WAIT_SECONDS = 15 * 60
_DEFAULT_BIND_TIMEOUT_SECONDS = 600


class Scheduler:
    """A KubeSchedulerConfiguration's profiles, with their plugins made and ready.

    Use it in one thread at a time. Close it, or use it in a `with` block, so that plugins can clean up.
    """

    def __init__(
        self, config: Configuration, profiles: Sequence[Profile], notes: list[str], seed: int, managed: bool
    ) -> None:
        """For a `managed` cluster no gated pod is scheduled, not even where Stowage stands in for Kueue."""
        self._managed = managed
        self.config = config
        self.profiles = {profile.name: profile for profile in profiles}
        self.first_profile = profiles[0]
        self.release = profiles[0].release
        self._only_profile: Profile | None = None
        self.notes = notes
        """What the author of the configuration should know."""
        self.seed = seed
        self.initial_backoff_seconds = config.pod_initial_backoff_seconds
        self.max_backoff_seconds = config.pod_max_backoff_seconds
        binders = [each.plugins["VolumeBinding"] for each in profiles if "VolumeBinding" in each.plugins]
        self.bind_timeout_seconds: int = max(
            (each.args.bind_timeout_seconds for each in binders), default=_DEFAULT_BIND_TIMEOUT_SECONDS
        )
        self._cursor = SamplingCursor()
        self._replicas = ReplicaRuns()
        self._instances = grouped(item for each in profiles for item in each.plugins.items())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for profile in self.profiles.values():
            profile.close()

    def fresh(self) -> Self:
        """A copy that shares the plugins, and starts a sampled search where a new scheduler would."""
        other = copy(self)
        other._cursor, other._replicas = SamplingCursor(), ReplicaRuns()
        return other

    def with_one_profile(self, name: str) -> Self:
        """A copy with which questions use this profile for every pod."""
        other = self.fresh()
        other._only_profile = self.profiles[name]
        return other

    def profile_named(self, name: str) -> Profile:
        """The first profile stands in for one that does not exist, or no longer does."""
        return self._only_profile or self.profiles.get(name, self.first_profile)

    def gate(self, pod: Pod) -> str | None:
        """Why the pod may not enter the queue, if it may not."""
        for plugin in self.profile_named(pod.spec.scheduler_name).pre_enqueue:
            try:
                message = plugin.pre_enqueue(pod)
            except Exception as error:
                message = str(fault(f'running PreEnqueue plugin "{plugin.name}"', error))
            if message is not None:
                return message
        return "the pod has scheduling gates" if self._managed and pod.spec.scheduling_gates else None

    def group_of(self, pod: Pod) -> tuple[str, Hashable] | None:
        """The name of the plugin that schedules the pod together with others, and its key for them."""
        for plugin in self.profile_named(pod.spec.scheduler_name).group_key:
            try:
                key = plugin.group_key(pod)
            except Exception:
                # The pod must not be scheduled as if it had no group. Its turn will meet the fault again.
                return plugin.name, pod.key
            if key is not None:
                return plugin.name, key
        return None

    def sort_key(self, pod: Pod, position: int) -> tuple[Any, ...]:
        return self.first_profile.queue_sort.sort_key(pod, position)

    def rearrange(
        self, state: ClusterState, waiting: Callable[[], Iterable[tuple[Pod, int]]]
    ) -> dict[str, int]:
        """New positions, by key, for those of the waiting pods that plugins want to trade places."""
        moved: dict[str, int] = {}
        for profile in self.profiles.values():
            for plugin in profile.rearrange:
                own = (
                    (pod, moved.get(pod.key, position))
                    for pod, position in waiting()
                    if self.profile_named(pod.spec.scheduler_name) is profile
                )
                try:
                    moved |= plugin.rearrange(state, own)
                except Exception:
                    logger.exception('rearranging the queue with plugin "%s"', plugin.name)
        return moved

    def listens(self, plugins: Iterable[str], change: Change) -> bool:
        """False when this kind of change cannot help any pod that these plugins rejected."""
        event = classify(change)
        try:
            return any(
                event & Event.ANY
                if name not in self._instances
                else any(
                    each.wakes_on & event and each.could_help_any(change) for each in self._instances[name]
                )
                for name in plugins
            )
        except Exception:
            logger.exception("deciding whether to wake pods")
            return True

    def could_help(self, state: ClusterState, pod: Pod, plugins: Iterable[str], change: Change) -> bool:
        """Whether a change could let the pod past one of the plugins that rejected it."""
        known, event = self.profile_named(pod.spec.scheduler_name).plugins, classify(change)
        try:
            return any(
                event & Event.ANY
                if name not in known
                else known[name].wakes_on & event and known[name].could_help(state, pod, change)
                for name in plugins
            )
        except Exception:
            logger.exception("deciding whether to wake %s", pod.key)
            return True

    def awaited(self, pod: Pod, plugins: Iterable[str]) -> list[str]:
        known = self.profile_named(pod.spec.scheduler_name).plugins
        return list(dict.fromkeys(known.get(name, Plugin).awaits for name in sorted(plugins)))

    def decide(
        self,
        state: ClusterState,
        pod: Pod,
        profile: Profile | None = None,
        *,
        within: Mask | None = None,
        preempt: bool = True,
    ) -> Decision:
        """Where the pod would go, by the profile that it names unless another is given.

        `within` confines it to some nodes. Without `preempt`, PostFilter does not run.
        """
        profile = profile or self.profiles.get(pod.spec.scheduler_name)
        if profile is None:
            message = f'no profile is named "{pod.spec.scheduler_name}"; there is {", ".join(self.profiles)}'
            return Decision(
                pod, pod.spec.scheduler_name, "unschedulable", message=message, obstacle=NO_SCHEDULER
            )
        cycle = Cycle(state, pod, profile, self.seed)
        if self._replicas.shorten(cycle):
            decision = attempt(cycle, self._cursor, within, preempt=False)
            if decision.outcome != "unschedulable":
                return decision
            # Preemption and diagnosis need every plugin.
            cycle = Cycle(state, pod, profile, self.seed)
        decision = attempt(cycle, self._cursor, within, preempt)
        self._replicas.learn(cycle, decision)
        return decision

    def streak(self, state: ClusterState, pod: Pod, profile: Profile) -> Streak | None:
        """A quick way to choose nodes for the replicas of a pod that was decided lately, if there is one."""
        return self._replicas.streak(Cycle(state, pod, profile, self.seed))

    def reserve(self, cluster: Cluster, decision: Decision) -> Reservation:
        """Put the pod on its node, so that it takes room at once, and run Reserve."""
        pod, cycle = decision.pod, decision.cycle
        if cycle is None or not decision.node:
            raise ValueError(f"no node was found for {pod.key}")
        reservation = Reservation(cycle.info.key, pod.metadata.uid, decision.node, decision.profile)
        cluster.put(pod.on_node(decision.node))
        try:
            for plugin in cycle.profile.reserve:
                _call("Reserve", plugin, plugin.reserve, cycle, reservation, cluster)
        except Refused:
            self.unreserve(cluster, reservation)
            raise
        return reservation

    def permit(self, cluster: Cluster, reservation: Reservation) -> Wait | None:
        """The wait that runs out first, or None when every plugin allows the pod."""
        waits = []
        for plugin in self.profile_named(reservation.profile).permit:
            if wait := _call("Permit", plugin, plugin.permit, reservation, cluster):
                waits.append(Wait(min(wait.seconds, _MAX_PERMIT_WAIT_SECONDS), plugin.name))
        return min(waits) if waits else None

    def pre_bind(self, cluster: Cluster, reservation: Reservation) -> Wait | None:
        for plugin in self.profile_named(reservation.profile).pre_bind:
            if wait := _call("PreBind", plugin, plugin.pre_bind, reservation, cluster):
                return Wait(wait.seconds, plugin.name)
        return None

    def bind(self, cluster: Cluster, reservation: Reservation) -> None:
        profile = self.profile_named(reservation.profile)
        if any(extender.bind(reservation, cluster) for extender in profile.extenders):
            return
        for plugin in profile.bind:
            if _call("Bind", plugin, plugin.bind, reservation, cluster) is not SKIP:
                return
        raise Refused("every bind plugin skipped the pod")

    def post_bind(self, cluster: Cluster, reservation: Reservation) -> None:
        for plugin in self.profile_named(reservation.profile).post_bind:
            _tell("PostBind", plugin, plugin.post_bind, reservation, cluster)

    def unreserve(self, cluster: Cluster, reservation: Reservation) -> None:
        """Run Unreserve in reverse order, and take the pod off its node. Safe to repeat."""
        for plugin in reversed(self.profile_named(reservation.profile).reserve):
            _tell("Unreserve", plugin, plugin.unreserve, reservation, cluster)
        pod = cluster.get(Pod, reservation.pod)
        if pod and (pod.metadata.uid, pod.spec.node_name) == (reservation.uid, reservation.node):
            cluster.put(pod.on_node(""))


def _call(point: str, plugin: Plugin, method: Callable[..., R], *arguments: object) -> R:
    try:
        return method(*arguments)
    except Refused as refusal:
        rejected = point in ("Reserve", "Permit") and not refusal.retriable
        context = f'running {point} plugin "{plugin.name}"'
        message = (
            f"0/1 nodes are available: 1 {refusal.message}." if rejected else f"{context}: {refusal.message}"
        )
        raise Refused(message, plugin.name, refusal.retriable) from refusal
    except Exception as error:
        message = str(fault(f'running {point} plugin "{plugin.name}"', error))
        raise Refused(message, plugin.name, retriable=True) from error


def _tell(point: str, plugin: Plugin, method: Callable[..., None], *arguments: object) -> None:
    try:
        method(*arguments)
    except Exception:
        logger.exception('running %s plugin "%s"', point, plugin.name)
