from scheduler_core.framework.plugin import Cluster, Plugin, Refused, Reservation
from scheduler_core.objects.pod import Pod


class DefaultBinder(Plugin):
    """Binds the pod through the cluster."""

    name = "DefaultBinder"

    def bind(self, reservation: Reservation, cluster: Cluster) -> None:
        pod = cluster.get(Pod, reservation.pod)
        if pod is None or pod.metadata.uid != reservation.uid:
            raise Refused(f'pod "{reservation.pod}" no longer exists')
        cluster.bind(pod)
