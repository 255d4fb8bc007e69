"""Schedulers as the service makes them: with only the extenders that its settings allow."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from django.conf import settings

from scheduler_core.engine import Scheduler, make_scheduler
from scheduler_core.manifests.secrets import has_url_login, refuse_private_keys
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.releases import DEFAULT_RELEASE, Release
from scheduler_core.planning.context import scheduler_of_any_release
from scheduler_core.scheduling.placement import Mode
from scheduler_core.store.models import Cluster
from scheduler_core.store.versions import stored_version
from tasks.extenders import HttpExtenders

_STORED_LOGIN = (
    "a URL in the config has a user name or a password, which every role can read; "
    "move an extender's login to its prefix in STOWAGE_ALLOWED_EXTENDERS"
)


def build(
    config: Mapping[str, Any] | None, seed: int, managed: bool = False, *, release: Release = DEFAULT_RELEASE
) -> Scheduler:
    extenders = HttpExtenders(settings.ALLOWED_EXTENDERS)
    return make_scheduler(config, seed=seed, extenders=extenders, managed=managed, release=release)


def stored_release(cluster: Cluster) -> Release:
    """The release that the cluster has now. Code that has its catalog uses `release_of`."""
    return stored_version(cluster).release


def for_any_release(config: Mapping[str, Any] | None) -> Scheduler:
    """For checking a config before the cluster's release is known."""
    return scheduler_of_any_release(partial(build, seed=0), config)


def check_storable(
    config: Mapping[str, Any] | None, text: str = "", release: Release | None = None
) -> list[str]:
    """Raises InputError for a config that is bad or holds a private key. Returns the notes on a good one."""
    refuse_private_keys(text)
    with build(config, 0, release=release) if release else for_any_release(config) as scheduler:
        return scheduler.notes + [_STORED_LOGIN] * has_url_login(text + json.dumps(config, default=str))


def mode_of(cluster: Cluster) -> Mode:
    return Mode.MANAGED if cluster.live else Mode.SANDBOX


def from_stored(
    config: Mapping[str, Any] | None, seed: int, managed: bool = False, *, release: Release = DEFAULT_RELEASE
) -> tuple[Scheduler, str]:
    """A scheduler for a stored config, and an error message if a plugin or an extender has gone since.

    With an error, the scheduler is the default one. It may keep the queue in order, but not place pods.
    """
    try:
        return build(config, seed, managed, release=release), ""
    except InputError as error:
        fault = f"the cluster's scheduler config cannot be used: {error}"
        return build(None, seed, managed, release=release), fault
