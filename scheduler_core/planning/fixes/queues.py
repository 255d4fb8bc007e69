"""Edits for pods whose queue is short of quota: less of just that resource, or more quota for it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from msgspec.structs import replace

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.kueue import ClusterQueue, FlavorQuotas
from scheduler_core.objects.membership import admission_of, job_of, local_queue_of, uses_volcano
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import Quantity, milli, scheduler_units
from scheduler_core.objects.volcano import VolcanoQueue
from scheduler_core.planning.fixes.edits import Edit, EditKind, Edits
from scheduler_core.planning.fixes.room import cut_to, quantity_of
from scheduler_core.planning.question import OneManifest
from scheduler_core.planning.scenarios.model import Step
from scheduler_core.plugins.batch.fair_share import FairShare, volcano_jobs
from scheduler_core.plugins.batch.job import BatchJob, JobReader
from scheduler_core.plugins.batch.ledger import FlavorResource
from scheduler_core.plugins.batch.quota import QuotaLines
from scheduler_core.plugins.batch.shares import QueueShares
from scheduler_core.state import ClusterState
from scheduler_core.state.jobs import Demand, demand_of
from scheduler_core.state.pod_info import PodInfo

_FLAVOR_CHOICES = 8
_Shortage = tuple[dict[str, int], Edit | None]
"""How much is lacking of each resource, and the edit that adds it."""


def within_quota(state: ClusterState, scheduler: Scheduler, pods: Sequence[Pod]) -> list[Edits]:
    """The ways to bring like pods within their queue's quota. It is empty if quota is not what they lack."""
    pod, job_id = pods[0], job_of(pods[0])
    members = state.jobs.get(job_id) if job_id else None
    if members is None or not members.active or not scheduler.group_of(pod) or admission_of(pod):
        return []
    reader = JobReader(state, scheduler)
    job = reader.job(members)
    waiting = list({each.key: each for each in (*job.pending, *pods)}.values())
    if local_queue_of(pod):
        lines = QuotaLines(reader)
        shortages = list(_kueue_shortages(lines, job, lines.devices.demand_of(waiting)))
    else:
        shortages = list(_volcano_shortages(reader, job, demand_of(waiting))) if uses_volcano(pod) else []
    shape, found = PodInfo(pod).shape, list[Edits]()
    for short, raised in shortages:
        # The replicas share the cut, rounded up.
        room = {name: max(shape.requests.get(name, 0) + -gap // len(pods), 0) for name, gap in short.items()}
        cut = cut_to(shape, room) if all(map(shape.requests.get, short)) else None
        found += [(each,) for each in (cut, raised) if each]
    return found


def _kueue_shortages(lines: QuotaLines, job: BatchJob, wanted: Demand) -> Iterator[_Shortage]:
    """One for each choice of flavors."""
    queue, ledger = lines.queue_of(job), lines.ledger()
    if not queue.name:
        return

    def gaps(flavor: FlavorQuotas) -> dict[FlavorResource, int]:
        asked = (FlavorResource(flavor.name, each.name) for each in flavor.resources if wanted[each.name])
        lack = {
            line: wanted[line.resource] - ledger.available(ledger.queues[queue.name], line) for line in asked
        }
        return {line: amount for line, amount in lack.items() if amount > 0}

    by_group = [sorted(map(gaps, group.flavors), key=len) for group in queue.spec.resource_groups]
    for choice in islice(product(*by_group), _FLAVOR_CHOICES):
        if lack := {line: amount for each in choice for line, amount in each.items()}:
            yield {line.resource: amount for line, amount in lack.items()}, _more_nominal_quota(queue, lack)


def _more_nominal_quota(queue: ClusterQueue, lack: Mapping[FlavorResource, int]) -> Edit:
    words = []

    def raised(flavor: FlavorQuotas) -> FlavorQuotas:
        resources = list(flavor.resources)
        for index, each in enumerate(resources):
            if gap := lack.get(FlavorResource(flavor.name, each.name)):
                resources[index] = replace(each, nominal_quota=_plus(each.name, each.nominal_quota, gap))
                amounts = f"from {each.nominal_quota} to {resources[index].nominal_quota}"
                words.append(f"{each.name} of flavor {flavor.name} {amounts}")
        return replace(flavor, resources=tuple(resources))

    groups = tuple(
        replace(each, flavors=tuple(map(raised, each.flavors))) for each in queue.spec.resource_groups
    )
    step = Step(apply=OneManifest.of(replace(queue, spec=replace(queue.spec, resource_groups=groups))))
    summary = f"raise ClusterQueue {queue.name}'s nominalQuota for {' and '.join(words)}"
    return Edit(EditKind.QUOTA, summary, steps=(step,))


def _volcano_shortages(reader: JobReader, job: BatchJob, wanted: Demand) -> Iterator[_Shortage]:
    name, profile = (
        job.terms.volcano_queue,
        reader.scheduler.profile_named(job.members.active[0].spec.scheduler_name),
    )
    if not isinstance(plugin := profile.plugins.get(FairShare.name), FairShare):
        return
    shares = QueueShares(reader.state, volcano_jobs(reader), plugin.args.mode)
    left = {} if shares.objection(name) else shares.allowance(name, Demand()).left
    if short := {each: wanted[each] - room for each, room in left.items() if wanted[each] > max(room, 0)}:
        yield short, _more_capability(shares.by_name[name].queue, short)


def _more_capability(queue: VolcanoQueue, short: Mapping[str, int]) -> Edit | None:
    """None if the limit is the queue's fair share, which is not one number to raise."""
    old = queue.spec.capability
    if not short.keys() <= old.keys():
        return None
    new = {name: _plus(name, old[name], gap) for name, gap in short.items()}
    words = " and ".join(f"{name} from {old[name]} to {new[name]}" for name in new)
    step = Step(apply=OneManifest.of(replace(queue, spec=replace(queue.spec, capability=old | new))))
    return Edit(EditKind.QUOTA, f"raise Queue {queue.name}'s capability for {words}", steps=(step,))


def _plus(resource: str, quantity: Quantity, more: int) -> Quantity:
    return Quantity(quantity_of(resource, scheduler_units(resource, milli(quantity)) + more))
