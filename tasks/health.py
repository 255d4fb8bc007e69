"""Facts for health checks, metrics and dashboards."""

import logging

from django.db.models import Count, Q

from scheduler_core.store.leases import live_workers
from scheduler_core.store.models import Cluster, PodState
from tasks.app import ROLES, app

logger = logging.getLogger(__name__)


def pod_counts(cluster: Cluster, *conditions: Q) -> dict[str, int]:
    """How many pods are in each state. The first four states are the queues' depths."""
    counted = cluster.pods.filter(*conditions).values_list("state").annotate(Count("id")).order_by()
    return dict.fromkeys(PodState.values, 0) | dict(counted)


def missing_roles() -> list[str]:
    """The roles that no live worker fills: scheduling, binding, beat."""
    filled = {role for worker in live_workers() for role in worker.roles}
    return [role for role in ROLES if role not in filled]


def broker_reachable() -> bool:
    with app.connection_for_write() as broker:
        try:
            broker.ensure_connection(max_retries=0)
        except Exception as error:
            logger.warning("Cannot connect to redis: %s", error)
            return False
    return True
