"""Lists and watches every kind, and gathers the events into batches."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from msgspec import Raw

from scheduler_core.manifests.declarations import served_kinds
from scheduler_core.objects.cluster_version import KubernetesVersion
from tasks.live.client import ApiClient, ApiError, api_error
from tasks.live.listing import ESSENTIAL, Kind, ServedObject, identify, list_all, locate, read, read_version

logger = logging.getLogger(__name__)

GATHER_SECONDS = 0.03
MAX_GATHER_SECONDS = 0.25
BATCH_EVENTS = 5000
_BACKLOG = 50_000
"""Beyond this the watches wait, and the API server holds the rest."""


class WatchEvent(NamedTuple):
    """What one kind's list or watch reported: some objects, or an error."""

    kind: Kind
    at: float
    """By the monotonic clock. Unless there is an error, the kind was current then."""
    items: Sequence[ServedObject] = ()
    complete: bool = False
    """Whether the items are all that there is."""
    error: ApiError | None = None
    absent: bool = False
    """Whether the server has no such kind."""

    @property
    def is_conclusive(self) -> bool:
        """Whether it says something about its kind, rather than about the whole server."""
        return self.complete if self.error is None else self.error.status not in (0, HTTPStatus.UNAUTHORIZED)


class _WatchLine(msgspec.Struct):
    """One line of a watch stream, with its object still as JSON."""

    type: str
    object: Raw


_decode_event = msgspec.json.Decoder(_WatchLine).decode


@dataclass(eq=False, repr=False)
class Reflector:
    """Lists one kind and then watches it, as client-go's reflector does. It lists again when it must."""

    _client: ApiClient
    _kind: Kind
    _hash_key: bytes
    _publish: Callable[[WatchEvent], None]
    _stale_seconds: float

    def __post_init__(self) -> None:
        self._path = self._version = ""
        self._failures = 0

    def run(self, stopped: threading.Event) -> None:
        pause = 0.0
        while not stopped.wait(pause):
            try:
                pause = self._watch(stopped) if self._version else self._list()
            except ApiError as error:
                pause = self._recover(error)
            except Exception as error:
                logger.exception("Cannot follow %s", self._kind.kind_id)
                self._version = ""
                pause = self._recover(ApiError(500, f"its reply cannot be read ({type(error).__name__})"))

    def _list(self) -> float:
        self._path = locate(self._client, self._kind) or ""
        if not self._path:
            self._publish(WatchEvent(self._kind, time.monotonic(), complete=True, absent=True))
            return self._stale_seconds
        items, self._version = list_all(self._client, self._kind, self._path, self._hash_key)
        self._publish(WatchEvent(self._kind, time.monotonic(), items, complete=True))
        return 0

    def _watch(self, stopped: threading.Event) -> float:
        # A quiet watch looks the same as a dead one, so each is kept short.
        seconds, began = max(1, int(self._stale_seconds / 3)), time.monotonic()
        query = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        for lines in self._client.lines(self._path, query, seconds + max(seconds, 5)):
            # After a failure, an accepted request proves nothing: the next line may be a 410 Gone.
            if lines or not self._failures:
                self._pass_on(lines)
            if stopped.is_set():
                return 0
        if time.monotonic() - began < 0.5:
            return 0.5  # Something hangs up on watches; do not spin.
        self._pass_on([])
        return 0

    def _pass_on(self, lines: list[bytes]) -> None:
        items, version = [], self._version
        for event in map(_decode_event, filter(None, lines)):
            if event.type == "ERROR":
                raise api_error(bytes(event.object))
            whole = event.type in ("ADDED", "MODIFIED")
            item = (
                read(self._kind, event.object, self._hash_key)
                if whole
                else identify(self._kind, event.object)
            )
            version = item.version
            if event.type != "BOOKMARK":
                items.append(item)
        self._version, self._failures = version, 0
        self._publish(WatchEvent(self._kind, time.monotonic(), items))

    def _recover(self, error: ApiError) -> float:
        self._failures += 1
        expired = error.status == HTTPStatus.GONE or "Too large resource version" in str(error)
        if expired or error.status == HTTPStatus.NOT_FOUND:
            logger.info("Listing %s again: %s", self._kind.kind_id, error)
            self._version, error = "", ApiError(0, str(error))
        elif not error.transient:
            self._version = ""
        self._publish(WatchEvent(self._kind, time.monotonic(), error=error))
        return error.pause(self._failures, self._stale_seconds / 2)


