"""Devices and claims through REST, GraphQL and the dashboard."""

import re
from urllib.parse import urlencode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from strawberry.utils.str_converters import to_camel_case

from api import filters
from tests.api.graphql.asking import Asker, in_cluster
from tests.support.builders import node
from tests.support.callers import new_cluster, with_token
from tests.support.device_lab import H100, LARGE, MIG, NIC, device_lab
from tests.support.devices import DRIVER, gpu_slice, holder
from tests.web.dashboard.visiting import Visitor

FILTERS = {
    "devices": {
        "search": "ML/NOTE",
        "driver": NIC,
        "pool": "mig",
        "node": "big",
        "network": True,
        "device_class": MIG,
        "model": H100,
        "state": "blocked",
        "namespace": "ml",
        "claim": "ml/train",
        "pod": "shop/stream",
    },
    "resource-claims": {
        "search": "ML/P",
        "name": "half",
        "namespace": "shop",
        "state": "waiting",
        "device_class": NIC,
        "device": f"{DRIVER}/big/gpu-1",
        "pod": "ml/pretrain",
    },
}


@pytest.fixture
def lab(drain):
    cluster = new_cluster("prod", *device_lab())
    drain()
    return cluster


@pytest.fixture
def ask(lab):
    return Asker(with_token("viewer"))


def test_rest_lists_devices_claims_and_totals(lab):
    (device,) = lab.get("devices/?pod=ml/notebook")["results"]
    assert (device["id"], device["classes"]) == (f"{DRIVER}/mig/gpu-0-mig-0", [MIG])
    assert device["attributes"]["profile"] == "3g.20gb"
    assert device["capacity"] == [{"name": "memory", "total": "20Gi", "consumed": "20Gi"}]
    assert lab.column("devices/?state=free&state=tainted&network=false&page_size=2&page=2") == ["gpu-0-mig-1"]
    assert "state" in lab.get("devices/?state=idle", 400)["detail"]

    (waiting,) = lab.get("resource-claims/?state=waiting")["results"]
    assert (waiting["key"], waiting["waiting_pods"]) == ("ml/pair", ["ml/pretrain"])
    assert [each["free"] for each in lab.column("device-classes/", "counts")] == [1, 1, 0]
    assert H100 in lab.column("device-models/", "model")
    assert lab.get("gpus/")["claim_devices"]["total"] == 9

    assert lab.column("objects/?kind=DeviceClass") == [DRIVER, MIG, NIC]
    assert (
        lab.get("objects/ResourceClaim/ml/train/")["manifest"]["status"]["reservedFor"][0]["name"] == "train"
    )
    (entry,) = lab.get("pods/ml/train/describe/")["claims"]
    assert [each["device"] for each in entry["claim"]["devices"]] == ["gpu-0", "gpu-1"]
    assert [each["pool"] for each in lab.get("nodes/big/describe/")["devices"]] == [*["big"] * 4, "fabric"]


def test_every_filter_selects_the_same_in_rest_and_graphql(lab, ask):
    for route, field, kind in (
        ("devices", "devices", "Device"),
        ("resource-claims", "resourceClaims", "Claim"),
    ):
        assert FILTERS[route].keys() == getattr(filters, f"{kind}FilterSet").base_filters.keys()
        query = f"query ($filter: {kind}Filter)" + in_cluster(
            f"{field}(filter: $filter) {{ results {{ name }} }}"
        )
        count = lab.get(f"{route}/")["count"]
        for name, value in FILTERS[route].items():
            expected = lab.column(f"{route}/?{urlencode({name: 'true' if value is True else value})}")
            assert 0 < len(expected) < count, name
            given = {to_camel_case(name): value.upper() if name == "state" else value}
            found = ask.data(query, filter=given)["cluster"][field]["results"]
            assert [each["name"] for each in found] == expected, name


