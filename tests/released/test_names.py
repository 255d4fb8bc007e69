"""Every name that a release offered is still offered, and its migrations are unedited. New names are fine."""

import re

import pytest
from graphql import build_schema, find_breaking_changes

from tests.released import offered, openapi
from tests.released.releases import broken, lines, unpacked
from tests.support.callers import with_token


def caller_of(fact):
    """The command or function that takes a required flag or argument."""
    return re.split(" [-<]", fact)[0]


def parent_of(fact):
    """The object that holds a required field, or the operation that takes a required parameter."""
    method, path, place = fact.removesuffix(" is required").split(" ", 2)
    holder = place.rpartition(".")[0].strip() if place.startswith("request") else "answers default"
    return f"{method} {path} {holder}"


@pytest.mark.parametrize("file", offered.LISTS)
def test_no_listed_name_is_gone(release, file):
    problems = broken(lines(release / file), offered.LISTS[file](), caller_of)
    assert not problems, "\n".join(problems)


def test_no_rest_route_parameter_or_field_is_gone(release, db):
    current = with_token("viewer").get("/api/schema/?format=json").json()
    problems = broken(openapi.facts(unpacked(release / "openapi.json.gz")), openapi.facts(current), parent_of)
    assert not problems, "\n".join(problems)


def test_no_graphql_query_breaks(release, db):
    from api.graphql.schema import schema

    changes = find_breaking_changes(
        build_schema((release / "schema.graphql").read_text()), build_schema(str(schema))
    )
    assert [change.description for change in changes] == []
