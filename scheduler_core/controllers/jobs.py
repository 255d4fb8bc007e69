"""The Job and CronJob controllers. A CronJob runs once."""

from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from scheduler_core.controllers import naming, ownership, pods, queued
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.meta import Condition
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.selectors import as_int64
from scheduler_core.objects.workloads import TEMPLATE_HASH, CronJob, Job

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


def _wanted(job: Job, succeeded: int, active: int) -> int:
    spec = job.spec
    if queued.is_suspended(job) or job.ended:
        return 0
    if spec.completions is None:
        # A work queue: the first success says that no work is left to start.
        return min(active, spec.parallelism) if succeeded else spec.parallelism
    return max(min(spec.parallelism, spec.completions - succeeded), 0)


def run(txn: CatalogTransaction, job: Job, existing: list[Pod], at_most: int | None = None) -> None:
    active = [pod for pod in existing if is_active(pod)]
    succeeded = max(job.status.succeeded, sum(pod.status.phase == "Succeeded" for pod in existing))
    missing = _wanted(job, succeeded, len(active)) - len(active)
    if missing < 0:
        pods.discard_surplus(txn, active, -missing)
    elif missing > 0:
        _start(txn, job, existing, min(missing, at_most or missing), succeeded)


def _start(txn: CatalogTransaction, job: Job, existing: list[Pod], number: int, succeeded: int) -> None:
    identity = {"job-name": job.name, "controller-uid": job.metadata.uid}
    factory = pods.PodFactory(
        txn, job, identity | {f"batch.kubernetes.io/{key}": each for key, each in identity.items()}
    )
    if job.spec.completion_mode != "Indexed":
        factory.make(number, len(existing))
        return
    txn.allow_pods(number, job.template)
    holders = [pod for pod in existing if is_active(pod) or pod.status.phase == "Succeeded"]
    held = {as_int64(pod.metadata.annotations.get(COMPLETION_INDEX)) for pod in holders}
    # Indexes are handed out in order, so the lowest are those whose pods have succeeded and gone.
    gone = succeeded - sum(pod.finished for pod in holders)
    for index in map(str, islice(_free_indexes(held, gone), number)):
        indexed, metadata = {COMPLETION_INDEX: index}, factory.metadata
        prefix = f"{job.name[: 56 - len(index)]}-{index}-"
        metadata = replace(
            metadata,
            name=next(naming.free_names(prefix, factory.taken)),
            generate_name=prefix,
            labels=metadata.labels | indexed,
            annotations=metadata.annotations | indexed,
        )
        pods.add(txn, metadata, factory.spec(metadata.labels))


def _free_indexes(held: set[int | None], passed_over: int) -> Iterator[int]:
    first = passed_over
    for index in sorted(each for each in held if each is not None and each >= 0):
        first += index < first
    return (each for each in count(first) if each not in held)


def record(txn: CatalogTransaction, job: Job, succeeded: bool) -> Job:
    """Counts a pod that has just finished, and ends the Job if that was the last, or one failure too many."""
    status, spec = job.status, job.spec
    status = replace(status, succeeded=status.succeeded + succeeded, failed=status.failed + (not succeeded))
    active = [pod for pod in txn.controlled_by(Pod, job) if is_active(pod)]
    if status.failed > spec.backoff_limit:
        status = replace(status, conditions=(Condition("Failed", "True", "BackoffLimitExceeded"),))
        for pod in active:
            pods.discard(txn, pod)
    elif not active and status.succeeded >= (spec.completions or 1):
        status = replace(status, conditions=(Condition("Complete", "True", "CompletionsReached"),))
    return txn.put(replace(job, status=status))


def run_once(txn: CatalogTransaction, cron_job: CronJob, existing: list[Pod]) -> None:
    if cron_job.spec.suspend or existing or ownership.children_of(txn, cron_job):
        return
    names = naming.free_names(
        f"{cron_job.name[:52]}-", lambda name: txn.used(Job, f"{cron_job.namespace}/{name}")
    )
    template, annotations = cron_job.spec.job_template, {TEMPLATE_HASH: cron_job.template_hash}
    metadata = naming.dependant_metadata(
        cron_job, name=next(names), labels=template.metadata.labels, annotations=annotations
    )
    run(txn, txn.create(Job(metadata, template.spec)), [])
