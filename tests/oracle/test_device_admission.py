"""The API server refuses exactly the device manifests that Stowage does."""

import pytest

from tests.oracle.controlplane import ApiError, ControlPlane, collection_path
from tests.support.device_manifests import CASES, GATES

pytestmark = pytest.mark.tools


def test_the_api_server_agrees_on_each_manifest():
    refused = {}
    with ControlPlane.with_gates(GATES) as plane:
        client = plane.client()
        for name, (manifest, _) in CASES.items():
            try:
                client.call("POST", collection_path(manifest) + "?dryRun=All", manifest)
            except ApiError as error:
                refused[name] = error.status
    assert refused == {name: 422 for name, (_, field) in CASES.items() if field}
