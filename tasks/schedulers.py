"""Schedulers as the service makes them: with only the extenders that its settings allow."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings

from scheduler_core.engine import Scheduler, make_scheduler
from scheduler_core.objects.errors import InputError
from tasks.extenders import HttpExtenders


def build(config: Mapping[str, Any] | None, seed: int) -> Scheduler:
    return make_scheduler(config, seed=seed, extenders=HttpExtenders(settings.ALLOWED_EXTENDERS))


def from_stored(config: Mapping[str, Any] | None, seed: int) -> tuple[Scheduler, str]:
    """Also says what is wrong with a config that was good once: a plugin or an extender may have gone since.

    The scheduler is then the default one, fit to keep the queue in order but not to place pods.
    """
    try:
        return build(config, seed), ""
    except InputError as error:
        return build(None, seed), f"the cluster's scheduler config cannot be used: {error}"
