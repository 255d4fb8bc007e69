import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from kubernetes.config import incluster_config

from scheduler_core.manifests import read_bytes
from scheduler_core.manifests.declarations import served_kinds
from scheduler_core.objects.kinds import KINDS, from_stored
from scheduler_core.objects.meta import api_group, plural_of
from tasks.live import listing
from tasks.live.client import ApiClient, Credentials
from tests.live.proxy import faulty
from tests.support.builders import deployment, node, pod, resource
from tests.support.jobs import cluster_queue
from tests.support.real_cluster import MIRROR, custom_resource
from tests.support.service import until

pytestmark = pytest.mark.tools

SECRET = "hunter2-in-an-env-value"
TABLES = {"Node": "store_node", "Pod": "store_pod", "PriorityClass": "store_priorityclass"}
DRAIN = {"changes": [{"drain": {"node": "n1"}}]}
COMPARED = "nodes,pods,priorityclasses,namespaces,services,deployments"


def secretive(name, **spec):
    manifest = pod(name, annotations={"notes": SECRET}, **spec)
    manifest["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": SECRET}]
    return manifest


def stored(service, real):
    rows = [
        (kind, each)
        for kind, table in TABLES.items()
        for (each,) in service.rows(real.name, "document", table)
    ]
    rows += service.rows(real.name, "kind, document", "store_otherobject")
    return {obj.ref: obj for obj in (from_stored(kind, document) for kind, document in rows)}


def assert_equal_to_server(service, real, plane):
    """Against what kubectl dumps, read as any file is."""
    ((key,),) = service.query(f"SELECT hash_key FROM store_cluster WHERE name = '{real.name}'")
    dump = plane.kubectl("get", COMPARED, "-A", "-o", "json").encode()
    expected = {each.ref: each for each in read_bytes(dump, "dump", hash_key=bytes.fromhex(key)).objects}
    kinds = {ref.kind for ref in expected}
    until(
        lambda: {ref: obj for ref, obj in stored(service, real).items() if ref.kind in kinds} == expected,
        pause=0.2,
    )


def ask(real):
    return real.client.post(f"{real.path}/what-if/", json=pod("trial")).raise_for_status().json()


