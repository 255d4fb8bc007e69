"""The dashboard as a signed-in browser meets it, in the test's own process."""

import re
from html import unescape

from django.test import Client

from tests.support.callers import user


class Visitor:
    def __init__(self, role="operator", cluster="prod"):
        self.client = Client(headers={"Accept": "text/html"})
        self.client.force_login(user(role))
        self.base = f"/clusters/{cluster}/"

    def get(self, route="", status=200, **query):
        response = self.client.get(self.base + route, query)
        assert response.status_code == status
        return response

    def post(self, route, status=200, **form):
        response = self.client.post(self.base + route, form, follow=True)
        assert response.status_code == status
        return response

    def read(self, route="", **query):
        return words(self.get(route, **query))

    def submit(self, route, **form):
        return words(self.post(route, **form))


def words(response):
    """What a reader sees, on one line."""
    inline = re.sub(r"</?(?:wbr|span class=\"namespace\"|code)>|(?<=/)</span>", "", response.text)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", inline)).split())
