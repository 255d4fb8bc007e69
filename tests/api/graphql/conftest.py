import pytest

from tests.api.graphql.asking import Asker, two_zones
from tests.support.callers import new_cluster, with_token


@pytest.fixture
def ask(db):
    return Asker(with_token("viewer"))


@pytest.fixture
def site(db):
    return new_cluster("prod", *two_zones())
