"""Small clusters in kubectl's form, and the pages of answers about them."""

import json
import re

from scheduler_core.objects.kinds import to_manifest
from scheduler_core.store.models import Cluster
from tasks import clusters
from tasks.analyses.running import run_next
from tests.planning.clusters import running


def dumped(*manifests):
    """The objects once their pods are scheduled, with an API server's uids and none of Stowage's notes."""
    text = json.dumps([to_manifest(each) for each in running(*manifests).catalog])
    objects = json.loads(re.sub(r'("uid": "\w{8}-\w{4}-)8', r"\g<1>4", text))
    for each in objects:
        notes = each["metadata"].pop("annotations", {})
        each["metadata"]["annotations"] = {k: v for k, v in notes.items() if not k.startswith("stowage.dev/")}
    return objects


def answered(cluster, question="what-if", **request):
    """The route of the result's page."""
    job = cluster.post(f"analyses/{question}/", request, 202)
    run_next()
    assert cluster.get(f"analyses/{job['id']}/")["error"] == ""
    return f"results/{job['id']}/"


def cluster_of(prod, name):
    """The calls to a new copy of prod."""
    clusters.fork(Cluster.objects.get(name="prod"), name)
    return prod.cluster(name)
