import pytest

from tests.support.callers import Caller, new_cluster, with_token


@pytest.fixture
def admin(db):
    return Caller(with_token("admin"))


@pytest.fixture
def prod(db):
    return new_cluster("prod")
