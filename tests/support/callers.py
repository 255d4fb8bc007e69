"""Clients of the site that run in the test's own process."""

import json

from django.test import Client

from api.accounts.credentials import issue_token
from api.accounts.models import User
from tests.support.builders import listing

PASSWORD = "stern-of-the-ship"


def user(role, username=None):
    return User.objects.get_or_create(username=username or role, role=role)[0]


def bearer(secret):
    return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})


def with_token(role):
    return bearer(issue_token(user(role), "test")[1])


class Caller:
    """Calls the routes under a prefix. Each call names the status it expects, and returns the JSON reply."""

    def __init__(self, client, prefix="/api/v1/"):
        self.client = client
        self.prefix = prefix

    def call(self, method, route, body, status, content_type="application/json", **options):
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        response = self.client.generic(method, self.prefix + route, body, content_type, **options)
        content = response.getvalue()
        assert response.status_code == status, content
        if status >= 400:
            assert response["Content-Type"] == "application/problem+json"
            assert json.loads(content)["status"] == status
        return json.loads(content) if content else None

    def get(self, route="", status=200):
        return self.call("GET", route, "", status)

    def post(self, route, body="", status=200, **options):
        return self.call("POST", route, body, status, **options)

    def put(self, route, body, status=200):
        return self.call("PUT", route, body, status)

    def patch(self, route, body, status=200):
        return self.call("PATCH", route, body, status, "application/merge-patch+json")

    def delete(self, route="", status=204):
        return self.call("DELETE", route, "", status)

    def column(self, route, field="name"):
        return [row[field] for row in self.get(route)["results"]]

    def cluster(self, name):
        return Caller(self.client, f"/api/v1/clusters/{name}/")

    def apply(self, *manifests):
        return self.post("objects/", listing(*manifests))


def new_cluster(name="prod", *manifests):
    """An operator's calls to a new cluster."""
    root = Caller(with_token("operator"))
    root.post("clusters/", {"name": name}, 201)
    cluster = root.cluster(name)
    if manifests:
        cluster.apply(*manifests)
    return cluster
