"""Whether the workloads of a change would still fit at their autoscalers' maximum."""

from scheduler_core.controllers import autoscaling, custom_resources, ownership
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.autoscalers import Autoscaler
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.owners import stood_in_for
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.workloads import Replicated
from scheduler_core.planning.answer import AutoscalingReport
from scheduler_core.planning.capacity.counting import count_sets
from scheduler_core.planning.capacity.question import DEFAULT_LIMIT
from scheduler_core.planning.capacity.replicas import ReplicaSource
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import unwatched
from scheduler_core.planning.simulation import Simulation


def autoscaling_reports(
    context: QuestionContext, before: Catalog, objects: list[KubeObject]
) -> list[AutoscalingReport]:
    """One for each workload that has an autoscaler, if the manifests' `objects` have changed either."""
    txn, reports = CatalogTransaction(context.state.catalog, context.now), {}
    stand_ins = (each for obj in objects for each in custom_resources.workloads_of(txn, obj))
    for given in (each for each in (*objects, *stand_ins) if not isinstance(each, Pod)):
        now, was = txn.base.find(given.ref), before.find(given.ref)
        if (
            now is None
            or now is was
            or (isinstance(now, Autoscaler) and isinstance(was, Autoscaler) and now.bounds == was.bounds)
        ):
            continue
        workload = autoscaling.target_of(txn, now) if isinstance(now, Autoscaler) else now
        if (
            not isinstance(workload, Replicated)
            or workload.ref in reports
            or workload.template.spec.node_name
        ):
            continue
        if autoscaler := autoscaling.autoscaler_of(txn, workload):
            context.progress(0, 0)
            reports[workload.ref] = _report(context, txn, workload, autoscaler)
    return list(reports.values())


def _report(
    context: QuestionContext, txn: CatalogTransaction, workload: Replicated, autoscaler: Autoscaler
) -> AutoscalingReport:
    least, most = autoscaler.bounds
    active = [pod for pod in ownership.pods_of(txn, workload) if is_active(pod)]
    fitting, limit = sum(not pod.pending for pod in active), "some of its pods have no node now"
    if fitting == len(active) and fitting < most:
        simulation = Simulation(context.fork(progress=unwatched), diagnose=False, preempt=False, groups=False)
        source = ReplicaSource(simulation.state, workload, context.now, 1)
        more = count_sets(simulation, [source], min(most - fitting, DEFAULT_LIMIT), unwatched)
        fitting += more.sets
        limit = more.bottleneck.summary if more.bottleneck else "no more were tried"
    fits = f"its maximum of {most:,} replicas fits"
    message = (
        fits if fitting >= most else f"only {fitting:,} of its maximum of {most:,} replicas fit: {limit}"
    )
    return AutoscalingReport(
        str(stood_in_for(workload)), str(autoscaler.ref), least, most, min(fitting, most), message
    )