def stowage(*arguments, program="stowage", **environment):
    command = [Path(sys.executable).parent / program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_a_mirror_outlasts_a_restart_and_an_expired_watch_and_never_writes(service, plane, real):
    plane.create(node("n1"), node("n2"), deployment("web", 2), secretive("placed", nodeName="n1"))
    plane.create(pod("ours", schedulerName="stowage"), pod("doomed"))
    real.start()
    assert_equal_to_server(service, real, plane)
    assert (ask(real)["placements"][0]["node"], real.status()["warnings"]) == ("n2", [])

    with plane.api_server_down():
        until(lambda: real.status()["stale"], pause=0.2)
        assert any("stale" in each for each in ask(real)["warnings"])
        assert "stale" in real.client.get(f"{real.path}/pods/default/placed/describe/").text
    plane.create(node("n3"))
    plane.kubectl("cordon", "n1")
    assert_equal_to_server(service, real, plane)
    until(lambda: not real.status()["stale"], pause=0.2)

    # While it is frozen its watches end, and the server that it wakes to has forgotten these changes.
    real.replicas[0].send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    plane.api.remove(pod("doomed"))
    plane.create(pod("missed", nodeName="n3"))
    with plane.api_server_down():
        logged = len(service.output())
    real.replicas[0].send_signal(signal.SIGCONT)
    assert_equal_to_server(service, real, plane)
    assert "Listing Pod again: too old resource version" in service.output()[logged:]

    assert {each["verb"] for each in plane.requests_of(MIRROR)} == {"get", "list", "watch"}
    assert "ours" not in plane.placements()
    assert real.rows("queue") == real.rows("attempts") == []
    assert SECRET not in repr(stored(service, real)) + service.output()


def test_a_mirror_takes_only_what_it_can_use_and_forks_to_a_sandbox(service, plane, real):
    plane.create(node("n1"), pod("waiting"))
    real.start()
    before = real.client.get(f"{real.path}/").json()["revision"]
    plane.api.patch(node("n1"), {"metadata": {"annotations": {"heartbeat": "1"}}})
    link = resource(
        "stowage.dev/v1alpha1",
        "TopologyLink",
        "bad",
        spec={"ends": [{"node": "n1"}, {"switch": "s"}], "latency": "soon"},
    )
    plane.create(link)
    until(lambda: any("TopologyLink bad" in each for each in real.status()["warnings"]), pause=0.2)
    # The link is recorded as unreadable, and the heartbeat changes nothing.
    until(lambda: real.client.get(f"{real.path}/").json()["revision"] > before, pause=0.2)
    assert real.client.get(f"{real.path}/").json()["revision"] == before + 1
    assert (ask(real)["verdict"], ask(real)["warnings"]) == ("yes", [])
    plane.api.remove(link)

    # A CRD that comes later, at a version that is not ours.
    plane.create(custom_resource("kueue.x-k8s.io", "v1beta1", "ClusterQueue", "clusterqueues", "Cluster"))
    plane.kubectl("wait", "--for=condition=Established", "crd/clusterqueues.kueue.x-k8s.io")
    plane.create(cluster_queue("team", "4", version="kueue.x-k8s.io/v1beta1")[0])
    until(lambda: any(ref.key == "team" for ref in stored(service, real)), pause=0.2)
    until(lambda: real.status()["warnings"] == [])

    assert real.client.post(f"{real.path}/objects/", json=node("n9")).status_code == 409
    assert real.client.delete(f"{real.path}/").status_code == 409
    real.client.post(f"{real.path}/fork/", json={"name": "forked"}).raise_for_status()
    until(lambda: real.client.get("/api/v1/clusters/forked/pods/default/waiting/").json()["node"] == "n1")
    assert real.stop() == [0]
    assert real.client.delete(f"{real.path}/").status_code == 204


def test_a_forbidden_kind_makes_a_drain_unknown_and_a_busy_server_is_waited_for(plane, real):
    asked = []

    def fault(method, path):
        if path.startswith("/api/v1/nodes?limit"):
            asked.append(time.monotonic())
            return 429 if len(asked) == 1 else None
        return 403 if "poddisruptionbudgets" in path else None

    plane.create(node("n1"))
    with faulty(plane, fault) as url:
        real.start(kubeconfig=plane.kubeconfig(MIRROR, server=url))
        assert (ask(real)["verdict"], ask(real)["warnings"]) == ("yes", [])
        drained = real.client.post(f"{real.path}/what-if/", json={"scenario": DRAIN}).json()
        assert [each["subject"] for each in drained["unknowns"]] == ["PodDisruptionBudget"]
        assert "grant `list`" in real.client.get(f"{real.path}/live/").json()["warnings"][0]
        real.stop()
    assert asked[1] - asked[0] >= 1


@pytest.mark.parametrize("flags", [[], ["--manage"]], ids=["mirror", "managed"])
def test_a_wrong_token_is_reported_until_the_right_one_is_given(service, plane, real, flags):
    kubeconfig = plane.kubeconfig("stranger", user={"token": "wrong"})
    real.replicas.append(service.spawn("connect", real.name, "--kubeconfig", kubeconfig, *flags))
    assert "does not accept the credentials" in until(lambda: real.status().get("error"), 60, pause=0.1)
    assert "401 Unauthorized" in real.status()["warnings"][1]
    real.stop()
    assert real.start(*flags).status()["error"] == ""


def test_the_command_line_reads_a_real_cluster_through_an_exec_plugin(plane, real, tmp_path):
    plane.create(node("n1"), node("n2"), secretive("placed", nodeName="n1"))
    version = "client.authentication.k8s.io/v1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": plane.token(MIRROR)}}
    plugin = {"apiVersion": version, "command": "echo", "args": [json.dumps(credential)]}
    kubeconfig, dump, trial = (
        plane.kubeconfig(MIRROR, user={"exec": plugin}),
        tmp_path / "dump",
        tmp_path / "pod",
    )
    trial.write_text(json.dumps(pod("trial")))

    saved = stowage("snapshot", "--kubeconfig", kubeconfig, "-o", dump)
    assert (saved.returncode, saved.stderr) == (0, "")
    assert SECRET not in dump.read_text()
    answers = [
        stowage("whatif", "-o", "json", "--cluster", dump, trial),
        stowage("whatif", "-o", "json", "--kubeconfig", kubeconfig, trial),
        stowage("whatif", "-o", "json", trial, program="kubectl-stowage", KUBECONFIG=kubeconfig),
    ]
    assert [json.loads(each.stdout)["placements"][0]["node"] for each in answers] == ["n2"] * 3

    refused = stowage("snapshot", "--kubeconfig", plane.kubeconfig(MIRROR, user={"token": "wrong"}))
    assert (refused.returncode, "Unauthorized" in refused.stderr) == (2, True)


