"""Record what the real kube-scheduler decides on a scenario: `about`, `config`, `cluster` and `pods`."""

import json
import time
from contextlib import ExitStack, contextmanager

from tests.oracle import extender
from tests.oracle.cases import key_of
from tests.oracle.claims import LiveClaims
from tests.oracle.controlplane import CONFIG_HEADER, ApiError, minor_version
from tests.oracle.schedulerlog import LOG_FLAGS, SchedulerLog
from tests.support.builders import pod, resource

# LimitRanges come after the pods, which are then stored as they were before the range existed.
CREATION_ORDER = [
    "Namespace",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "Node",
    "*",
    "Pod",
    "LimitRange",
]
# Without asynchronous preemption, evictions finish before the failure is logged. The victims are the same.
SCHEDULER_FLAGS = [*LOG_FLAGS, "--secure-port=0", "--feature-gates=SchedulerAsyncPreemption=false"]
# The scheduler handles placed pods' events in order. Once it logs a change to this pod, which is on no
# real node, its cache holds every earlier change.
MARKER = pod("marker", "kube-system", nodeName="no-such-node")
FAILURE_HANDLED = ("Updating pod condition and nominated node name", "Updating pod condition")
# VolumeBinding's own cache is filled after the informer's, and says this of a claim that only it lacks.
CACHE_LAGS = "could not find v1.PersistentVolumeClaim"


def record(plane, scenario):
    config = scenario.get("config", {})
    with ExitStack() as stack:
        address = stack.enter_context(extender.serving())
        cluster = stack.enter_context(populated(plane.client(), scenario["cluster"]))
        claims = stack.enter_context(device_claims(plane, cluster))
        live_config = extender.replaced(config, extender.PLACEHOLDER, address)
        process = stack.enter_context(plane.scheduler(live_config, *SCHEDULER_FLAGS))
        log = SchedulerLog(stack.enter_context(plane.log_path("kube-scheduler").open()), process)
        prober = Prober(cluster, claims, log, scenario.get("sequence", False))
        lost = {claim["metadata"]["name"] for claim in cluster.refused}
        # A pod whose claim does not exist is never tried.
        pods = [each for each in scenario["pods"] if not lost & claim_names(each)]
        probes = [{"pod": each, "expected": prober.probe(each)} for each in pods]
    case = {field: value for field, value in scenario.items() if field != "pods"}
    case |= {"kubernetes": f"1.{minor_version()}", "feature_gates": plane.feature_gates}
    case |= {"refused": cluster.refused} if cluster.refused else {}
    probes = extender.replaced(probes, address, extender.PLACEHOLDER)
    return case | {"config": CONFIG_HEADER | config, "cluster": cluster.dump, "probes": probes}


def claim_names(pod):
    return {entry.get("resourceClaimName") for entry in pod["spec"].get("resourceClaims", [])}


@contextmanager
def device_claims(plane, cluster):
    """The cluster's claims, with the controller and the driver that they need. None if it has no devices."""
    kinds = {obj["kind"] for obj in cluster.dump}
    if "DeviceClass" not in kinds:
        yield None
        return
    claims = LiveClaims(cluster)
    with ExitStack() as stack:
        stack.callback(claims.remove_all)
        if "ResourceClaimTemplate" in kinds:
            stack.enter_context(plane.controller_manager(["resourceclaim-controller"]))
        if plane.feature_gates.get("DRADeviceBindingConditions"):
            stack.enter_context(claims.attaching(plane.client()))
        yield claims


@contextmanager
def populated(api, objects):
    """Fill the API server, and empty it afterwards: that is much quicker than starting another."""
    cluster = LiveCluster(api, objects)
    try:
        cluster.fill()
        yield cluster
    finally:
        for obj in reversed(cluster.created):
            api.remove(obj)


def creation_rank(obj):
    return CREATION_ORDER.index(obj["kind"] if obj["kind"] in CREATION_ORDER else "*")


def owner_uids(obj):
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])]


