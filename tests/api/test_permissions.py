"""Every route, for each role and for none. The routes come from the URL map, so a new one is covered too."""

import re

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from tasks import clusters
from tests.support.callers import Caller, user, with_token

pytestmark = pytest.mark.django_db

ROLES = ["viewer", "operator", "admin"]
OPEN = {"/sign-in/", "/sign-in/<code>/"}
QUESTION = re.compile(
    r"/(what-if|scenarios|drain|capacity|capacity/nodes|outages|rebalancing|compare|results/<int:id>)/$"
    r"|/fixes/|/analyses/(?!.*/apply/)"
)
"""The routes that a viewer may post to."""


def routes(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(entry.pattern)
        yield from (
            routes(entry.url_patterns, route) if isinstance(entry, URLResolver) else [(route, entry.callback)]
        )


def calls():
    """A REST view lists its methods. Any other is tried with both that a browser has."""
    for route, view in routes():
        methods = getattr(view, "actions", ["get", "post"])
        yield from ((method.upper(), route) for method in list(methods) if method != "head")


def least_role(method, route):
    if route.startswith(("/api/v1/users/", "/api/v1/tokens/")):
        return "admin"
    if method == "GET" or route in ("/graphql/", "/sign-out/"):
        return "viewer"
    if method == "POST" and QUESTION.search(route):
        return "viewer"
    return "admin" if route.endswith("/setup/tokens/") else "operator"


def statuses(client, to_try):
    """In a cluster that exists, so that a view is reached. No call's change is left for the next."""
    clusters.create("0")
    found = {}
    for method, route in to_try:
        with transaction.atomic():
            found[method, route] = client.generic(method, re.sub(r"<.*?>", "0", route)).status_code
            transaction.set_rollback(True)
    assert {"/graphql/", "/metrics", "/clusters/<cluster>/setup/", "/api/v1/me/"} < {
        route for _, route in found
    }
    return found


def test_without_credentials_only_sign_in_answers():
    every = [(method, route) for route, _ in routes() for method in ("GET", "POST", "PUT", "PATCH", "DELETE")]
    assert {route for (_, route), status in statuses(Client(), every).items() if status != 401} == OPEN


@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_refused_exactly_what_is_above_it(role):
    found = statuses(with_token(role), (call for call in calls() if call[1] not in OPEN))
    served = {call: status for call, status in found.items() if status != 405}
    above = {call for call in served if ROLES.index(least_role(*call)) > ROLES.index(role)}
    assert {call for call, status in served.items() if status in (401, 403)} == above
    assert max(served.values()) < 500


@pytest.mark.parametrize("header", ["Bearer wrong", "Bearer", "Bearer é", "Basic YTpi", ""])
def test_a_bad_authorization_header_is_a_401_that_names_the_scheme(header):
    response = Client().get("/api/v1/clusters/", headers={"Authorization": header})
    assert (response.status_code, response["WWW-Authenticate"]) == (401, 'Bearer realm="stowage"')


def test_a_bad_token_is_not_rescued_by_a_session():
    client = Client(headers={"Authorization": "Bearer wrong"})
    client.force_login(user("admin"))
    Caller(client).get("me/", 401)


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded"])
def test_a_write_by_session_needs_the_csrf_token(content_type):
    client = Client(enforce_csrf_checks=True)
    client.force_login(user("operator"))
    client.get("/api/docs/")
    caller, headers = Caller(client), {"X-CSRFToken": client.cookies["stowage_csrf"].value}
    assert "CSRF" in caller.post("clusters/", {"name": "a"}, 403, content_type=content_type)["detail"]
    caller.post("clusters/", {"name": "a"}, 201, content_type=content_type, headers=headers)


@pytest.mark.parametrize("address", ["/", "/metrics", "/graphql/", "/api/schema/"])
def test_a_browser_is_sent_to_sign_in_unless_it_gave_a_token(address):
    browser = Client(headers={"Accept": "text/html"})
    assert browser.get(address).url == f"/sign-in/?next={address}"
    assert browser.get(address, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert browser.get("/api/v1/me/").status_code == 401