def test_a_client_certificate_is_credential_enough(plane, real):
    plane.create(node("n1"))
    saved = stowage("snapshot", "--kubeconfig", plane.kubeconfig(MIRROR, user=plane.certificate(MIRROR)))
    assert (saved.returncode, saved.stderr, '"n1"' in saved.stdout) == (0, "", True)


def test_a_list_is_paged_and_starts_over_when_its_pages_expire(plane, real, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    plane.create(*(node(f"n{n}") for n in range(5)))
    pages = []

    def fault(method, path):
        pages.append(path)
        return 410 if len(pages) == 5 else None

    with faulty(plane, fault) as url:
        client = ApiClient(Credentials(plane.kubeconfig(MIRROR, server=url)))
        for _ in range(2):
            items, _ = listing.list_all(client, KINDS["Node"], "/api/v1/nodes", b"")
            assert [each.ref.key for each in items] == [f"n{n}" for n in range(5)]
    assert ["continue" in each for each in pages] == [False, True, True, False, True, False]


def test_a_pods_service_account_serves_as_credentials(plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(plane.token(MIRROR))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.folder / "apiserver.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])
    bundle = listing.read_cluster(ApiClient(Credentials(None)))
    assert ("stowage-connect" in {each.name for each in bundle.objects}, bundle.warnings) == (True, [])


def test_a_declared_kind_is_followed_and_saved_without_secrets(plane, real):
    plane.create(custom_resource("argoproj.io", "v1alpha1", "Rollout", "rollouts"), node("n1"))
    plane.kubectl("wait", "--for=condition=Established", "crd/rollouts.argoproj.io")
    manifest = deployment("web", 2) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    manifest["spec"]["template"]["spec"] = secretive("p")["spec"]
    plane.create(manifest)
    real.start()
    kept = f"{real.path}/objects/CustomResource/default/rollout.argoproj.io.web/"
    assert ("app:1" in real.client.get(kept).text, SECRET in real.client.get(kept).text) == (True, False)
    saved = stowage("snapshot", "--kubeconfig", plane.kubeconfig(MIRROR), "-o", "-").stdout
    assert ("rollout.argoproj.io.web" in saved, SECRET in saved) == (True, False)
    plane.kubectl("delete", "crd/rollouts.argoproj.io")
    until(lambda: "app:1" not in real.client.get(kept).text)


def test_the_mirrors_role_names_every_kind_and_nothing_else(plane):
    role = plane.api.call("GET", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{MIRROR}")
    granted = {(rule["apiGroups"][0], each) for rule in role["rules"] for each in rule["resources"]}
    assert granted == {(api_group(each.api_version), plural_of(each.kind)) for each in served_kinds()}
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"list", "watch"}
