"""A kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra`."""

import json

import pytest
from click.testing import CliRunner

from scheduler_core.objects.errors import InputError
from tasks.live.client import ApiClient, Credentials
from tests.support.builders import node, pod
from tests.support.real_cluster import SCHEDULER, user_of
from tests.support.service import until
from web.main import main

EVERYTHING = {
    "as": "zoë 李",
    "as-uid": "1234",
    "as-groups": ["ops", "a, b"],
    "as-user-extra": {"example.com/50%": ["x", "y"]},
}


def kubeconfigs(folder, **users):
    """Two files, as in KUBECONFIG. The first has a context for each user, and the second has the users."""
    contexts = [{"name": name, "context": {"cluster": "c", "user": name}} for name in users]
    clusters = [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}]
    first = {"current-context": next(iter(users)), "contexts": contexts, "clusters": clusters}
    second = {"users": [{"name": name, "user": {"token": "hunter2", **each}} for name, each in users.items()]}
    (folder / "first").write_text(json.dumps(first))
    (folder / "second").write_text(json.dumps(second))
    return f"{folder / 'first'}:{folder / 'second'}"


def test_the_chosen_context_says_whom_to_act_as(tmp_path):
    paths = kubeconfigs(tmp_path, wide={"as": "", "as-groups": None}, narrow=EVERYTHING | {"as": "ann"})
    assert not Credentials(paths).load().identity_headers
    assert list(Credentials(paths, "narrow").load().identity_headers.items()) == [
        ("Impersonate-User", "ann"),
        ("Impersonate-Uid", "1234"),
        ("Impersonate-Group", "ops"),
        ("Impersonate-Group", "a, b"),
        ("Impersonate-Extra-example.com%2F50%25", "x"),
        ("Impersonate-Extra-example.com%2F50%25", "y"),
    ]


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"as-groups": ["ops"]}, "need `as`"),
        ({"as-uid": "1234"}, "need `as`"),
        ({"as": "ann", "as-groups": "ops"}, "as-groups"),
        ({"as": "ann\n"}, "control character"),
    ],
)
def test_a_bad_impersonation_is_refused_and_never_ignored(tmp_path, user, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        Credentials(kubeconfigs(tmp_path, only=user)).load()
    assert "hunter2" not in str(refusal.value)


@pytest.fixture(scope="module")
def acting(plane):
    """Makes kubeconfigs for an account that may do anything."""
    plane.kubectl("create", "serviceaccount", "wide", "-n", "stowage")
    plane.kubectl(
        "create", "clusterrolebinding", "wide", "--clusterrole=cluster-admin", "--user", user_of("wide")
    )
    return lambda fields: plane.kubeconfig("wide", user={"token": plane.token("wide"), **fields})


@pytest.mark.tools
def test_the_api_server_sees_the_same_user_as_from_kubectl(plane, acting):
    kubeconfig = acting(EVERYTHING)
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    ours = json.loads(ApiClient(Credentials(kubeconfig), writable=True).write("POST", path, {}))["status"]
    theirs = json.loads(plane.kubectl("auth", "whoami", "-o", "json", "--kubeconfig", kubeconfig))["status"]
    assert ours == theirs
    assert (ours["userInfo"]["username"], ours["userInfo"]["extra"]) == (
        "zoë 李",
        EVERYTHING["as-user-extra"],
    )


@pytest.mark.tools
def test_a_command_has_only_the_rights_of_the_impersonated_user(acting, tmp_path):
    (trial := tmp_path / "pod").write_text(json.dumps(pod("trial")))
    for command in (["snapshot"], ["whatif", str(trial)]):
        refused = CliRunner().invoke(main, [*command, "--kubeconfig", acting({"as": "nobody"})])
        assert (refused.exit_code, 'User "nobody" cannot list' in refused.output) == (2, True)


@pytest.mark.tools
def test_every_request_of_a_managed_cluster_is_impersonated(plane, real, acting):
    plane.create(node("n1"), pod("ours", schedulerName="stowage"))
    earlier = len(plane.requests_of("wide"))
    real.start("--manage", kubeconfig=acting({"as": user_of(SCHEDULER)}))
    expected = {
        ("list", "pods"),
        ("watch", "pods"),
        ("create", "pods"),
        ("update", "leases"),
        ("create", "events"),
    }

    def requests():
        return plane.requests_of("wide")[earlier:]

    until(
        lambda: (
            expected <= {(each["verb"], each.get("objectRef", {}).get("resource")) for each in requests()}
        ),
        pause=0.2,
    )
    assert (real.stop(), plane.placements()) == ([0], {"ours": "n1"})
    assert {each.get("impersonatedUser", {}).get("username") for each in requests()} == {user_of(SCHEDULER)}
