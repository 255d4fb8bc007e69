"""Plans an import or a restore, and sorts the objects by what becomes of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

import msgspec

from scheduler_core.controllers import Plan, Refresh, plan_apply, plan_refresh, plan_replace
from scheduler_core.controllers.origin import ObjectOrigin, Origins, is_dumped
from scheduler_core.manifests import Bundle
from scheduler_core.objects.catalog import Catalog, Change, net_changes
from scheduler_core.objects.custom import original_ref
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import TEMPLATE_HASH, UNFINISHED
from scheduler_core.planning.question import some
from scheduler_core.planning.what_if.placing import pending_pods
from scheduler_core.store import warm
from scheduler_core.store.conflicts import intent
from scheduler_core.store.models import Preview

Mode = Preview.Mode
IMPORT_MODES = [each.value for each in Mode if each != Mode.RESTORE]
Names = dict[str, dict[str, list[str]]]
"""Objects' keys, by group and by kind."""

GROUPS = {
    "created": "New objects.",
    "updated": "Objects that change, or are replaced by another of the same name.",
    "deleted": "Objects that go.",
    "lost": "Those of the deleted objects that were made in Stowage.",
    "requeued": "Pods that lose their node, and wait to be scheduled again.",
    "kept": "In a refresh, what was made in Stowage and stays.",
    "uncovered": "In a refresh, what came from an earlier dump and stays, as the file does not cover it.",
}

_ROLLOUTS = "these roll out afterwards, which replaces more pods than are counted here (a what-if shows how)"
_OTHER_CLUSTER = "no object of the file is in the cluster yet; check that it is a dump of the same cluster"


@dataclass
class SortedPlan:
    """A plan, with the objects that it leaves alone on purpose."""

    plan: Plan
    before: Catalog
    kept: Sequence[KubeObject] = ()
    uncovered: Sequence[KubeObject] = ()

    def names(self) -> Names:
        net = net_changes(self.plan.changes)
        deleted = {ref: old for ref, (old, new) in net.items() if old and not new}
        origins = Origins(self.before) if deleted else None
        groups: dict[str, Iterable[KubeObject]] = {
            "created": (new for old, new in net.values() if new and not old),
            "updated": (new for old, new in net.values() if new and old),
            "deleted": deleted.values(),
            "lost": (each for each in deleted.values() if origins and origins.of(each) is ObjectOrigin.USER),
            "requeued": (change.subject for change in net.values() if _is_requeued(change)),
            "kept": (each for each in self.kept if each.ref not in deleted),
            "uncovered": (each for each in self.uncovered if each.ref not in deleted),
        }
        return {group: grouped(sorted(map(original_ref, objects))) for group, objects in groups.items()}

    def digest(self, replaced_config: int | None) -> str:
        """Differs if other objects would change, or if an edit has been made to one that would."""
        changes = sorted(net_changes(self.plan.changes).items())
        facts = [(ref, _as_edited(each.old), each.new is None, _is_requeued(each)) for ref, each in changes]
        return sha256(msgspec.json.encode((facts, replaced_config), order="sorted")).hexdigest()


def plan_import(catalog: Catalog, bundle: Bundle, mode: str, now: datetime) -> SortedPlan:
    if mode in (Mode.ADD, Mode.PRUNE):
        plan = plan_apply(catalog, bundle, now=now, prune=mode == Mode.PRUNE)
        return SortedPlan(_noting_rollouts(plan), catalog)
    if not has_dump(bundle):
        message = "the file holds no object from a real cluster, so there is nothing to refresh from; use add"
        raise InputError(Problem(message, field="mode"))
    refresh = Refresh(catalog, bundle.objects, whole=mode == Mode.REFRESH_ALL)
    plan = plan_refresh(catalog, bundle, refresh, now=now)
    earlier = {each.metadata.uid for each in refresh.superseded if is_dumped(each)}
    if earlier and earlier.isdisjoint(each.metadata.uid for each in bundle.objects):
        plan.warnings.insert(0, _OTHER_CLUSTER)
    return SortedPlan(_noting_rollouts(plan), catalog, refresh.own, refresh.outside)


def _noting_rollouts(plan: Plan) -> Plan:
    """The plan has only a rollout's first step, which may not touch a single pod."""
    written = (each.new for each in plan.changes if each.new)
    if rolling := [str(each.ref) for each in written if each.metadata.annotations.get(UNFINISHED) == ""]:
        plan.warnings.append(f"{_ROLLOUTS}: {some(rolling)}")
    return plan


def plan_going_back(catalog: Catalog, then: warm.Snapshot, now: datetime) -> SortedPlan:
    earlier = then.state.catalog
    return SortedPlan(plan_replace(catalog, earlier, pending_pods(earlier), now=now), catalog)


def has_dump(bundle: Bundle) -> bool:
    return any(map(is_dumped, bundle.objects))


def suggested_mode(catalog: Catalog, bundle: Bundle) -> str:
    """Refresh for what looks like a newer dump: it has nodes and pods, or at least half of either."""
    counts = [_dumped_counts(catalog, bundle, kind) for kind in (Node, Pod)]
    has_both = all(given for given, _ in counts)
    is_newer = any(earlier and (has_both or 2 * given >= earlier) for given, earlier in counts)
    return Mode.REFRESH if is_newer else Mode.ADD


def _dumped_counts(catalog: Catalog, bundle: Bundle, kind: type[KubeObject]) -> tuple[int, int]:
    """How many of a kind the file has, and how many earlier dumps gave in the same namespaces."""
    given = [each for each in bundle.objects if type(each) is kind and is_dumped(each)]
    namespaces = {each.namespace for each in given}
    return len(given), sum(is_dumped(each) and each.namespace in namespaces for each in catalog.all(kind))


def _is_requeued(change: Change) -> bool:
    old, new = change
    return isinstance(old, Pod) and isinstance(new, Pod) and bool(old.spec.node_name) and new.pending


def _as_edited(obj: KubeObject | None) -> object:
    """What a person can change. The scheduler and the controllers move pods and statuses on by themselves."""
    if isinstance(obj, Pod):
        return obj.metadata.uid, obj.metadata.labels
    return obj and (intent(obj), obj.metadata.annotations.get(TEMPLATE_HASH))