def poll_version(
    client: ApiClient, publish: Callable[[WatchEvent], None], seconds: float, stopped: threading.Event
) -> None:
    """The version cannot be watched, and an upgrade need not break any watch."""
    told: list[ServedObject] | None = None
    pause = 0.0
    while not stopped.wait(pause):
        pause = seconds
        try:
            record = read_version(client)
        except ApiError as error:
            if not WatchEvent(KubernetesVersion, 0, error=error).is_conclusive:
                pause = 1
                continue
            record = None
        # Once it has been read, a refusal does not make it unknown again.
        items = [ServedObject(record.ref, record, "")] if record else told or []
        if items != told:
            publish(WatchEvent(KubernetesVersion, time.monotonic(), items, complete=True))
        told = items


class Informer:
    """Runs a reflector for every kind, hands out their events in batches, and knows if they are fresh."""

    def __init__(self, client: ApiClient, hash_key: bytes, stale_seconds: float) -> None:
        self._stale_seconds = stale_seconds
        self._events: queue.Queue[WatchEvent] = queue.Queue(_BACKLOG)
        self._stopped = threading.Event()
        self._unheard: set[Kind] = {KubernetesVersion, *served_kinds()}
        self._heard: dict[Kind, float] = {}
        self._broken: frozenset[Kind] = frozenset()
        self._errors: dict[Kind, str] = dict.fromkeys(ESSENTIAL, "")
        self._held: list[WatchEvent] = []
        self._taken_at = time.monotonic()
        self.current_at: float | None = None
        """By the monotonic clock, when what is stored was last known to be current."""
        for kind in served_kinds():
            watcher = Reflector(client, kind, hash_key, self._receive, stale_seconds)
            threading.Thread(target=watcher.run, args=[self._stopped], daemon=True).start()
        polling = client, self._receive, stale_seconds / 3, self._stopped
        threading.Thread(target=poll_version, args=polling, daemon=True).start()

    def close(self) -> None:
        self._stopped.set()

    @property
    def fresh(self) -> bool:
        """Whether a decision made on what is stored may be acted on."""
        at = self.current_at
        return at is not None and time.monotonic() - at < self._stale_seconds and not self._broken

    @property
    def error(self) -> str:
        """Why pods or nodes cannot be read now, if they cannot."""
        return next(filter(None, self._errors.values()), "")

    def take(self, seconds: float) -> list[WatchEvent]:
        """The events that have come, waiting up to `seconds` for one. The first lists come all together."""
        count, storing_seconds = 0, time.monotonic() - self._taken_at
        with suppress(queue.Empty):
            self._held.append(self._events.get(timeout=seconds))
            # Much of a commit's cost is fixed, so the slower the last one was, the more is gathered.
            time.sleep(min(max(GATHER_SECONDS, 3 * storing_seconds), MAX_GATHER_SECONDS))
            while count < BATCH_EVENTS:
                self._held.append(self._events.get_nowait())
                count += len(self._held[-1].items)
        self._taken_at = time.monotonic()
        if self._unheard:
            self._unheard -= {each.kind for each in self._held if each.is_conclusive}
        if self._unheard:
            self._held = [each for each in self._held if each.is_conclusive or each.items]
            return []
        batch, self._held = self._held, []
        return batch

    def note_stored(self, batch: list[WatchEvent]) -> None:
        for event in batch:
            if event.error is None and event.kind is not KubernetesVersion:
                self._heard[event.kind] = event.at
            # A kind that is missing or refused has a warning of its own, and does not age the rest.
            if event.kind not in ESSENTIAL and (event.absent or (event.error and event.is_conclusive)):
                self._heard.pop(event.kind, None)
        if all(kind in self._heard for kind in ESSENTIAL):
            self.current_at = min(self._heard.values())

    def _receive(self, event: WatchEvent) -> None:
        if event.kind in ESSENTIAL:
            self._note_health(event)
        while not self._stopped.is_set():
            with suppress(queue.Full):
                return self._events.put(event, timeout=1)
        return None

    def _note_health(self, event: WatchEvent) -> None:
        was_broken = event.kind in self._broken
        # A healthy watch fails once in a while, so only a second failure in a row is reported.
        self._errors[event.kind] = event.error.explained if event.error and was_broken else ""
        if was_broken == (event.error is not None):
            return
        with self._events.mutex:
            self._broken ^= {event.kind}
        if event.error:
            logger.warning("Lost the watch of %ss: %s", event.kind.kind, event.error)
        else:
            logger.info("Following %ss again", event.kind.kind)
