from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.membership import KUEUE_GATES, local_queue_of
from scheduler_core.objects.pod import Pod


class SchedulingGates(Plugin):
    """Holds a pod out of the queue while any gate remains."""

    name = "SchedulingGates"
    wakes_on = Event.NONE
    awaits = "its last scheduling gate is removed"

    def pre_enqueue(self, pod: Pod) -> str | None:
        gates = pod.spec.scheduling_gates
        if gates and local_queue_of(pod):
            # Stowage stands in for Kueue, whose admission would remove these.
            gates = tuple(gate for gate in gates if gate.name not in KUEUE_GATES)
        # The API server's sentence, since that is the one that appears on the pod.
        return "Scheduling is blocked due to non-empty scheduling gates" if gates else None
