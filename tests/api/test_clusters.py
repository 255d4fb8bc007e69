import pytest

from tests.support.builders import node, pod

CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - name: NodeResourcesFit
        args: {scoringStrategy: {type: MostAllocated}}
"""


def test_a_cluster_is_made_listed_renamed_and_deleted(admin):
    made = admin.post("clusters/", {"name": "prod", "seed": 7}, 201)
    assert (made["kind"], made["revision"], made["seed"], made["nodes"]) == ("sandbox", 0, 7, 0)
    admin.cluster("prod").apply(node("n1"), pod("p"))
    assert admin.patch("clusters/prod/", {"name": "live"})["pods"]["active"] == 1
    admin.put("clusters/live/", admin.get("clusters/live/"))
    admin.patch("clusters/live/", {"seed": 8}, 400)
    assert admin.column("clusters/") == ["live"]
    admin.delete("clusters/live/")
    assert admin.get("clusters/live/pods/", 404)["detail"] == "There is no cluster live."


def test_a_name_that_is_taken_is_a_conflict(admin, prod):
    admin.post("clusters/", {"name": "prod"}, 409)
    prod.post("fork/", {"name": "prod"}, 409)


@pytest.mark.parametrize("body", [{}, {"name": "A b"}, {"name": "a\0"}, {"name": ["a"]}, [], "name=a", "{"])
def test_a_bad_cluster_is_refused(admin, body):
    admin.post("clusters/", body, 400)
    assert admin.get("clusters/") == {"count": 0, "next": None, "results": []}


def test_a_fork_starts_equal_and_goes_its_own_way(prod):
    prod.apply(node("n1"), node("n2"))
    prod.put("config/", CONFIG)
    prod.post("fork/", {"name": "trial"}, 201)
    trial = prod.cluster("trial")
    trial.delete("nodes/n1/")
    assert (prod.column("nodes/"), trial.column("nodes/")) == (["n1", "n2"], ["n2"])
    assert trial.get("config/")["config"] == prod.get("config/")["config"]


def test_the_config_decides_placements_until_it_is_deleted(prod, drain):
    prod.apply(node("full"), node("empty"), pod("old", nodeName="full"))
    prod.put("config/", CONFIG)
    prod.apply(pod("packed"))
    drain()
    prod.delete("config/")
    prod.apply(pod("spread"))
    drain()
    assert prod.column("pods/", "node") == ["full", "full", "empty"]
    assert prod.get("config/")["config"] is None


@pytest.mark.parametrize(
    ("body", "named"), [(CONFIG.replace("Most", "Mostly"), "scoringStrategy"), ("", "empty")]
)
def test_a_bad_config_is_refused_and_the_running_one_stays(prod, body, named):
    running = prod.put("config/", CONFIG)
    assert named in prod.put("config/", body, 400)["detail"]
    assert prod.get("config/") == running


def test_a_config_may_name_only_allowed_extenders(prod, settings):
    config = CONFIG + "extenders: [{urlPrefix: 'http://127.0.0.1:1/hook', filterVerb: filter}]"
    assert "allow-list" in prod.put("config/", config, 400)["detail"]
    settings.ALLOWED_EXTENDERS = ["http://127.0.0.1:1/"]
    prod.put("config/", config)
