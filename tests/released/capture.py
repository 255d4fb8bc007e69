"""Records what the working tree offers and stores, as one more folder for the tests beside this file.

Run it on the commit that is released: `python -m tests.released.capture NAME`.
It needs KUBE_BIN and PostgreSQL's programs, and starts its own servers on loopback.
"""

import gzip
import json
import os
import re
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import django
from django.urls import URLResolver, get_resolver

from tests.released import database, offered, stored
from tests.released.manifests import ON_NODE_C, WORKLOADS
from tests.released.tour import ANALYSES, PASSWORD, SHOP, Tour
from tests.support.builders import HOSTNAME, listing, node, pod
from tests.support.real_cluster import MIRROR, SCHEDULER, RealCluster
from tests.support.servers import postgresql
from tests.support.service import ROOT, Sandbox, until

# A cluster this small would never earn a checkpoint.
_CHECKPOINT = "from tasks import upkeep; upkeep.CHECKPOINT_CHANGES = 1; upkeep.tidy()"
_AGE_OF_AN_OLD_WHAT_IF = timedelta(days=20)


@click.command(help=__doc__)
@click.argument("name")
def main(name):
    os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", DATABASE_URL="", REDIS_URL="")
    django.setup()
    folder = Path(__file__).with_name(name)
    folder.mkdir()
    for file, facts in offered.LISTS.items():
        write_lines(folder / file, filter(offered.is_documented if file == "sdk.txt" else None, facts()))
    (folder / "schema.graphql").write_text((ROOT / "api" / "graphql" / "schema.graphql").read_text())
    write(folder / "postgresql-schema.sql.gz", postgresql_schema())
    with scratch_service() as service:
        tour = Tour(service.start()).run()
        write_lines(folder / "fields.txt.gz", tour.facts)
        write(folder / "openapi.json.gz", service.client.get("/api/schema/?format=json").text)
        database.manage(service, "shell", "--command", _CHECKPOINT)
        tour.shop.apply(pod("after-the-checkpoint", cpu="100m")).settled()
        follow_a_real_cluster(service, folder / "snapshot.json")
        with stored.browser(service) as browser:
            links = share_what_ifs(browser)
            service.stop()
            database.serve_without_workers(service)
            leave_work_undone(service)
            save_database(service, folder / "database.sqlite3.gz")
            secrets = {
                "admin": service.token,
                "operator": tour.token,
                "session": browser.cookies["stowage_session"],
            }
            contents = {"stopped_at": datetime.now(UTC).isoformat(), "secrets": secrets, "links": links}
            write_lines(folder / "metrics.txt", stored.metrics(service))
            write(folder / "contents.json.gz", json.dumps(contents | read_back(service, browser, links)))


def write(path, content):
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def write_lines(path, lines):
    write(path, "".join(f"{line}\n" for line in sorted(lines)))


@contextmanager
def scratch_service(**environment):
    with (
        tempfile.TemporaryDirectory() as folder,
        database.new_service(Path(folder), **environment) as service,
    ):
        yield service


def postgresql_schema():
    # Migrating never contacts Redis, but the settings want both addresses.
    with (
        postgresql() as server,
        scratch_service(DATABASE_URL=server.url, REDIS_URL="redis://127.0.0.1:1") as service,
    ):
        database.manage(service, "migrate")
        command = ["pg_dump", "--schema-only", "--no-owner", service.environment["DATABASE_URL"]]
        dump = subprocess.check_output(command, text=True)
    return re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog|$).*\n", "", dump)


def follow_a_real_cluster(service, snapshot):
    """Leaves a mirror with a self-check, a managed cluster with an audit log, and a snapshot file."""
    mirror, managed = Sandbox(service.client, "mirror"), Sandbox(service.client, "managed")
    ours = pod("ours", schedulerName="stowage", nodeSelector={HOSTNAME: "node-a"})
    with RealCluster() as plane:
        plane.create(node("node-a"), node("node-b", "2"))
        connectors = [
            service.spawn("connect", "mirror", "--kubeconfig", plane.kubeconfig(MIRROR)),
            service.spawn("connect", "managed", "--manage", "--kubeconfig", plane.kubeconfig(SCHEDULER)),
        ]
        for each in (mirror, managed):
            until(lambda each=each: each.client.get(f"{each.path}/live/").json().get("stale") is False, 90)
        with plane.scheduler({}, "--secure-port=0"):
            plane.create(pod("theirs", cpu="3"), ours)
            until(lambda: mirror.rows("checks") and len(plane.placements()) == 2, 90)
        plane.create(pod("pending", cpu="2", memory="9Gi"))
        database.manage(service, "snapshot", "--kubeconfig", plane.kubeconfig(MIRROR), "-o", snapshot)
        service.client.patch(f"{managed.path}/live/", json={"paused": True}).raise_for_status()
        for connector in connectors:
            connector.terminate()
            connector.wait(30)


