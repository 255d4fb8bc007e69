"""The recorder's dealings with ResourceClaims: reading what was allocated, and undoing it."""

import threading
from contextlib import contextmanager

from tests.oracle.cases import EXTENDED, key_of
from tests.oracle.controlplane import ApiError
from tests.support.builders import resource

GROUP = "resource.k8s.io/"
_EMPTY_STATUS = {"status": {"allocation": None, "reservedFor": None, "devices": None}}


class LiveClaims:
    """The claims of a scenario that has devices."""

    def __init__(self, cluster):
        self.cluster, self.api = cluster, cluster.api
        version = next(obj["apiVersion"] for obj in cluster.dump if obj["kind"] == "DeviceClass")
        self.path = f"/apis/{version}/resourceclaims"
        self.kind = {"apiVersion": version, "kind": "ResourceClaim"}
        # Once the scheduler logs a change to this claim, its cache holds every earlier change.
        self.marker = resource(version, "ResourceClaim", "marker", "kube-system", spec={})
        cluster.create(self.marker)
        self.name_real_consumers()
        self.before = self.listed(self.api)

    def listed(self, api):
        return {key_of(each): each | self.kind for each in api.call("GET", self.path)["items"]}

    def name_real_consumers(self):
        """The API server chooses pods' uids, and the controller releases a claim that names another."""
        for claim in self.listed(self.api).values():
            for consumer in (consumers := claim["status"].get("reservedFor", [])):
                if holder := self.cluster.pods.get(f"{claim['metadata']['namespace']}/{consumer['name']}"):
                    consumer["uid"] = self.api.get(holder)["metadata"]["uid"]
            if consumers:
                self.api.patch(claim, {"status": {"reservedFor": consumers}}, "/status")

    def allocations(self, probe):
        """By entry of the pod's `resourceClaims`, its claim's allocation."""
        pod, claims = self.api.get(probe), self.listed(self.api)
        entries = [*pod["spec"].get("resourceClaims", []), *pod["status"].get("resourceClaimStatuses", [])]
        if extended := pod["status"].get("extendedResourceClaimStatus"):
            entries.append(extended | {"name": EXTENDED})
        namespace = pod["metadata"]["namespace"]
        return {
            entry["name"]: claims[f"{namespace}/{entry['resourceClaimName']}"]["status"]["allocation"]
            for entry in entries
            if "resourceClaimName" in entry
        }

    def restore(self):
        for key, claim in self.listed(self.api).items():
            if key not in self.before:
                self.api.remove(claim)
            elif claim["status"] != self.before[key]["status"]:
                # An allocation can be cleared and set, but not changed.
                self.api.patch(claim, _EMPTY_STATUS, "/status")
                self.api.patch(claim, {"status": self.before[key]["status"]}, "/status")

    def remove_all(self):
        for claim in self.listed(self.api).values():
            self.api.remove(claim)

    def catch_up(self, log, token):
        self.api.patch(self.marker, {"metadata": {"annotations": {"after": f"<{token}>"}}})
        next(
            entry
            for entry in log.entries()
            if entry.get("cacheKey") == key_of(self.marker) and f"<{token}>" in str(entry)
        )

    @contextmanager
    def attaching(self, api):
        """Plays the driver that reports each allocated device's binding conditions as met."""
        done = threading.Event()

        def run():
            while not done.wait(0.5):
                for claim in self.listed(api).values():
                    _attach(api, claim)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def _attach(api, claim):
    results = claim["status"].get("allocation", {}).get("devices", {}).get("results", [])
    met = {
        "status": "True",
        "reason": "Attached",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    devices = [
        {field: result[field] for field in ("driver", "pool", "device")}
        | {"conditions": [{"type": name, **met} for name in result["bindingConditions"]]}
        for result in results
        if "bindingConditions" in result
    ]
    if devices and "devices" not in claim["status"]:
        try:
            api.patch(claim, {"status": {"devices": devices}}, "/status")
        except ApiError as error:  # The recorder has just undone the allocation.
            if error.status not in (404, 422):
                raise
