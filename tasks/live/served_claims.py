"""The ResourceClaims as the API server has them, with nothing assumed."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from scheduler_core.objects.devices import ResourceClaim
from tasks.live.listing import ServedObject


class ServedClaims:
    """The claims that the mirror has stored, by key and by the pools of their devices. For any thread."""

    def __init__(self) -> None:
        self._items: dict[str, ServedObject] = {}
        self._by_pool: dict[tuple[str, str], dict[str, ResourceClaim]] = defaultdict(dict)
        self._lock = threading.Lock()

    def update(self, items: Iterable[ServedObject]) -> None:
        """Takes a whole batch at once, so that nobody sees a claim without those written before it."""
        with self._lock:
            for item in items:
                if item.ref.kind != ResourceClaim.kind_id:
                    continue
                key, old = item.ref.key, self._items.pop(item.ref.key, None)
                for pool in _pools(old and old.obj):
                    del self._by_pool[pool][key]
                    if not self._by_pool[pool]:
                        del self._by_pool[pool]
                if item.obj or item.problem:
                    self._items[key] = item
                if isinstance(item.obj, ResourceClaim):
                    for pool in _pools(item.obj):
                        self._by_pool[pool][key] = item.obj

    def get(self, key: str) -> ResourceClaim | None:
        with self._lock:
            item = self._items.get(key)
        return item.obj if item and isinstance(item.obj, ResourceClaim) else None

    def has_reached(self, key: str, version: str) -> bool:
        """Whether the watch has shown this resourceVersion of a claim. An empty one means its deletion."""
        with self._lock:
            item = self._items.get(key)
        if item is None or not version:
            return item is None and not version
        if item.version.isdecimal() and version.isdecimal():
            return int(item.version) >= int(version)
        return item.version == version

    def neighbours(self, claim: ResourceClaim) -> list[ResourceClaim]:
        """The other claims that have devices from the same pools."""
        with self._lock:
            found = {key: each for pool in _pools(claim) for key, each in self._by_pool.get(pool, {}).items()}
        return [each for key, each in sorted(found.items()) if key != claim.key]


def _pools(claim: object) -> set[tuple[str, str]]:
    return {(each.driver, each.pool) for each in claim.devices} if isinstance(claim, ResourceClaim) else set()
