"""Objects as an API server would have stored them."""

from uuid import NAMESPACE_URL, uuid5

from tests.support.builders import resource


def dumped(manifest, owner=None, **fields):
    """The manifest with a uid. A pod also gets its priority and its phase."""
    metadata = manifest["metadata"]
    seed = f"{manifest['kind']} {metadata.get('namespace')} {metadata['name']}"
    metadata = metadata | {"uid": str(uuid5(NAMESPACE_URL, seed))}
    if owner:
        link = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        metadata["ownerReferences"] = [link | {key: owner["metadata"][key] for key in ("name", "uid")}]
    if manifest["kind"] == "Pod":
        phase = "Running" if manifest["spec"].get("nodeName") else "Pending"
        manifest = manifest | {"spec": {"priority": 0} | manifest["spec"], "status": {"phase": phase}}
    return manifest | {"metadata": metadata} | fields


def namespace(name):
    return dumped(resource("v1", "Namespace", name))
