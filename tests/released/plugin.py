"""A user's plugin, written for the first release. If it has to be edited, users' plugins break too."""

import numpy as np

from scheduler_core import sdk

APPROVED = "example.com/approved"


class ApprovalArgs(sdk.Args):
    wait_seconds: int = 1


class Approval(sdk.Plugin):
    """Sends pods to the fullest node that is not a spot node, and holds them until that node is approved."""

    name = "Approval"
    args_type = ApprovalArgs
    rejections = (sdk.Rejection.of("Spot", "node(s) were spot nodes", unresolvable=True),)
    wakes_on = sdk.Event.NODE_ADDED | sdk.Event.NODE_UPDATED
    awaits = "a node that is not a spot node"

    def pre_enqueue(self, pod):
        return "it is a draft" if "draft" in pod.metadata.labels else None

    def pre_filter(self, cycle):
        cycle.notes[self.name] = cycle.pod.metadata.name

    def filter(self, cycle, nodes):
        return np.where(nodes.label("spot") == "true", 1, 0)

    def details(self, cycle, row, code):
        return [f"{cycle.pod.metadata.name} must not be interrupted"]

    def score(self, cycle, nodes):
        return 1000 * nodes.requested("cpu") // nodes.allocatable("cpu")

    def normalize_score(self, cycle, scores):
        return sdk.scale_to_max(scores)

    def reserve(self, cycle, reservation, cluster):
        reservation.notes[self.name] = {"pod": cycle.notes[self.name]}

    def permit(self, reservation, cluster):
        approved = APPROVED in cluster.get(sdk.Node, reservation.node).metadata.labels
        return None if approved else sdk.Wait(self.args.wait_seconds)

    def pre_bind(self, reservation, cluster):
        if reservation.notes.get(self.name) != {"pod": cluster.get(sdk.Pod, reservation.pod).metadata.name}:
            raise sdk.Refused("the note from Reserve is lost")

    def bind(self, reservation, cluster):
        return sdk.SKIP


@sdk.node_filter("FewPods")
def few_pods(pod, candidate):
    return f"{candidate.node.metadata.name} is busy" if len(candidate.pods) > 9 else None


CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [
        {
            "plugins": {"multiPoint": {"enabled": [{"name": "Approval"}, {"name": "FewPods"}]}},
            "pluginConfig": [{"name": "Approval", "args": {"waitSeconds": 900}}],
        }
    ],
}


def install(folder):
    """Makes the folder one that registers both plugins when it is on the path."""
    package = folder / "approval-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: approval\nVersion: 1\n")
    entry_points = f"[stowage.plugins]\nApproval = {__name__}:Approval\nFewPods = {__name__}:few_pods\n"
    (package / "entry_points.txt").write_text(entry_points)
    return folder
