"""What a cluster holds, worked out from its manifests with none of Stowage's code."""

from kubernetes.utils import parse_quantity

from tests.support.builders import ZONE


def key_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def cores_of(pods):
    containers = (each for pod in pods for each in pod["spec"]["containers"])
    return sum(parse_quantity(each["resources"]["requests"]["cpu"]) for each in containers)


def owner_kind(pod):
    return next((each["kind"] for each in pod["metadata"].get("ownerReferences", [])), None)


class Holdings:
    def __init__(self, nodes, pods):
        self.nodes = {each["metadata"]["name"]: each for each in nodes}
        active = [each for each in pods if each["status"]["phase"] in ("Pending", "Running")]
        self.placed = [each for each in active if "nodeName" in each["spec"]]
        self.pending = [each for each in active if "nodeName" not in each["spec"]]

    def on(self, *nodes):
        return [each for each in self.placed if each["spec"]["nodeName"] in nodes]

    def displaced_from(self, *nodes):
        return [each for each in self.on(*nodes) if owner_kind(each) != "DaemonSet"]

    def node_of(self, key):
        return next(each["spec"]["nodeName"] for each in self.placed if key_of(each) == key)

    def pending_of(self, prefix):
        return sorted(key for key in map(key_of, self.pending) if key.startswith(prefix))

    @property
    def zones(self):
        found = {}
        for name, node in self.nodes.items():
            found.setdefault(node["metadata"]["labels"][ZONE], []).append(name)
        return found

    @property
    def free_cores(self):
        """Whole cores, on each node that takes ordinary pods."""
        return {
            name: int(parse_quantity(node["status"]["allocatable"]["cpu"]) - cores_of(self.on(name)))
            for name, node in self.nodes.items()
            if not node.get("spec", {}).get("taints")
        }
