"""A GraphQL client in the test's own process, and the cluster that docs/reference/graphql.md describes."""

from tests.support.builders import ZONE, node, spread
from tests.support.networks import app, link, term


def two_zones():
    """n1 and n2 under switch a in zone east, n3 and n4 under b in west. api holds 4G of the 10G trunk."""
    evenly = {"topologySpreadConstraints": [spread(ZONE, {"app": "web"})]}
    return [
        *(node(f"n{number}", zone="east" if number < 3 else "west") for number in range(1, 5)),
        *(link(f"n{number}", "ab"[number > 2], bandwidth="25G") for number in range(1, 5)),
        link("a", "b", "100us", "10G"),
        app("db", on="n3"),
        app("api", term("db", minBandwidth="4G"), on="n1"),
        app("web-1", on="n1", **evenly),
        app("web-2", on="n2", **evenly),
    ]


class Asker:
    def __init__(self, client):
        self.client = client

    def post(self, query, **variables):
        return self.client.post("/graphql/", {"query": query, "variables": variables}, "application/json")

    def data(self, query, **variables):
        reply = self.post(query, **variables).json()
        assert "errors" not in reply, reply["errors"]
        return reply["data"]

    def __call__(self, fields, cluster="prod"):
        """The cluster's fields, with each page that holds only `results` as a plain list."""
        return plain(self.data(in_cluster(fields, cluster))["cluster"])

    def error(self, query, **variables):
        """The status, and the first error's code and message."""
        response = self.post(query, **variables)
        error = response.json()["errors"][0]
        return response.status_code, error["extensions"]["code"], error["message"]


def in_cluster(fields, cluster="prod"):
    return f'{{ cluster(name: "{cluster}") {{ {fields} }} }}'


def plain(value):
    """Also reduces an object that has only a name to that name."""
    if isinstance(value, list):
        return list(map(plain, value))
    if not isinstance(value, dict):
        return value
    if list(value) in (["results"], ["name"]):
        return plain(*value.values())
    return {name: plain(each) for name, each in value.items()}
