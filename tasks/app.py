"""The Celery application. Its messages are wake-ups, so losing or repeating one is harmless."""

from celery import Celery
from django.conf import settings

SCHEDULING, BINDING, BEAT = ROLES = ("scheduling", "binding", "beat")
"""The first two also name the queue that the role's workers read."""
ANALYSIS = "analysis"
"""A role and a queue too, but the service is ready without it."""

_REDIS = {
    "socket_connect_timeout": 2,
    "socket_timeout": 10,
    "max_retries": 0,
    # Installations that share a Redis must not take each other's wake-ups.
    "global_keyprefix": f"stowage:{settings.DATABASES['default']['NAME']}:",
}
# The in-memory transport has no way to block, and by default looks once a second.
_QUICK_POLL = {"polling_interval": 0.01}

app = Celery("stowage", include=["tasks.tasks"], fixups=[])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost/",
    broker_transport_options=_QUICK_POLL if settings.EMBEDDED else _REDIS,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue=BINDING,
    task_ignore_result=True,
    task_publish_retry=False,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # None is acknowledged late; unset, it warns.
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    # With a limit, a thread pool's worker stops reading until its next pass over acknowledgements.
    worker_prefetch_multiplier=0,
    beat_schedule={
        name: {"task": f"stowage.{name}", "schedule": seconds, "options": {"expires": max(seconds, 5)}}
        for name, seconds in {
            "sweep": settings.SWEEP_SECONDS,
            "sample": settings.SAMPLE_SECONDS,
            "tidy": settings.TIDY_SECONDS,
        }.items()
    },
)
