"""The dashboard as a signed-in browser meets it, in the test's own process."""

import re
from html import unescape
from html.parser import HTMLParser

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


class _Inputs(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._open = {}, None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag in ("select", "textarea"):
            self._open = self.values.setdefault(attrs["name"], [])
            self._open.append("")
        elif tag == "option" and "selected" in attrs:
            self._open[-1] = attrs["value"]
        elif tag == "input" and attrs["type"] in ("checkbox", "radio"):
            if "checked" in attrs:
                self.values.setdefault(attrs["name"], []).append(attrs.get("value", "on"))
        elif tag == "input" and attrs["type"] not in ("hidden", "file"):
            self.values.setdefault(attrs["name"], []).append(attrs.get("value") or "")

    def handle_data(self, data):
        if self.lasttag == "textarea" and self._open is not None:
            self._open[-1] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag == "textarea":
            self._open = None


def inputs(response):
    """What a browser would send from the page's forms, by name."""
    parser = _Inputs()
    parser.feed(response.text)
    return parser.values


def words(response):
    """What a reader sees, on one line."""
    inline = re.sub(r"</?(?:wbr|span class=\"namespace\"|code)>|(?<=/)</span>", "", response.text)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", inline)).split())
