"""A changed template, rolled out as its controller would: some pods at a time, for as long as they fit."""

from datetime import datetime

from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.rollouts.finding import split_rollouts, unchanged
from scheduler_core.planning.rollouts.strategies import Rollout
from scheduler_core.planning.simulation import Simulation
from scheduler_core.scheduling.controllers import Controller
from scheduler_core.state import ClusterState

__all__ = ["Rollout", "roll_out", "split_rollouts", "unchanged"]


class RolloutController(Controller):
    """Deletes old pods and creates new ones, as far as each rollout's strategy allows."""

    def __init__(self, rollouts: list[Rollout]) -> None:
        self._rollouts = rollouts
        self.created: set[str] = set()

    def create(self) -> list[Pod]:
        pods = [pod for rollout in self._rollouts for pod in rollout.create()]
        self.created.update(pod.key for pod in pods)
        return pods

    def reconcile(self, state: ClusterState, now: datetime) -> list[Change]:
        self._rollouts = [rollout for rollout in self._rollouts if not rollout.done]
        retired = [pod for rollout in self._rollouts for pod in rollout.retire(state)]
        if retired:  # Preemption may have deleted them already, and then no change would bring us back.
            self.observe((), now)
        return [*(Change(pod, None) for pod in retired), *(Change(None, pod) for pod in self.create())]


def roll_out(simulation: Simulation, rollouts: list[Rollout], others: list[Pod]) -> list[PlacementReport]:
    """Starts all rollouts at once, as a sync does. They compete for room with each other and other pods."""
    controller = RolloutController(rollouts)
    old_owners = {(pod.namespace, pod.metadata.controller) for each in rollouts for pod in each.old.values()}
    asked = {pod.key for pod in others}

    def serves(pod: Pod) -> bool:
        """An old pod that is preempted is not placed again, as its rollout was going to delete it."""
        is_old = (pod.namespace, pod.metadata.controller) in old_owners
        return not is_old or pod.key in controller.created or pod.key in asked

    reports = simulation.run([*others, *controller.create()], [controller], serves=serves)
    return [report for key, report in reports.items() if key in asked or key in controller.created]
