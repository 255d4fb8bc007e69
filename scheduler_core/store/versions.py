"""A cluster's version of Kubernetes from its rows, for processes and pages that do not hold its state."""

from typing import cast

from scheduler_core.objects.cluster_version import ClusterVersion, KubernetesVersion, newest_of, resolve
from scheduler_core.objects.kinds import from_stored
from scheduler_core.store.models import Cluster, rows_of


def stored_version(cluster: Cluster) -> ClusterVersion:
    """What `version_of` gives for the newest revision."""
    documents = rows_of(cluster.pk, KubernetesVersion.kind_id).values_list("document", flat=True)
    records = [cast(KubernetesVersion, from_stored(KubernetesVersion.kind_id, each)) for each in documents]
    kubelets = cluster.nodes.order_by().values_list("kubelet_version", flat=True).distinct()
    return resolve(records, newest_of(kubelets))
