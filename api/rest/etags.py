"""ETag and If-Match. A tag names a cluster and the revision that last wrote the resource."""

import re
from collections.abc import Collection

from django.utils.http import parse_etags, quote_etag
from rest_framework.request import Request

from scheduler_core.objects.errors import Problem
from scheduler_core.objects.meta import Ref
from scheduler_core.store.models import Cluster
from tasks.clusters import ChangedError, Seen


def header(cluster: Cluster, revision: int) -> dict[str, str]:
    return {"ETag": quote_etag(f"{_prefix(cluster)}{revision}")}


def seen(
    request: Request, cluster: Cluster, refs: Collection[Ref] = (), everything: bool = False
) -> Seen | None:
    """What If-Match says that the caller saw. Raises ChangedError if it holds no tag of this cluster."""
    given = request.headers.get("If-Match")
    if given is None or given.strip() == "*":
        return None
    # A proxy that compresses a reply makes its tag weak, and a shell drops the quotes.
    own = re.compile(rf'(?:W/)?"{_prefix(cluster)}([0-9]{{1,18}})"')
    tags = parse_etags(given) or [quote_etag(given.strip())]
    if not (revisions := [int(found[1]) for tag in tags if (found := own.fullmatch(tag))]):
        message = f"is not an ETag of {cluster.name}; the cluster may have been deleted and made again"
        raise ChangedError(Problem(message, field="If-Match"))
    return Seen(max(revisions), refs, everything)


def _prefix(cluster: Cluster) -> str:
    """Tells a cluster from an earlier one of the same name, whose revisions were other ones."""
    return f"{cluster.uid.hex[:8]}-"
