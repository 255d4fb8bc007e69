"""The GraphQL explorer opens on the cluster that one came from."""

import re

from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor, words


def test_the_headers_link_opens_the_explorer_on_that_cluster(db):
    new_cluster("first"), new_cluster("prod")
    visitor = Visitor("viewer")
    [link] = re.findall(r'href="(/graphql/[^"]*)"', visitor.get("drain/").text)
    assert "<option selected>prod</option>" in visitor.client.get(link).text
    assert "There is no cluster gone" in words(visitor.client.get("/graphql/?cluster=gone"))
