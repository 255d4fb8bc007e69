"""The first page: trouble, then capacity, then how the scheduler is doing."""

from django.utils import timezone

from api import freshness, queries
from scheduler_core.inspection.device_totals import cluster_loads_with_devices
from scheduler_core.objects.pod import Pod
from scheduler_core.store import leases
from scheduler_core.store.models import Cluster, Lease, PodState
from tasks import health, schedulers
from tasks.app import ROLES
from web.dashboard.charts import causes, time_series
from web.dashboard.charts.node_map import troubles
from web.dashboard.views.base import ClusterPage, Context
from web.dashboard.views.imports import ImportPage, import_form

_CAUSES_SHOWN = 8
_PREEMPTIONS_SHOWN = 4


class OverviewPage(ClusterPage):
    template = "web/pages/overview.html"
    title = "Overview"
    refresh_seconds = 3
    by_namespace = True

    def context(self) -> Context:
        state = self.snapshot.state
        if not (self.cluster.live or state.nodes.size or state.catalog.count(Pod)):
            self.refresh_seconds, self.script, self.by_namespace = 0, ImportPage.script, False
            return {"is_empty": True, **import_form()}
        preemptions = self.cluster.preemptions.filter(queries.preemptions_in(self.namespace))
        return {
            "nodes": state.nodes.size,
            "closed_nodes": sum(bool(troubles(info.node)) for info in state.nodes.infos),
            "loads": cluster_loads_with_devices(state),
            "preemptions": preemptions.defer("report").order_by("-id")[:_PREEMPTIONS_SHOWN],
            "preemption_count": preemptions.count(),
            "is_stale": freshness.is_stale(self.cluster),
            "unread_pods": freshness.has_unread_pods(state.catalog),
            **self._pods(),
            **self._charts(),
            **self._health(),
        }

    def _pods(self) -> Context:
        in_namespace = self.in_namespace("key")
        counts = health.pod_counts(self.cluster, in_namespace)
        found = causes.causes(queries.pending(self.cluster).filter(in_namespace))
        shown = found if self.asked("causes") == "all" else found[:_CAUSES_SHOWN]
        scheduler, config_fault = schedulers.from_stored(
            self.snapshot.config, self.cluster.seed, release=self.version.release
        )
        scheduler.close()
        return {
            "counts": counts,
            "pending": sum(cause.pods for cause in found),
            "left_to_others": queries.left_to_others(self.cluster).filter(in_namespace).count(),
            "in_flight": counts[PodState.WAITING] + counts[PodState.BINDING],
            "causes": causes.with_messages(self.cluster, shown),
            "other_causes": len(found) - len(shown),
            "pods_of_other_causes": sum(cause.pods for cause in found[len(shown) :]),
            "config_fault": config_fault,
        }

    def _charts(self) -> Context:
        """They are of Stowage's own attempts and queue, and a mirror has neither."""
        if self.cluster.kind == Cluster.Kind.MIRROR:
            return {}
        span = self.asked("span") if self.asked("span") in time_series.SPANS else "15m"
        throughput, depth = time_series.charts(self.cluster, time_series.SPANS[span], timezone.now())
        seconds = time_series.SPANS[span].total_seconds() / time_series.COLUMNS
        interval = f"{seconds:g} s" if seconds < 60 else f"{seconds / 60:g} min"
        return {
            "span": span,
            "spans": time_series.SPANS,
            "interval": interval,
            "throughput": throughput,
            "depth": depth,
        }

    def _health(self) -> Context:
        workers = list(leases.live_workers())
        roles = {role: [worker.seen_at for worker in workers if role in worker.roles] for role in ROLES}
        seen = Lease.objects.filter(cluster=self.cluster).values_list("seen_revision", flat=True).first() or 0
        return {
            "roles": [(role, len(times), max(times, default=None)) for role, times in roles.items()],
            "missing_roles": [role for role, times in roles.items() if not times],
            "lag": max(self.cluster.revision - seen, 0),
        }
