import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import SKIP, Rejection, Skip
from scheduler_core.plugins.claims import VolumePlugin, claim_not_found, claims_of
from scheduler_core.state.arrays import Column
from scheduler_core.state.index_entries import ClaimsNamed, ClaimUse, ConflictsWith, Exactly, InlineDisk
from scheduler_core.state.view import NodeView

_DISK, _EXCLUSIVE_CLAIM = 1, 2
_FORMER_CLAIM_IN_USE = Rejection.of(
    "ClaimInUse",
    "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode",
    unresolvable=False,
)


class VolumeRestrictions(VolumePlugin):
    """Enforces the disks that pods on a node cannot share, and the claims that only one pod may use."""

    name = "VolumeRestrictions"
    rejections = (
        Rejection.of("DiskConflict", "node(s) had no available disk", unresolvable=False),
        Rejection.of(
            "ClaimInUse",
            "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
            "already in-use by another pod",
            unresolvable=False,
        ),
    )
    needs = {"preFilter": 'cannot read "PreFilterVolumeRestrictions" from cycleState'}
    wakes_on = Event.NODE_ADDED | Event.POD_LEFT | Event.STORAGE
    awaits = "its claim is created, a pod that uses the same volume leaves, or a node is added"

    def pre_filter(self, cycle: Cycle) -> Skip | Rejection | None:
        state, pod = cycle.state, cycle.pod
        if not pod.spec.volumes:
            return SKIP
        exclusive = set()  # The names of its ReadWriteOncePod claims.
        for volume, name, claim in claims_of(state.catalog, pod):
            if volume.persistent_volume_claim and claim is None:
                return claim_not_found(name)
            if volume.persistent_volume_claim and claim and "ReadWriteOncePod" in claim.spec.access_modes:
                exclusive.add(name)
        uses = [ClaimUse(pod.namespace, name) for name in sorted(exclusive)]
        in_use = [use for use in uses if use in state.pod_index and state.columns.count(Exactly(use)).any()]
        disks = tuple(entry for entry in cycle.info.index_entries if isinstance(entry, InlineDisk))
        cycle.notes[self.name] = disks, frozenset(exclusive), in_use
        return None if disks or in_use else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column:
        disks, exclusive, in_use = cycle.notes[self.name]
        codes = np.zeros(len(nodes), np.uint8)
        # Upstream adjusts this count by claim name alone, whatever the namespace.
        codes[:] = (len(in_use) + nodes.shift(ClaimsNamed(exclusive)) > 0) * _EXCLUSIVE_CLAIM
        if disks:
            codes[nodes.count(ConflictsWith(disks)) > 0] = _DISK
        return codes

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        if code == _EXCLUSIVE_CLAIM and not self.framework_handle.release.has("ReadWriteOncePodMessage"):
            return _FORMER_CLAIM_IN_USE
        return self.rejections[code - 1]

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        disks, _, in_use = cycle.notes[self.name]
        cluster = NodeView(cycle.state)
        details = [
            f"{disk} is in use by {other.key}"
            for disk in disks
            for other in cluster.pods_on(row)
            if any(map(disk.clashes, other.index_entries))
        ]
        for use in in_use:
            rows = np.flatnonzero(cluster.count(Exactly(use))).tolist()
            users = [info.key for each in rows for info in cluster.pods_on(each) if use in info.index_entries]
            details.append(f"claim {use.name} is ReadWriteOncePod and in use by {', '.join(sorted(users))}")
        return details
