"""A managed cluster's devices, with the watches' news given by hand. tests/live has a real API server."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import pytest
from django.utils import timezone
from msgspec.structs import replace

from scheduler_core.manifests import read_manifests
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import SETTING, version_record
from scheduler_core.objects.devices import ResourceClaim, ResourceSlice
from scheduler_core.objects.pod import Pod, PodResourceClaim
from scheduler_core.objects.releases import Release
from scheduler_core.store import warm
from tasks import schedulers
from tasks.live import claim_checks, claim_sender
from tasks.live.binding_sender import BindingSender
from tasks.live.claim_bodies import allocation_body, extended_claim_status
from tasks.live.client import ApiError
from tasks.live.informer import WatchEvent, poll_version
from tasks.live.listing import ServedObject
from tasks.live.registration import ConnectOptions, adopt
from tests.support.builders import node, pod
from tests.support.devices import DRIVER, allocated, claim, claims, device_class, gpu, gpu_slice, request
from tests.support.jobs import gang
from tests.tasks.test_live import Followed, ours


def objects(*manifests):
    return read_manifests(list(manifests), "test").objects


def container(name, gpus):
    resources = {side: {"nvidia.com/gpu": gpus} for side in ("requests", "limits")}
    return {"name": name, "image": "app:1", "resources": resources}


def written(name, *users, device="gpu-0"):
    """The claim as the watch shows it once it is allocated."""
    manifest = allocated(claim(name), "n1", device, pods=users)
    for each in manifest["status"]["reservedFor"]:
        each["uid"] = f"uid-{each['name']}"
    return manifest


class Managed(Followed):
    """Its senders' requests are only listed, and each write to a claim gets the watch's next version."""

    def __init__(self, monkeypatch):
        super().__init__("stowage")
        self.sent = sent = []
        self.gate = gate = SimpleNamespace(
            lease=self.lease,
            dry_run=False,
            sender={"actor": "one", "epoch": 1},
            closed_at=self.cluster.created_at,
            open=lambda: True,
            check=lambda: None,
            write=lambda method, path, body: "dryRun" in path or sent.append(f"bind {path.split('/')[-2]}"),
        )
        requests = SimpleNamespace(
            reserve=lambda pod, claim, may_allocate: self._accept(f"reserve {claim.name}"),
            release=lambda write: self._accept(f"release {write.subject.partition('/')[2]}"),
        )
        monkeypatch.setattr(claim_sender, "ClaimRequests", lambda *_: requests)
        config, pool = self.cluster.config, ThreadPoolExecutor(1)
        scheduler_for = cache(lambda release: schedulers.build(config, 0, release=release))
        self.claim_sender = claim_sender.ClaimSender(gate, self.mirror, pool)
        self._binding_sender = BindingSender(gate, self.mirror, pool, scheduler_for)

    def _accept(self, what):
        self.sent.append(what)
        return str(next(self._versions))

    def send(self):
        """Returns what was sent."""
        self.sent.clear()
        self.claim_sender.run()
        self._binding_sender.run()
        return self.sent[:]

    def knows(self, obj):
        self.mirror.store([WatchEvent(type(obj), 0, [ServedObject(obj.ref, obj, "1")])])

    def relists(self, *manifests):
        self.mirror.store([WatchEvent(ResourceClaim, 0, list(map(self._served, manifests)), complete=True)])

    def holdings(self):
        held = warm.catalog(self.cluster).all(ResourceClaim)
        return {each.name: [one.device for one in each.devices] for each in held}

    def refusals(self):
        return list(self.cluster.reservations.filter(stage="refused").values_list("refusal", flat=True))


@pytest.fixture
def real(drain, monkeypatch):
    """The pod `a` has been given the only device, and nothing is written yet."""
    managed = Managed(monkeypatch)
    managed.sees(node("n1"), device_class(), gpu_slice("n1"), claim("own"), ours("a", **claims("own")))
    drain()
    return managed


def test_an_allocation_outlasts_old_events_and_relists_and_is_bound_once_the_watch_shows_it(real, drain):
    real.sees(claim("own"), claim("other"), ours("b", **claims("other")))
    real.relists(claim("own"), claim("other"))
    drain()
    assert (real.holdings(), real.pods()["b"]) == ({"own": ["gpu-0"], "other": []}, ["unschedulable", ""])
    assert (real.send(), real.send()) == (["reserve own"], [])
    real.sees(written("own", "a"))
    assert real.send() == ["bind a"]


def test_a_rival_that_is_seen_after_our_write_stops_the_binding_and_the_write_is_undone(real, drain):
    real.send()
    real.sees(written("own", "a"))
    real.claim_sender.run()
    real.sees(written("rival", "theirs"))
    assert real.send() == []
    assert real.refusals()[0].endswith("n1/gpu-0 was also given to claim default/rival")
    drain()
    real.sees(written("own", "a"))
    assert (real.holdings()["own"], real.send()) == ([], ["release own"])


def test_a_binding_waits_while_another_scheduler_may_be_choosing_devices(real, monkeypatch):
    monkeypatch.setattr(claim_sender, "RIVAL_SECONDS", 1000)
    real.send()
    real.sees(written("own", "a"), claim("rival"), pod("theirs", **claims("rival")))
    assert real.send() == []
    real.sees(pod("theirs", nodeName="n2", **claims("rival")))
    assert real.send() == ["bind a"]


@pytest.mark.parametrize(
    ("news", "why"),
    [
        (written("rival"), "was also given to claim default/rival"),
        (written("own", "theirs", device="gpu-7"), "got allocated elsewhere in the meantime"),
        (gpu_slice("n1", [gpu(1)]), "is no longer offered"),
        (claim("odd", capacity={"requests": {"memory": "much"}}), "ResourceClaim default/odd cannot be read"),
        (WatchEvent(ResourceSlice, 0, error=ApiError(403, "no")), "ResourceSlice is forbidden"),
    ],
    ids=["taken", "allocated elsewhere", "withdrawn", "unreadable", "unlisted"],
)
def test_nothing_is_written_for_an_allocation_that_cannot_stand(real, news, why):
    real.mirror.store([news]) if isinstance(news, WatchEvent) else real.sees(news)
    assert (real.send(), why in real.refusals()[0]) == ([], True)


def test_a_device_that_is_being_given_back_is_written_only_after_that(real, drain):
    real.send()
    real.sees(written("own", "a"), claim("other"), ours("b", **claims("other")))
    real.sees(ours("a", **claims("own")) | {"status": {"phase": "Failed"}})
    drain()
    assert (real.pods()["b"], real.send()) == (["binding", "n1"], ["release own"])
    real.sees(claim("own"))
    assert real.send() == ["reserve other"]


def test_a_gang_waits_for_the_claims_of_every_member(drain, monkeypatch):
    real, (group, first, second) = Managed(monkeypatch), gang("ring", 2, schedulerName="stowage")
    second["spec"] |= claims("own")
    real.knows(*objects(group))
    real.sees(node("n1"), device_class(), gpu_slice("n1"), claim("own"), first, second)
    drain()
    assert real.send() == ["reserve own"]
    real.sees(written("own", "ring-1"))
    assert real.send() == ["bind ring-0", "bind ring-1"]


def test_connecting_under_other_names_still_gives_the_devices_back(real):
    adopt(real.lease, ConnectOptions("real", ("other",), None, False, 60, "a/b", 30), "https://127.0.0.1")
    pending = real.cluster.writes.filter(result="pending")
    assert list(pending.values_list("action", "subject")) == [("release-devices", "default/own")]


def test_the_claim_for_extended_resources_is_kept_only_while_its_pod_is_reserved(drain, monkeypatch):
    real = Managed(monkeypatch)
    gpus = device_class(extendedResourceName="nvidia.com/gpu")
    real.sees(node("n1"), gpus, gpu_slice("n1"), ours("a", containers=[container("main", "1")]))
    drain()
    real.relists()
    assert list(real.holdings().values()) == [["gpu-0"]]
    real.sees(gpu_slice("n1", 0))
    real.send()
    drain()
    real.sees()
    assert real.holdings() == {}


def test_a_dry_run_only_logs_its_claims_and_a_pause_does_not_cost_a_pod_its_devices(drain, monkeypatch):
    real, gpus = Managed(monkeypatch), device_class(extendedResourceName="nvidia.com/gpu")
    both = ours("a", containers=[container("main", "1")], **claims("own"))
    real.sees(node("n1"), gpus, gpu_slice("n1", 2), claim("own"), both)
    drain()
    real.gate.dry_run, real.gate.closed_at = True, timezone.now()
    assert real.send() == ["bind a"]
    assert set(real.cluster.writes.values_list("action", "result")) == {
        ("claim-devices", "dry-run"),
        ("bind", "dry-run"),
    }


def test_the_servers_version_is_followed_and_the_users_setting_is_left_alone(db, monkeypatch):
    real, stopped = Managed(monkeypatch), threading.Event()
    real.knows(version_record(SETTING))
    replies = iter(["v1.32.3", ApiError(503, "busy"), "v1.33.4-eks-1"])
    releases = []

    def get(path):
        if path != "/version":
            served = {"versions": [{"groupVersion": "resource.k8s.io/v1beta1"}]}
            return json.dumps(served | {"resources": [{"name": "resourceclaims", "kind": "ResourceClaim"}]})
        if isinstance(reply := next(replies), ApiError):
            raise reply
        return json.dumps({"gitVersion": reply})

    def store(event):
        real.mirror.store([event])
        releases.append((str(real.mirror.release), real.mirror.release.has("DynamicResourceAllocation")))
        if len(releases) == 2:
            stopped.set()

    poll_version(SimpleNamespace(get_patiently=get), store, 0, stopped)
    assert releases == [("1.32", True), ("1.33", True)]
    assert real.cluster.other_objects.filter(key=SETTING).exists()


def _share(name, device, **result):
    manifest = allocated(claim(name), "n1", device)
    manifest["status"]["allocation"]["devices"]["results"][0] |= result
    return manifest


def _memory(name, amount):
    share = f"00000000-0000-4000-8000-{len(name):012}"
    return _share(name, "gpu-0", shareID=share, consumedCapacity={"memory": amount})


@pytest.mark.parametrize(
    ("mine", "theirs", "why"),
    [
        (_memory("a", "20Gi"), _memory("bb", "20Gi"), ""),
        (_memory("a", "21Gi"), _memory("bb", "20Gi"), "has too little memory left"),
        (_share("a", "gpu-1"), _share("b", "gpu-1", adminAccess=True), ""),
        (_share("a", "gpu-1"), _share("b", "gpu-2"), ""),
        (_share("a", "gpu-1"), _share("b", "gpu-3"), "needs slices of card"),
    ],
)
def test_shares_and_partitions_clash_only_when_they_exceed_their_device(mine, theirs, why):
    def counters(amount):
        return {"counters": {"slices": {"value": amount}}}

    parts = [
        gpu(n, consumesCounters=[{"counterSet": "card", **counters(each)}]) for n, each in enumerate("347", 1)
    ]
    catalog = Catalog(
        [
            version_record(SETTING, "1.36"),
            *objects(
                node("n1"),
                gpu_slice("n1", [gpu(0, allowMultipleAllocations=True), *parts], slices=2),
                gpu_slice(
                    "n1", 0, name="counters", slices=2, sharedCounters=[{"name": "card", **counters("7")}]
                ),
            ),
        ]
    )
    one, other = objects(mine, theirs)
    found = claim_checks.contested(claim_checks.devices_at(catalog, "n1"), one, [other])
    assert (why in found, bool(found)) == (True, bool(why))


@pytest.mark.parametrize(
    ("minor", "expected"),
    [
        (32, [("FromClass", None)] * 2 + [("FromClaim", ["a", "b"])]),
        (34, [("FromClass", ["a", "b"])] + [("FromClaim", ["a", "b"])] * 2),
    ],
)
def test_drivers_config_is_copied_as_each_release_does(minor, expected):
    manifest = allocated(claim("two", request("a"), request("b")), "n1", "gpu-0", "gpu-1")
    manifest["status"]["allocation"]["devices"]["results"][1]["request"] = "b"
    opaque = {"opaque": {"driver": DRIVER, "parameters": {}}}
    served = {"spec": {"devices": {"config": [opaque | {"requests": ["a", "b"]}]}}}
    body = allocation_body(*objects(manifest), served, lambda name: [opaque], Release(minor))
    assert [(each["source"], each.get("requests")) for each in body["devices"]["config"]] == expected


def test_init_containers_are_mapped_to_the_devices_that_they_borrow():
    starters = [container("small", "1"), container("middle", "3"), container("large", "4")]
    made = claim("made", request("container-2-request-0", 2), request("container-3-request-0", 2))
    given = {
        type(each): each
        for each in objects(pod("a", initContainers=starters, containers=[container("main", "2")]), made)
    }
    mappings = extended_claim_status(given[Pod], given[ResourceClaim])["requestMappings"]
    assert [(each["containerName"], each["requestName"][10]) for each in mappings] == [
        ("small", "3"),
        ("middle", "3"),
        ("middle", "2"),
        ("large", "3"),
        ("large", "2"),
        ("main", "3"),
    ]


@pytest.mark.parametrize("entry", [claims("own"), claims()], ids=["named", "from a template"])
def test_a_pod_that_was_reserved_without_its_claims_is_not_bound(drain, monkeypatch, entry):
    """An earlier release kept only the entries' names, and the first list after an upgrade has the rest."""
    real, (given,) = Managed(monkeypatch), entry["resourceClaims"]
    real.sees(node("n1"), ours("plain"))
    stored = real._served(ours("a", **entry)).obj
    real.knows(replace(stored, spec=replace(stored.spec, resource_claims=(PodResourceClaim(given["name"]),))))
    drain()
    real.sees(device_class(), gpu_slice("n1"), claim("own"), ours("a", **entry))
    assert real.send() == ["bind plain"]
    assert real.refusals()[0].endswith(f"no devices were reserved for its claim {given['name']}")
