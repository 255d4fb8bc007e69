"""Errors, headers, health checks and metrics."""

import pytest
from django.db import OperationalError, connection
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from tests.support.builders import node, pod
from tests.support.callers import Caller, new_cluster, with_token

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
