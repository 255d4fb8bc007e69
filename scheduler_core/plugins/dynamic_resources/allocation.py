"""Turning a search's choices into the claims' `status.allocation`."""

from collections.abc import Sequence
from uuid import NAMESPACE_OID, uuid5

from scheduler_core.objects.devices import AllocatedDevice, AllocationResults, DeviceAllocation, ResourceClaim
from scheduler_core.objects.quantity import exact_quantity
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorRequirement, NodeSelectorTerm
from scheduler_core.plugins.dynamic_resources.search import Choice
from scheduler_core.state.devices import NodeDevices, OfferedDevice


def allocation_of(
    claim: ResourceClaim, choices: Sequence[Choice], node: NodeDevices, node_name: str
) -> DeviceAllocation:
    """`choices` are this claim's."""
    results = tuple(_result(claim, index, each, node) for index, each in enumerate(choices))
    devices = [node.devices[each.position] for each in choices]
    return DeviceAllocation(AllocationResults(results), _nodes_reaching(devices, node_name))


def _result(claim: ResourceClaim, index: int, choice: Choice, node: NodeDevices) -> AllocatedDevice:
    (name, device, _), spec, share = node.devices[choice.position], choice.alternative.spec, choice.share
    carries_tolerations = node.release.has("DRAResultsCarryTolerations")
    return AllocatedDevice(
        choice.alternative.name,
        *name,
        admin_access=spec.admin_access,
        tolerations=spec.tolerations if carries_tolerations else (),
        binding_conditions=device.binding_conditions,
        binding_failure_conditions=device.binding_failure_conditions,
        share_id=""
        if share is None
        else str(uuid5(NAMESPACE_OID, f"{claim.key}/{claim.metadata.uid}/{index}")),
        consumed_capacity={key: exact_quantity(amount) for key, amount in (share or {}).items()},
    )


def _nodes_reaching(devices: list[OfferedDevice], node_name: str) -> NodeSelector | None:
    if any(each.reach.node_name or each.device.binds_to_node for each in devices):
        named = NodeSelectorRequirement("metadata.name", "In", (node_name,))
        return NodeSelector((NodeSelectorTerm(match_fields=(named,)),))
    # The API allows a slice's selector only one term.
    terms = [
        term
        for each in devices
        if (selector := each.reach.node_selector)
        for term in selector.node_selector_terms
    ]
    labels = tuple(dict.fromkeys(each for term in terms for each in term.match_expressions))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.match_fields))
    return NodeSelector((NodeSelectorTerm(labels, fields),)) if labels or fields else None
