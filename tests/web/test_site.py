"""Errors, headers, health checks and metrics."""

from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from prometheus_client import generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.parser import text_string_to_metric_families

from tasks import clusters, disk, histograms
from tests.support.builders import listing, node, pod
from tests.support.callers import Caller, new_cluster, with_token
from tests.support.work import function_calls

pytestmark = pytest.mark.django_db


@pytest.fixture
def site(db):
    client = with_token("admin")
    client.raise_request_exception = False
    return Caller(client, "/")


def failing_with(error):
    def fail(*_):
        raise error

    return connection.execute_wrapper(fail)


def test_unknown_routes_and_methods_are_problem_documents(site):
    assert "/api/docs/" in site.get("api/v2/", 404)["detail"]
    assert "/api/v1/clusters/" in site.post("api/v1/clusters", {"name": "a"}, 404)["detail"]
    for route in ("api/v1/clusters/", "metrics"):
        site.delete(route, 405)
        assert "GET" in site.client.delete(f"/{route}")["Allow"]


def test_a_browser_gets_an_error_page_in_which_the_address_stays_text(site):
    response = site.client.get("/clusters/<b>/", headers={"Accept": "text/html"})
    assert response.status_code == 404
    assert "There is no cluster &lt;b&gt;." in response.text


def test_while_the_database_is_down_the_site_is_alive_but_answers_503(site):
    with failing_with(OperationalError("connection refused")):
        site.get("healthz")
        for route in ("readyz", "api/v1/clusters/", "metrics"):
            site.get(route, 503)
        assert site.client.get("/", headers={"Accept": "text/html"}).status_code == 503
    site.get("readyz")


def test_a_fault_is_a_500_that_gives_nothing_away(site):
    with failing_with(RuntimeError("hunter2")):
        assert "hunter2" not in str(site.get("api/v1/clusters/", 500))


def test_only_health_checks_answer_to_any_host_name():
    client = Client(headers={"Host": "pod.example.com"})
    assert [client.get(probe).status_code for probe in ("/healthz", "/readyz")] == [200, 200]
    assert "STOWAGE_ALLOWED_HOSTS" in Caller(client, "/").get("sign-in/", 400)["detail"]


def test_pages_allow_no_foreign_or_inline_code_and_are_not_cached(client):
    headers = client.get("/sign-in/").headers
    assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]
    assert "no-store" in headers["Cache-Control"]


def test_metrics_count_what_happened_even_after_the_history_is_deleted(site, drain):
    prod = new_cluster("prod", node("n1"), pod("a"), pod("b"), pod("big", cpu="9"))
    drain()
    prod.delete(f"attempts/{prod.column('attempts/', 'id')[0]}/")
    families = text_string_to_metric_families(site.client.get("/metrics").text)
    figures = {(each.name, *each.labels.values()): each.value for f in families for each in f.samples}
    expected = {
        ("scheduler_pending_pods", "prod", "unschedulable"): 1,
        ("scheduler_pending_pods", "prod", "active"): 0,
        ("scheduler_schedule_attempts_total", "prod", "default-scheduler", "scheduled"): 2,
        ("scheduler_schedule_attempts_total", "prod", "default-scheduler", "unschedulable"): 1,
        ("stowage_pods", "prod", "bound"): 2,
        ("stowage_nodes", "prod"): 1,
        ("stowage_revision", "prod"): prod.get()["revision"],
        ("stowage_scheduler_lag_revisions", "prod"): 0,
        ("stowage_workers", "binding"): 0,
    }
    assert {name: figures.get(name) for name in expected} == expected


def test_more_clusters_add_no_query_and_no_work_for_each_bucket(site):
    def cost_with(names):
        for name in names:
            cluster = clusters.create(name)
            for plugin in range(20):
                histograms.observe(cluster.pk, histograms.PLUGIN, ("Filter", f"p{plugin}", "Success"), 0.001)
        histograms.flush()
        site.client.get("/metrics")
        with CaptureQueriesContext(connection) as queries:
            calls, response = function_calls(lambda: site.client.get("/metrics"))
        return len(queries), calls, response.content.count(b"_bucket{")

    one, many = cost_with(["first"]), cost_with(f"c{number}" for number in range(20))
    more_queries, more_calls, more_buckets = (after - before for before, after in zip(one, many, strict=True))
    assert (more_queries, more_buckets) == (0, 20 * 20 * 21)
    assert more_calls < 4 * more_buckets  # Through prometheus_client, a bucket takes about 70.


def test_histograms_read_as_prometheus_client_would_write_them(site):
    spec, labels = histograms.ATTEMPT, ('100% "odd"\\\né', "scheduled")
    cluster = clusters.create("prod")
    for seconds in (0.0005, 0.003, 99):
        histograms.observe(cluster.pk, spec, labels, seconds)
    histograms.flush()
    family = HistogramMetricFamily(spec.name, spec.meaning, labels=["cluster", *spec.labels])
    buckets = [(str(bound), 1 if bound < 0.003 else 2) for bound in spec.bounds]
    family.add_metric(["prod", *labels], [*buckets, ("+Inf", 3)], 0.0005 + 0.003 + 99)
    assert generate_latest(SimpleNamespace(collect=lambda: [family])) in site.client.get("/metrics").content


@pytest.mark.embedded
@pytest.mark.django_db(transaction=True)
def test_a_write_that_finds_no_room_says_so_and_stores_nothing(site):
    prod = Caller(site.client).cluster(clusters.create("prod").name)
    nodes = listing(*(node(f"n{number}") for number in range(500)))
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA max_page_count = 1")  # SQLite rounds it up to the present size.
    try:
        assert "disk is full" in prod.post("objects/", nodes, 503)["detail"]
        assert prod.column("nodes/") == []
    finally:
        connection.close()
    prod.post("objects/", nodes)


@pytest.mark.embedded
def test_readiness_follows_the_free_space_of_the_data_folder(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(disk, "LEAST_FREE_BYTES", 2**62)
        assert "disk is full" in site.get("readyz", 503)["detail"]
        site.get("healthz")
    site.get("readyz")
