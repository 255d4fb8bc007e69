"""How far an answer may speak of a live cluster's present."""

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.custom import UnlistedKind
from scheduler_core.objects.pod import Pod
from scheduler_core.store.models import Cluster


def is_stale(cluster: Cluster) -> bool:
    """Whether the real cluster may have changed unseen."""
    return cluster.live and not cluster.connection.following


def has_unread_pods(catalog: Catalog) -> bool:
    return any(each.spec.kind == Pod.kind_id for each in catalog.all(UnlistedKind))
