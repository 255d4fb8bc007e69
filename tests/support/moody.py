"""A user's plugin that misbehaves at any stage on the word of a label, and the package that registers it."""

from scheduler_core.sdk import Node, Plugin, Pod, Refused, Wait


class Moody(Plugin):
    """A pod's labels name stages and what to do there, until its node is labelled `mood=good`.

    With the label `after`, it waits at Permit until the pod of that name has a node.
    """

    name = "Moody"
    reserved = []
    unreserved = []
    interruptions = {}
    """By stage, something that happens elsewhere while that stage next runs."""

    def pre_filter(self, cycle):
        self._interrupt("pre-filter")
        return self._act(cycle.pod.metadata.labels.get("pre-filter"))

    def reserve(self, cycle, reservation, cluster):
        self.reserved.append((cycle.pod.name, reservation.node))
        reservation.notes[self.name] = "kept"
        self._stage("reserve", reservation, cluster)

    def unreserve(self, reservation, cluster):
        self.unreserved.append((reservation.pod, reservation.notes.get(self.name)))
        self._interrupt("unreserve")

    def permit(self, reservation, cluster):
        if name := cluster.get(Pod, reservation.pod).metadata.labels.get("after"):
            other = cluster.get(Pod, f"default/{name}")
            return None if other and other.spec.node_name else Wait(30)
        return self._stage("permit", reservation, cluster)

    def pre_bind(self, reservation, cluster):
        return self._stage("pre-bind", reservation, cluster)

    def post_bind(self, reservation, cluster):
        self._interrupt("post-bind")

    def _interrupt(self, stage):
        self.interruptions.pop(stage, lambda: None)()

    def _stage(self, stage, reservation, cluster):
        if cluster.get(Node, reservation.node).metadata.labels.get("mood") != "good":
            return self._act(cluster.get(Pod, reservation.pod).metadata.labels.get(stage))
        return None

    def _act(self, action):
        if action == "throw":
            raise RuntimeError("out of sorts")
        if action == "reject":
            raise Refused("not today")
        return Wait(30) if action == "wait" else None


CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Moody"}]}}}],
}


def install(folder):
    """Makes the folder one that registers the plugin when it is on the path."""
    package = folder / "moody-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: moody\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[stowage.plugins]\nMoody = {__name__}:Moody\n")
    return folder
