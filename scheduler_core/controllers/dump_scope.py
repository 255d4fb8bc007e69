"""Which part of a cluster a dump speaks for. Only there does a missing object mean a deleted one."""

from collections.abc import Sequence

from scheduler_core.controllers.origin import is_dumped
from scheduler_core.objects.custom import UnlistedKind, original_ref
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import Namespace

_ALWAYS_PRESENT = {"default", "kube-system"}


class DumpScope:
    """The kinds and the namespaces that a file's dumped objects cover.

    kubectl does not record what it was asked for, so a kind or a namespace without objects is not covered.
    """

    def __init__(self, objects: Sequence[KubeObject], *, whole: bool = False) -> None:
        """With `whole`, the user has said that the file is the whole cluster."""
        self._whole = whole
        self._gaps = {(each.spec.kind, each.spec.key) for each in objects if isinstance(each, UnlistedKind)}
        dumped = [each for each in objects if is_dumped(each) and not isinstance(each, UnlistedKind)]
        self._present = {(original_ref(each).kind, each.namespace) for each in dumped}
        self._kinds = {kind for kind, _ in self._present}
        self._namespaces = {each.namespace for each in dumped if each.namespaced}
        self._existing = {each.name for each in dumped if isinstance(each, Namespace)}
        # A dump of some namespaces may come with just their Namespace objects.
        self._lists_namespaces = len(self._existing) > 1 and not self._existing.isdisjoint(_ALWAYS_PRESENT)
        # kubectl reads one namespace or all of them.
        self._spans_namespaces = len(self._namespaces) > 1 and (Pod.kind_id, "") not in self._gaps

    def covers(self, obj: KubeObject) -> bool:
        """Whether the file would hold this object if the cluster still had it."""
        if self._whole:
            return True
        if isinstance(obj, UnlistedKind):
            # The gap is closed by a file that has the kind, and by a new dump that reports no such gap.
            return obj.spec.kind in self._kinds or (self._lists_namespaces and self._spans_namespaces)
        kind, key = original_ref(obj)
        if (kind, key) in self._gaps:
            return False
        if isinstance(obj, Namespace):
            return self._lists_namespaces
        return self._covers_kind(kind, obj.namespace if obj.namespaced else None)

    def covers_pods(self, namespace: str) -> bool:
        return self._whole or self._covers_kind(Pod.kind_id, namespace)

    def _covers_kind(self, kind: str, namespace: str | None) -> bool:
        if (kind, "") in self._gaps:
            return namespace is not None and (kind, namespace) in self._present
        if namespace is None or namespace in self._namespaces:
            return kind in self._kinds
        if not self._lists_namespaces:
            return False
        # A namespace is deleted only after all that is in it.
        return namespace not in self._existing or (self._spans_namespaces and kind in self._kinds)
