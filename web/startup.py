"""What the server does once at each start, after migrating."""

from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from api.accounts import admins, credentials
from api.accounts.models import User
from scheduler_core.manifests import read_paths
from scheduler_core.store.models import Cluster
from tasks import clusters
from web import environment

DEMO_FILES = Path(__file__).with_name("demo")


def prepare(host: str, port: int) -> list[str]:
    """Sees to it that someone can get in, and returns the lines that tell them how."""
    # One transaction: a first start that fails must not use up the token that is shown only once.
    with transaction.atomic():
        is_first = not User.objects.exists()
        admin = admins.ensure_admin()
        lines = []
        if given := environment.text("STOWAGE_ADMIN_TOKEN"):
            admins.adopt_token(admin, given)
        elif is_first:
            lines.append(f"Admin token, shown only now: {credentials.issue_token(admin, 'first start')[1]}")
        if is_first and settings.LOAD_DEMO and not Cluster.objects.exists():
            load_demo()
        return [
            *lines,
            f"Sign in (works once): {sign_in_link(admin, settings.PUBLIC_URL or _url(host, port))}",
        ]


def sign_in_link(user: User, url: str) -> str:
    return url.rstrip("/") + reverse("sign-in-link", args=[credentials.issue_link(user)])


def load_demo() -> None:
    cluster = clusters.create("demo")
    clusters.apply(cluster, read_paths([str(DEMO_FILES)], hash_key=clusters.hash_key(cluster)))


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
