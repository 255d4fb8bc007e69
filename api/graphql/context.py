"""What one request's resolvers share."""

from typing import TypeAlias

import strawberry

from api.graphql.limits import RequestBudget
from api.inspection import StoredCluster
from scheduler_core.store.models import Cluster


class RequestContext:
    def __init__(self, user: object) -> None:
        self.user = user
        self.budget = RequestBudget()
        self.read_models: dict[int, StoredCluster] = {}

    def read_model(self, cluster: Cluster) -> StoredCluster:
        """The same each time, so that all of an answer is of one revision."""
        if cluster.pk not in self.read_models:
            with self.budget.untimed():
                self.read_models[cluster.pk] = StoredCluster(cluster)
        return self.read_models[cluster.pk]


Info: TypeAlias = strawberry.Info[RequestContext, None]
