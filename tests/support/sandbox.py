"""A stored cluster driven from the test's own process, and what must always hold of one."""

from collections import Counter

from scheduler_core.controllers import plan_delete, plan_finish
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.kinds import KINDS, from_stored
from scheduler_core.objects.meta import Ref
from scheduler_core.store import log, warm
from scheduler_core.store.models import rows_of
from tasks import clusters

QUEUES = ("gated", "active", "backoff", "unschedulable")


class Stored:
    def __init__(self, name):
        self.cluster = clusters.create(name)
        self.id = self.cluster.pk

    def apply(self, *manifests, prune=False):
        return clusters.apply(self.cluster, read_manifests(list(manifests), "test"), prune=prune)

    def delete(self, kind, key):
        return clusters.edit(
            self.cluster, lambda catalog, now: plan_delete(catalog, [Ref(kind, key)], now=now)
        )

    def finish(self, key):
        return clusters.edit(self.cluster, lambda catalog, now: plan_finish(catalog, key, now=now))

    def pod(self, name):
        return self.cluster.pods.get(name=name)

    def entry(self, name):
        return self.cluster.queue_entries.get(pod=f"default/{name}")

    def states(self):
        return dict(self.cluster.pods.values_list("name", "state"))

    def nodes(self):
        return dict(self.cluster.pods.values_list("name", "node"))

    def check(self):
        """The rows, the log and the warm state agree, and the queue and reservations match the pods."""
        snapshot = warm.snapshot(self.cluster)
        rows = {
            Ref(kind, row.key): from_stored(kind, row.document)
            for kind in KINDS
            for row in rows_of(self.id, kind)
        }
        assert {each.ref: each for each in log.rebuild(self.id, snapshot.revision)[0]} == rows
        assert {each.ref: each for each in snapshot.state.catalog} == rows
        pods = self.cluster.pods
        queued = set(self.cluster.queue_entries.values_list("pod", "queue", "priority", "message"))
        assert queued == set(pods.filter(state__in=QUEUES).values_list("key", "state", "priority", "message"))
        assert {key for key, *_ in queued} == {
            ref.key for ref, each in rows.items() if ref.kind == "Pod" and each.pending
        }
        reserved = self.cluster.reservations.exclude(stage="cancelled").values_list("pod", "node")
        assert Counter(reserved) == Counter(
            pods.filter(state__in=["waiting", "binding"]).values_list("key", "node")
        )
