"""Makes a stored decision again on the state that it saw, to get its per-node table, which is not stored."""

from typing import Any

import msgspec

from scheduler_core.engine import Scheduler, engine_version
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.filtering import nodes_to_find
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.causes import main_cause
from scheduler_core.planning.question import to_json
from scheduler_core.state import ClusterState
from scheduler_core.store import log, past
from scheduler_core.store.models import Attempt, LogEntry
from tasks import schedulers

_COMPARED = ("outcome", "node", "message", "summary")


def replay(attempt: Attempt) -> dict[str, Any]:
    """`exact` is true only if nothing is known to differ, and the result is the stored one."""
    state, _, config, _ = past.snapshot_at(attempt.cluster, attempt.revision)
    _advance(state, attempt)
    pod = state.get(Pod, attempt.pod)
    if pod is None or not pod.pending:
        raise InputError(Problem(f"cannot be replayed: the log does not show {attempt.pod} pending then"))
    with schedulers.build(config, attempt.seed, release=release_of(state.catalog)) as scheduler:
        # A job's pods may name a scheduler, such as volcano, that has no profile of its own.
        profile = scheduler.profile_named(pod.spec.scheduler_name) if scheduler.group_of(pod) else None
        decision = scheduler.decide(state, pod, profile)
        result = _described(decision)
        caveats = _caveats(attempt, state, scheduler, pod)
    if differing := [field for field in _COMPARED if result[field] != getattr(attempt, field)]:
        caveats.append(f"The replay differs from what was stored, in: {', '.join(differing)}.")
    return {"exact": not caveats, "caveats": caveats, **result}


def _advance(state: ClusterState, attempt: Attempt) -> None:
    """Applies the changes that the attempt's cycle had made before this pod was tried."""
    if not attempt.position:
        return
    later = attempt.cluster.log.filter(revision__gt=attempt.revision).order_by("revision")
    batch = later.filter(author=LogEntry.Author.SCHEDULER, base_revision=attempt.revision).first()
    if batch is None:
        raise past.CompactedError(Problem("cannot be replayed: its batch is no longer in the log"))
    earlier = log.Payload(log.Payload.unpack(batch.payload).objects[: attempt.position])
    log.DecodedLogEntry(batch.revision, batch.author, earlier).apply_to(state)


def _described(decision: Decision) -> dict[str, Any]:
    explanation = decision.explanation()
    return {
        "outcome": decision.outcome,
        "node": decision.node,
        "message": decision.message,
        "victims": [each.key for each in decision.victims],
        "summary": decision.summary(),
        "preemption": msgspec.to_builtins(decision.preemption),
        "nodes": explanation.nodes() if explanation else {},
        **to_json(main_cause(decision)),
    }


def _caveats(attempt: Attempt, state: ClusterState, scheduler: Scheduler, pod: Pod) -> list[str]:
    profile, size = scheduler.profile_named(pod.spec.scheduler_name), state.nodes.size
    samples = profile.percentage is not None and nodes_to_find(size, profile.percentage) < size
    doubts = {
        f"It was decided by engine {attempt.engine_version}, and this is {engine_version()}.": (
            attempt.engine_version != engine_version()
        ),
        "It was decided in a trial of its whole gang or queue; the replay tries the pod alone.": (
            scheduler.group_of(pod) is not None
        ),
        "Its profile looks at only some of the nodes, and where that search began is not stored.": (
            samples or profile.takes_first_fit
        ),
        "Extenders were asked again, and may not answer as they did then.": bool(profile.extenders),
        "It ended in a fault, which need not recur.": attempt.outcome == Attempt.Outcome.ERROR,
    }
    return [doubt for doubt, applies in doubts.items() if applies]