class LiveCluster:
    """A scenario's objects in the API server."""

    def __init__(self, api, objects):
        self.api = api
        self.objects = sorted(objects, key=creation_rank)
        self.pods = {key_of(obj): obj for obj in objects if obj["kind"] == "Pod"}
        self.created, self.dump, self.refused = [], [], []

    def fill(self):
        self.dump.append(self.api.get(resource("v1", "Namespace", "default")))
        for obj in self.objects:
            try:
                stored = self.create(obj, patience=10)
            except ApiError as error:
                if obj["kind"] != "ResourceClaim" or ".cel.expression" not in error.text:
                    raise
                self.refused.append(obj | {"message": json.loads(error.text)["message"]})
                continue
            stored["metadata"]["uid"] = obj["metadata"].get("uid", stored["metadata"]["uid"])
            self.dump.append(stored)
        self.create(MARKER)

    def create(self, obj, patience=0):
        """Admission may need `patience` seconds to learn of a class that has just come or gone."""
        deadline = time.monotonic() + patience
        while True:
            try:
                stored = self.api.create(obj)
                break
            except ApiError as error:
                if error.status != 403 or time.monotonic() >= deadline:
                    raise
                time.sleep(0.05)
        self.created.append(obj)
        for claim in self.claims_owned_by(obj):
            owner = claim["metadata"]["ownerReferences"][0] | {"uid": stored["metadata"]["uid"]}
            self.api.patch(claim, {"metadata": {"ownerReferences": [owner]}})
        return stored

    def claims_owned_by(self, obj):
        """The API server chooses a pod's uid, so its ephemeral claims must be pointed at the real one."""
        claims = (each for each in self.objects if each["kind"] == "PersistentVolumeClaim")
        return [claim for claim in claims if obj["metadata"].get("uid") in owner_uids(claim)]

    def recreate(self, obj):
        self.api.remove(obj)
        self.create(obj)

    def restore_nominations(self):
        for each in self.pods.values():
            node = each.get("status", {}).get("nominatedNodeName")
            if node and self.api.get(each)["status"].get("nominatedNodeName") != node:
                self.api.patch(each, {"status": {"nominatedNodeName": node}}, "/status")

    def restore_volumes(self):
        """Undo what PreBind wrote."""
        for stored in self.dump:
            if stored["kind"] in ("PersistentVolume", "PersistentVolumeClaim"):
                before, now = binding_marks(stored), binding_marks(self.api.get(stored))
                if before != now:
                    self.api.patch(stored, merge_patch(now, before))


def binding_marks(obj):
    annotations = obj["metadata"].get("annotations", {})
    return {"metadata": {"annotations": annotations}, "spec": {"claimRef": obj["spec"].get("claimRef")}}


def merge_patch(old, new):
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return {name: merge_patch(old.get(name), new.get(name)) for name in old | new}


class Prober:
    def __init__(self, cluster, claims, log, sequence):
        self.claims = claims
        self.cluster, self.api, self.log, self.sequence = cluster, cluster.api, log, sequence
        self.log.wait_for(MARKER, "Add event for scheduled pod")

    def probe(self, probe):
        for _ in range(10):
            decision = self.attempt(probe)
            if CACHE_LAGS not in decision.get("message", ""):
                break
            self.let_caches_catch_up()
        return decision

    def attempt(self, probe):
        """Schedule one pod, then put the cluster back as it was."""
        try:
            self.submit(probe)
        except ApiError as error:
            if error.status not in (403, 422):
                raise
            return {"outcome": "invalid", "message": json.loads(error.text)["message"]}
        decision, binding_volumes = self.log.decision(probe)
        if self.claims and decision["outcome"] == "scheduled":
            decision["allocations"] = self.claims.allocations(probe)
        if decision["outcome"] != "scheduled":
            self.withdraw(probe)
        elif self.sequence:
            return decision
        elif binding_volumes:
            self.withdraw(probe)
            self.cluster.restore_volumes()
            self.let_caches_catch_up()
        else:
            self.api.remove(probe)
        if decision["outcome"] == "preempts":
            for victim in decision["victims"]:
                self.cluster.recreate(self.cluster.pods[victim])
            self.cluster.restore_nominations()
            self.let_caches_catch_up()
        if self.claims and not self.sequence:
            if "deallocation" in decision.get("message", ""):  # The pod may be allocating again already.
                self.let_caches_catch_up()
            self.claims.restore()
            self.claims.catch_up(self.log, probe["metadata"]["name"])
        self.api.patch(MARKER, {"metadata": {"annotations": {"after": probe["metadata"]["name"]}}})
        self.log.wait_for(MARKER, "Update event for scheduled pod")
        return decision

    def submit(self, probe):
        """A pod whose status or claims take further calls waits behind a gate until they are made."""
        if "status" not in probe and not self.cluster.claims_owned_by(probe):
            self.cluster.create(probe)
            return
        self.cluster.create(probe | {"spec": probe["spec"] | {"schedulingGates": [{"name": "recorder"}]}})
        self.let_caches_catch_up()
        self.api.patch(probe, {"spec": {"schedulingGates": None}})

    def withdraw(self, probe):
        self.log.wait_for(probe, *FAILURE_HANDLED)
        self.api.remove(probe)
        self.log.wait_for(probe, "Delete event for unscheduled pod", "Delete event for scheduled pod")

    def let_caches_catch_up(self):
        """Volumes, claims and nominations reach the scheduler by watches that the marker does not order."""
        time.sleep(0.1)
