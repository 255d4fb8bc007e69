from scheduler_core.framework.config import seconds
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Declined
from scheduler_core.framework.plugin import SKIP, Args, Plugin, PluginError, Skip
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.state.view import NodeView


class DynamicResourcesArgs(Args):
    """DynamicResources' arguments, which are validated and not used."""

    filter_timeout: str = "10s"

    def __post_init__(self) -> None:
        seconds(self.filter_timeout)


class DynamicResources(Plugin):
    """Stands in for upstream's plugin. Resource claims are not modelled, so they make an answer unknown.

    It is here because upstream's takes part in every failure message, with or without claims.
    """

    name = "DynamicResources"
    args_type = DynamicResourcesArgs
    needs = {"preFilter": "not found"}
    idle_at = ("preEnqueue", "reserve", "preBind")

    def is_settled(self, cycle: Cycle) -> bool:
        return True

    def pre_filter(self, cycle: Cycle) -> Skip:
        cycle.notes[self.name] = True
        return SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> None:
        """Never run: PreFilter skips it, and without PreFilter it is an error."""

    def post_filter(self, cycle: Cycle, verdicts: Verdicts) -> Declined:
        if self.name not in cycle.notes:
            # Upstream fails like this after an earlier PreFilter's rejection, so preemption never runs.
            raise PluginError("not found")
        message = "still not schedulable" if cycle.pod.spec.resource_claims else "no new claims to deallocate"
        return Declined(message, blocked_by=frozenset())
