"""Clusters that tell their version of Kubernetes, and a pod that shows which rules were used."""

from tests.support.builders import node, resource

NAMED_TAINT = "untolerated taint {dedicated: db}"
"""Part of the message for a pod that `tainted_node` repels, up to 1.33."""


def node_at(name, kubelet, **rest):
    manifest = node(name, **rest)
    manifest["status"]["nodeInfo"] = {"kubeletVersion": kubelet}
    return manifest


def tainted_node(kubelet="", name="db"):
    return node_at(name, kubelet, taints=[{"key": "dedicated", "value": "db", "effect": "NoSchedule"}])


def setting(version="", name="cluster", **gates):
    spec = {"version": version, "featureGates": gates}
    return resource("stowage.dev/v1alpha1", "KubernetesVersion", name, spec=spec)


def kubectl_version(server, **rest):
    """What `kubectl version -o json` prints."""
    return {
        "clientVersion": {"major": "1", "minor": "35", "gitVersion": "v1.35.0"},
        "kustomizeVersion": "v5.7.1",
        "serverVersion": {"major": "1", "minor": server.split(".")[1] + "+", "gitVersion": server, **rest},
    }