def share_what_ifs(browser):
    stored.submit(browser, "/sign-in/", username="olga", password=PASSWORD).raise_for_status()
    preemptor = pod("wide", cpu="6", priorityClassName="urgent", **ON_NODE_C)
    rich = {"manifest": json.dumps(listing(*WORKLOADS, preemptor)), "fixes": "on"}
    forms = [{"name": "trial", "replicas": "2"}, rich]
    return [stored.submit(browser, f"/{SHOP}what-if/", **form).raise_for_status().url.path for form in forms]


def leave_work_undone(service):
    """A pod that no scheduler has seen, a waiting analysis of each kind, and one that was cancelled."""
    Sandbox(service.client, "shop").apply(pod("unseen", cpu="100m"))
    for question in [*(title for title in ANALYSES if " " not in title), "outages"]:
        job = service.client.post(f"/api/v1/{SHOP}analyses/{question}/", json=ANALYSES[question]).json()
    service.client.post(f"/api/v1/{SHOP}analyses/{job['id']}/cancel/").raise_for_status()


def save_database(service, path):
    """Ages the first shared what-if, and takes this machine's name out."""
    with closing(sqlite3.connect(database.sqlite_file(service), isolation_level=None)) as connection:
        if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'store_savedwhatif'").fetchone():
            long_ago = datetime.now(UTC).replace(tzinfo=None) - _AGE_OF_AN_OLD_WHAT_IF
            connection.execute("UPDATE store_savedwhatif SET created_at = ? WHERE id = 1", [str(long_ago)])
        connection.execute("DELETE FROM store_worker")
        for table, column in (("store_write", "actor"), ("store_connection", "holder")):
            connection.execute(
                f"UPDATE {table} SET {column} = replace({column}, ?, 'host')", [socket.gethostname()]
            )
        connection.execute("VACUUM INTO ?", [str(service.folder / "copy")])
    write(path, (service.folder / "copy").read_bytes())


def read_back(service, browser, links):
    client, shop = service.client, Sandbox(service.client, "shop")
    counts = database.row_counts(service)
    replies = {route: client.get(route).raise_for_status().json() for route in stored.routes(service)}
    replays = (f"{shop.path}/attempts/{row['id']}/replay/" for row in shop.rows("attempts"))
    results = [f"/{SHOP}results/{row['id']}/" for row in shop.rows("analyses")]
    return {
        "row_counts": counts,
        "replies": replies,
        "replays": {route: reply for route in replays if (reply := client.get(route).json()).get("exact")},
        "pages": {address: browser.get(address).status_code for address in pages(shop, links[0])},
        "names": {address: sorted(stored.names_on(browser.get(address))) for address in links + results},
        "revisions": {
            cluster["name"]: [
                stored.objects_at(service, cluster["name"], n) for n in range(cluster["revision"] + 1)
            ]
            for cluster in replies["/api/v1/clusters/"]["results"]
        },
    }


def pages(shop, link):
    """An address for every route outside the REST API."""
    values = {"cluster": "shop", "name": "node-a", "key": "default/huge", "code": link.split("/")[-2]}
    values |= {"id": 1, "number": shop.rows("preemptions")[0]["id"], "revision": 1}
    routes = (route for route in routes_of(get_resolver(), "/") if not route.startswith("/api/v1/"))
    return [
        "/healthz",
        "/clusters/mirror/live/",
        *(re.sub(r"<(?:\w+:)?(\w+)>", lambda match: str(values[match[1]]), each) for each in routes),
    ]


def routes_of(resolver, prefix):
    for entry in resolver.url_patterns:
        route = prefix + str(entry.pattern)
        yield from routes_of(entry, route) if isinstance(entry, URLResolver) else [route]


if __name__ == "__main__":
    main(prog_name="python -m tests.released.capture")