def test_graphql_leads_between_nodes_devices_claims_and_pods(ask):
    found = ask("""
        node(name: "big") {
          devices(filter: {state: [TAINTED]}) { results { taints } }
          networkDevices { results { state node { name } capacity { consumed }
            holders { results { consumed claim { name } pods { results { name } } } } } }
        }
        pod(namespace: "ml", name: "train") {
          devices { results { name } }
          resourceClaims { claim { state requests { count } devices { device { node { name } } } } }
        }
        resourceClaim(namespace: "ml", name: "pair") { waitingPods { results { name } } }
        deviceClasses(search: "mig") { results { counts { total free } claims { results { name } } } }
        deviceModels { totalCount }""")
    shares = [("backup", "15G"), ("stream", "10G")]
    holders = [{"consumed": {"bandwidth": amount}, "claim": name, "pods": [name]} for name, amount in shares]
    assert found["node"] == {
        "devices": [{"taints": ["xid=79:NoSchedule"]}],
        "networkDevices": [
            {"state": "SHARED", "node": None, "capacity": [{"consumed": "25G"}], "holders": holders}
        ],
    }
    claim = {"state": "RESERVED", "requests": [{"count": 2}], "devices": [{"device": {"node": "big"}}] * 2}
    assert found["pod"] == {"devices": ["gpu-0", "gpu-1"], "resourceClaims": [{"claim": claim}]}
    assert found["resourceClaim"] == {"waitingPods": ["pretrain"]}
    assert found["deviceClasses"] == [{"counts": {"total": 2, "free": 1}, "claims": ["half"]}]
    assert found["deviceModels"] == {"totalCount": 4}

    cursor = ask("devices(first: 8) { pageInfo { endCursor } }")["devices"]["pageInfo"]["endCursor"]
    assert ask(f'devices(after: "{cursor}") {{ results {{ name }} }}') == {"devices": ["link-0"]}


def test_the_gpu_page_is_right_on_a_cluster_with_only_claims(lab):
    visitor = Visitor()
    page = visitor.read("batch/")
    assert "No GPUs" not in page
    assert "GPUs allocated" not in page
    assert "Devices in use 44% 4 of 9, 2 free Claims waiting 1 of 6 claims" in page
    assert "big 2 of 4 in use · 1 tainted" in page
    assert "gpu-0, gpu-1 ml/train" in page
    assert "Reached from topology.kubernetes.io/zone=a" in page
    assert "bandwidth 25G of 100G" in page
    assert re.search(
        rf"Pods ml/pair waiting gpu: 2 of {DRIVER} {re.escape(LARGE)} Pending: ml/pretrain 0/3", page
    )

    def shown(**query):
        context = visitor.get("batch/", **query).context
        cells = [device.name for card in context["device_cards"] for device, _ in card.cells]
        return cells, [claim.name for claim, _ in context["claims"]]

    assert shown(state="free", claim="ml/tr") == (["gpu-2", "gpu-0-mig-1"], ["train"])
    assert shown(**{"class": MIG, "claim-state": "waiting"}) == (["gpu-0-mig-0", "gpu-0-mig-1"], ["pair"])
    assert shown(product=H100, ns="shop") == (["gpu-2", "gpu-3"], ["backup", "stream", "spare"])
    assert "give one of allocated" in visitor.read("batch/", state="idle")


def test_the_other_pages_show_devices_too(lab):
    visitor, resource = Visitor(), f"deviceclass.resource.kubernetes.io/{DRIVER}"
    assert f"{DRIVER} devices 2 of 6, 1 free" in visitor.read()
    assert "Too little memory of gpu-0 is left beside gpu-0-mig-0." in visitor.read("nodes/mig/")
    assert f"ml/train reserved gpu: 2 of {DRIVER} big: gpu-0, gpu-1 {H100}" in visitor.read("pods/ml/train/")
    assert "ResourceClaims 1 shop/spare" in visitor.read("search/", q="resourceclaim/spa")

    assert "Fullest nodes Devices big 50%" in visitor.read("placements/", resource=resource)
    big = visitor.get("map.json", resource=resource).json()["groups"][0]["nodes"][0]
    assert (big["allocatable"][0], big["requested"][0]) == (4, 2)
    assert {each["key"]: each["requests"][0] for each in big["residents"]}["ml/train"] == 2


def test_the_number_of_queries_does_not_grow_with_the_devices(lab, ask):
    visitor = Visitor()
    nested = (
        "devices { results { node { name } holders(first: 2) { results { pods { results { state } } } } } }"
    )

    def count():
        visitor.get("batch/")
        with CaptureQueriesContext(connection) as queries:
            visitor.get("batch/"), lab.get("devices/"), lab.get("resource-claims/"), ask(nested)
        return len(queries)

    before = count()
    names = [f"n{number}" for number in range(4)]
    lab.apply(*(each for name in names for each in (node(name), gpu_slice(name, 2), *holder(name, name))))
    assert count() == before


def test_the_gpu_page_lists_nodes_page_by_page_in_order_of_number(db):
    names = [f"n{number}" for number in range(14)]
    slices = (gpu_slice(name, 3) for name in names)
    new_cluster("prod", *map(node, names), *slices, *holder("all", "n13", "gpu-0", "gpu-1", "gpu-2"))
    page = Visitor().read("batch/", **{"device-nodes": 2})
    assert re.search("Filter devices n12 0 of 3 .* n13 3 of 3 .* 3 devices default/all 13 to 14 of 14", page)
