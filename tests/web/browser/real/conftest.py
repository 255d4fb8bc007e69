import json

import pytest
from playwright.sync_api import expect

from tests.support import pages
from tests.support.chromium import signed_in
from tests.support.real_cluster import MIRROR
from tests.support.service import Sandbox, until
from tests.support.shop_cluster import ShopCluster
from tests.web.browser.real.holdings import Holdings

STALE_SECONDS = 9


@pytest.fixture(scope="package")
def real(service):
    """The control plane. Its mirror was following before the preemption."""
    with ShopCluster(audited=False) as running:
        running.mirror = service.mirror(
            "mirror", running.kubeconfig(MIRROR), f"--stale-after={STALE_SECONDS}"
        )
        running.preempt()
        yield running
        running.mirror.process.terminate()


@pytest.fixture(scope="package")
def mirror(real):
    """Once it has caught up with the preemption."""
    until(lambda: real.mirror.count("unschedulable") == 17 and real.mirror.count("bound") == 23, 90)
    return real.mirror


@pytest.fixture(scope="package")
def take_dump(real, tmp_path_factory):
    """Runs the command that a cluster's import page shows."""

    def run(page, cluster):
        page.goto(f"/clusters/{cluster.name}/setup/")
        return real.dump(page.locator("#dump").text_content(), tmp_path_factory.mktemp("dump"))

    return run


@pytest.fixture(scope="package")
def import_dump(service, take_dump):
    """Makes a sandbox of the real cluster as it is now, through the import page."""

    def run(page, name):
        cluster = service.cluster(name)
        file = take_dump(page, cluster)
        cluster.items = json.loads(file.read_text())["items"]
        pages.preview_import(page, cluster, file)
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_text("Imported, as revision 1")).to_be_visible()
        return cluster.settled()

    return run


@pytest.fixture(scope="package")
def dump(service, browser, import_dump):
    page = signed_in(browser, service)
    with page.context:
        return import_dump(page, "dump")


@pytest.fixture(scope="package")
def demo(service):
    cluster = Sandbox(service.client, "demo")
    paths = [f"nodes/{each['name']}" for each in cluster.rows("nodes")]
    paths += [f"pods/{each['namespace']}/{each['name']}" for each in cluster.rows("pods")]
    cluster.items = [service.client.get(f"{cluster.path}/{each}/").json()["manifest"] for each in paths]
    return cluster


@pytest.fixture(params=["demo", "dump", "mirror"])
def cluster(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def held(request, cluster):
    """From kubectl's file or the API server. The demo has neither, so its manifests come from REST."""
    if cluster.name == "mirror":
        real = request.getfixturevalue("real")
        return Holdings(real.items("nodes"), real.items("pods"))
    return Holdings(*([each for each in cluster.items if each["kind"] == kind] for kind in ("Node", "Pod")))
