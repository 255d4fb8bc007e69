"""Gangs and queued jobs, read from the cluster's state."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.membership import JobId, JobTerms, task_of
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.jobs import JobPods


@dataclass
class BatchJob:
    """A gang or a queued job as it stands: its terms, its pods, and how many more it needs."""

    members: JobPods
    terms: JobTerms
    pending: list[Pod]
    """Those that are not gated, in their order of arrival."""
    position: int

    @property
    def id(self) -> JobId:
        return self.members.job

    @property
    def seniority(self) -> tuple[float, int]:
        """Lower for the job that came first."""
        return self.terms.created.timestamp() if self.terms.created else 0.0, self.position

    @property
    def under_way(self) -> bool:
        """Kueue admits a job only once, so the replacement for one of its pods does not queue again."""
        return bool(self.members.placed)

    @cached_property
    def tasks_short(self) -> Counter[str]:
        if not self.terms.task_minimums:
            return Counter()
        return Counter(self.terms.task_minimums) - self.members.started

    @property
    def short(self) -> int:
        """How many pods must be placed at once for the gang to be whole."""
        return max(self.terms.minimum - self.members.done, self.tasks_short.total(), 0)

    def obstacle(self) -> str:
        """Why there is no use in looking for nodes yet."""
        if self.terms.missing:
            return self.terms.missing
        name, minimum = self.terms.name, self.terms.minimum
        if len(self.pending) < self.short:
            return f"{name} needs {minimum} pods at once and has only {self.members.done + len(self.pending)}"
        at_hand = Counter(map(task_of, self.pending) if self.tasks_short else ())
        for task, count in (self.tasks_short - at_hand).items():
            return f"{name} needs {count} more of its {task} pods"
        return ""


class JobReader:
    """Makes BatchJobs from a state. `pods` gives the order in which pending pods arrived."""

    def __init__(self, state: ClusterState, scheduler: Scheduler, pods: Sequence[Pod] = ()) -> None:
        self.state = state
        self.scheduler = scheduler
        self._positions = {pod.key: position for position, pod in enumerate(pods)}

    def job(self, members: JobPods) -> BatchJob:
        pending = [pod for pod in members.pending if self.scheduler.gate(pod) is None]
        pending.sort(key=lambda pod: self._positions.get(pod.key, -1))
        position = self._positions.get(pending[0].key, -1) if pending else -1
        return BatchJob(members, members.terms(self.state.catalog), pending, position)
