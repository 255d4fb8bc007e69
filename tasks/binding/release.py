"""A cluster's release, read from its rows. A binding worker keeps no cluster in memory."""

from functools import lru_cache
from typing import cast
from uuid import UUID

from django.db.models import Count, Max

from scheduler_core.objects.cluster_version import KubernetesVersion, newest_kubelet, resolve
from scheduler_core.objects.kinds import from_stored
from scheduler_core.objects.node import Node
from scheduler_core.objects.releases import Release
from scheduler_core.store.models import Cluster, rows_of


def stored_release(cluster: Cluster) -> Release:
    documents = rows_of(cluster.pk, KubernetesVersion.kind_id).values_list("document", flat=True)
    records = [cast(KubernetesVersion, from_stored(KubernetesVersion.kind_id, each)) for each in documents]
    if (stated := resolve(records, "")).source in ("setting", "api-server"):
        return stated.release
    nodes = cluster.nodes.aggregate(count=Count("id"), revision=Max("revision"))
    return resolve(records, _newest_kubelet(cluster.pk, (cluster.uid, *nodes.values()))).release


@lru_cache(maxsize=256)
def _newest_kubelet(cluster_id: int, _edition: tuple[UUID | int | None, ...]) -> str:
    documents = rows_of(cluster_id, Node.kind_id).values_list("document", flat=True)
    return newest_kubelet(cast(Node, from_stored(Node.kind_id, each)) for each in documents)
