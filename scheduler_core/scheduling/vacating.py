"""Taking pods away in a trial, to see what their room would allow. Nothing replaces them."""

from collections.abc import Iterable
from datetime import datetime

from scheduler_core.controllers import resource_claims
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod


def vacate(cluster: RecordingCluster, pods: Iterable[Pod], now: datetime) -> None:
    """Deletes the pods, and frees the devices that no other pod shares."""
    catalog, gone = cluster.state.catalog, list(pods)
    if catalog.has(ResourceClaim):
        txn = CatalogTransaction(catalog, now)
        for pod in gone:
            resource_claims.release_claims(txn, pod)
        cluster.apply(txn.changes())
    cluster.apply(Change(pod, None) for pod in gone)
