"""A changed template, rolled out as its controller would: some pods at a time, for as long as they fit."""

from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.rollouts.finding import split_rollouts, unchanged
from scheduler_core.planning.rollouts.strategies import Rollout
from scheduler_core.planning.simulation import Simulation

__all__ = ["Rollout", "roll_out", "split_rollouts", "unchanged"]


def roll_out(simulation: Simulation, rollouts: list[Rollout], others: list[Pod]) -> list[PlacementReport]:
    """All at once, as a sync starts them: they compete for room with each other and with the other pods."""
    latest: dict[str, PlacementReport] = {}
    waiting = {pod.key: pod for pod in others}
    queue, last_try = list(others), False
    while True:
        rollouts = [rollout for rollout in rollouts if not rollout.done]
        made = {pod.key: pod for rollout in rollouts for pod in rollout.create()}
        waiting |= made
        placements = simulation.place_all([*queue, *made.values()])
        latest |= {placement.pod: placement for placement in placements}
        placed = [waiting.pop(each.pod).key for each in placements if each.node]
        simulation.start(placed)
        retired = [pod for rollout in rollouts for pod in rollout.retire(waiting)]
        for pod in retired:
            simulation.state.delete(pod.ref)
        if last_try and not (placed or retired):
            return list(latest.values())
        if last_try := not (placed or retired):
            simulation.forget_diagnoses()
        queue = list(waiting.values()) if retired or last_try else []
