"""Whether a pod without a node will in fact get one. A diagnosis only says whether it would fit."""

from typing import Literal, NamedTuple

from api import freshness, queries
from scheduler_core.framework import causes
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.descriptions import unknowns_of
from scheduler_core.planning.diagnosis import PodDiagnosis
from scheduler_core.store.models import Cluster, PodState
from tasks import health


class Outlook(NamedTuple):
    verdict: Literal["yes", "no", "unknown"]
    headline: str
    lacks_room: bool = False
    """Whether the nodes or a queue are in its way, so that a fix could help."""


def outlook(cluster: Cluster, context: QuestionContext, pod: Pod, diagnosis: PodDiagnosis) -> Outlook:
    """`diagnosis` is of the cluster as it is now."""
    found = _obstacle(cluster, context, pod, diagnosis) or _doubt(cluster, context, pod, diagnosis)
    if freshness.is_stale(cluster):
        past = (
            f"When the cluster was last read: {found.headline}"
            if found
            else f"It fitted on {diagnosis.node}."
        )
        headline = f"What has become of it is not known. {past}"
        return Outlook("unknown", headline, bool(found and found.lacks_room))
    return found or Outlook("yes", f"It fits on {diagnosis.node}.")


def _obstacle(
    cluster: Cluster, context: QuestionContext, pod: Pod, diagnosis: PodDiagnosis
) -> Outlook | None:
    name, profiles = pod.spec.scheduler_name, context.scheduler.profiles
    if not pod.pending:
        return Outlook(
            "no", f"It will not be scheduled: it {'has ended' if pod.finished else 'is being deleted'}."
        )
    # Stowage stands in for Kueue only in a sandbox.
    if cluster.live and (gates := ", ".join(each.name for each in pod.spec.scheduling_gates)):
        return Outlook("no", f"It waits for its scheduling gates: {gates}.")
    if diagnosis.outcome == "gated":
        return Outlook("no", diagnosis.cause)
    if cluster.schedules(name) and name not in profiles:
        known = ", ".join(profiles)
        return Outlook(
            "no", f'Nothing will schedule it: no scheduler is named "{name}". This cluster has {known}.'
        )
    if diagnosis.outcome == "scheduled":
        return None
    fails = diagnosis.outcome == "unschedulable" and not diagnosis.in_doubt
    return Outlook("no" if fails else "unknown", diagnosis.cause, True)


def _doubt(cluster: Cluster, context: QuestionContext, pod: Pod, diagnosis: PodDiagnosis) -> Outlook | None:
    """What may keep a pod pending although a node has room for it."""
    name, room = pod.spec.scheduler_name, f"Stowage finds room on {diagnosis.node}"
    row, entry = queries.pending(cluster).filter(key=pod.key).first(), queries.queue_entry(cluster, pod.key)
    is_ours = cluster.schedules(name)
    if not is_ours and row and row.state == PodState.UNSCHEDULABLE:
        return Outlook("no", f"Its scheduler, {name}, has not been able to place it, although {room}.")
    if not is_ours and name not in context.scheduler.profiles:
        return Outlook(
            "unknown", f'It waits for a scheduler named "{name}", which has not tried it and may not exist.'
        )
    if diagnosis.unknowns or unknowns_of(context, pod):
        why = "Something that bears on it is not modelled or was not read. The warnings say what."
        return Outlook("unknown", f"Whether it will be scheduled is unknown. {why}")
    if not is_ours:
        return Outlook("unknown", f"It waits for its scheduler, {name}. {room}.")
    if cluster.live and (cluster.connection.paused or cluster.connection.dry_run):
        mode = "paused" if cluster.connection.paused else "a dry run"
        return Outlook("no", f"It will not be bound while the connection is {mode}. {room}.")
    if row and row.cause != causes.NOT_TRIED:
        return Outlook("unknown", f"Its last attempt failed, and it waits for the next. {room}.")
    if entry and (ahead := getattr(entry, "place", 1) - 1):
        pods = "1 pod is" if ahead == 1 else f"{ahead:,} pods are"
        return Outlook("unknown", f"It waits for its turn. {room}, but {pods} ahead of it.")
    if idle := [role for role in health.missing_roles() if role in ("scheduling", "binding")]:
        return Outlook("no", f"It stays pending while no {idle[0]} worker is running. {room}.")
    return None
