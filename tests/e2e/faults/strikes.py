"""The faults. Each returns what was under way when it struck, or nothing if it came too late to count."""

import json
import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import TypeVar

import httpx
import redis

from tests.e2e.faults.analyses import Sweeps
from tests.e2e.faults.workload import Json, Workload
from tests.support.builders import listing
from tests.support.rig import Rig, pid_in
from tests.support.service import until

T = TypeVar("T")
Work = Callable[[], str | None]
"""Says what is under way, if anything is."""

CLUSTER = "faults"
PATIENCE_SECONDS = 600

_PATH = f"/api/v1/clusters/{CLUSTER}"
_POLL_SECONDS = 0.005
_DELETION_SECONDS = 1.5
"""Longer than deleting two nodes of the busy cluster takes, and shorter than a claim."""
_COMMIT_SECONDS = 0.05
"""Time for a statement that a process sent just before it froze."""


class Run:
    """Feeds the waves to the service, and strikes while it works on them."""

    def __init__(self, rig: Rig, workload: Workload, seed: int) -> None:
        self.waves = deque(workload.waves)
        self._rig, self._workload, self._dice = rig, workload, Random(seed)
        self._gang_members: list[str] = []
        self.sweeps = Sweeps(rig)
        rig.service.cluster(CLUSTER, *workload.cluster())

    def feed(self) -> None:
        wave = self.waves.popleft()
        self._submit(wave)
        pods = (each["metadata"]["name"] for each in wave if each["kind"] == "Pod")
        self._gang_members += (name for name in pods if name.partition("-")[0] in self._workload.minimums)

    def keep_pace(self) -> None:
        """In a long queue the high priorities go first, and then nobody would need to preempt."""
        until(lambda: self._untried() < len(self._workload.waves[0]), PATIENCE_SECONDS, pause=0.05)

    def at_rest(self) -> bool:
        return bool(
            self._rig.value(
                """SELECT seen_revision = revision
                    AND NOT EXISTS (SELECT FROM store_reservation)
                    AND NOT EXISTS (SELECT FROM store_queueentry WHERE queue <> 'unschedulable')
                    AND NOT EXISTS (SELECT FROM store_analysis WHERE finished_at IS NULL)
                    AND (due_at IS NULL OR due_at > now() + interval '10 seconds')
                FROM store_lease JOIN store_cluster ON id = cluster_id"""
            )
        )

    def kill_scheduler(self) -> str | None:
        if pid := self._freeze(self._busy_scheduler):
            self._replace(pid)
            return f"{self._untried()} pods untried"
        return None

    def pause_scheduler(self) -> str | None:
        if not (pid := self._freeze(self._busy_scheduler)):
            return None
        untried, last = self._untried(), self._last_attempt()
        until(lambda: self._rig.holder(CLUSTER) != pid and self._last_attempt() != last, PATIENCE_SECONDS)
        os.kill(pid, signal.SIGCONT)
        return f"{untried} pods untried; resumed once another worker had committed"

    def kill_binder(self) -> str | None:
        if pid := self._freeze(self._busy_binder):
            claimed = self._claims()[pid]
            self._replace(pid)
            return f"{claimed} reservations claimed"
        return None

    def pause_binder(self) -> str | None:
        if not (pid := self._freeze(self._busy_binder)):
            return None
        claimed = self._claims()[pid]
        until(lambda: not self._claims()[pid], PATIENCE_SECONDS)
        os.kill(pid, signal.SIGCONT)
        return f"{claimed} reservations claimed; resumed once another worker had taken them"

    def kill_analyst(self) -> str | None:
        """The sweep is not waited for, so the faults that follow strike it too."""
        if not (pid := self._frozen_analyst()):
            return None
        self._replace(pid)
        held = self.sweeps.held_by(pid)
        self.sweeps.interrupted |= held
        return f"{len(held)} parts of a sweep claimed" if held else None

    def pause_analyst(self) -> str | None:
        if not (pid := self._frozen_analyst()):
            return None
        held = self.sweeps.held_by(pid)
        until(lambda: not self.sweeps.held_by(pid), PATIENCE_SECONDS)
        os.kill(pid, signal.SIGCONT)
        self.sweeps.interrupted |= held
        return (
            f"{len(held)} parts of a sweep claimed; resumed once another worker had taken them"
            if held
            else None
        )

    def flush_redis(self) -> str | None:
        if not self._catch(self._in_flight):
            return None
        with redis.Redis.from_url(self._rig.broker.url) as broker:
            broker.flushall()
        return self._in_flight()

    def restart_redis(self) -> str | None:
        if not self._catch(self._in_flight):
            return None
        self._rig.broker.stop()
        under_way = self._in_flight()
        if self.waves:
            self.feed()  # Nobody can be told of this one.
        self._rig.broker.start()
        return under_way

    def restart_postgresql(self) -> str | None:
        if not self._catch(self._in_flight):
            return None
        crash = self._dice.random() < 0.5
        self._rig.disconnect()
        self._rig.database.stop(signal.SIGQUIT if crash else signal.SIGINT)
        status = self._rig.service.client.get(f"{_PATH}/").status_code
        self._rig.database.start()
        if status != httpx.codes.SERVICE_UNAVAILABLE:
            raise AssertionError(f"The API answered {status} while the database was down.")
        under_way = self._in_flight()
        return under_way and f"{under_way}; a {'crash' if crash else 'shutdown'}, and the API answered 503"

    def deliver_twice(self) -> str | None:
        """Copies every message that the broker gets, until it has copied each kind in the midst of work."""
        copied: Counter[str] = Counter()
        enough = threading.Event()
        copier = threading.Thread(target=self._copy_messages, args=(copied, enough), daemon=True)
        copier.start()
        while self.waves and not copied["stowage.schedule"]:
            self.feed()
        under_way = self._catch(lambda: copied["stowage.bind"] and self._in_flight())
        self._catch(lambda: None)
        enough.set()
        copier.join()
        return f"{under_way}; {copied.total()} tasks copied" if under_way else None

    def delete_nodes(self) -> str | None:
        """Under a gang that is being bound, and under another pod. The nodes and bare members come back."""
        if not (pid := self._freeze(lambda: self._busy_binder("gang <> ''"))):
            return None
        # The frozen worker may have the cluster locked, and then the deletion would wait for it.
        thaw = threading.Timer(_DELETION_SECONDS, os.kill, (pid, signal.SIGCONT))
        thaw.start()
        rows = self._rig.query("SELECT pod, node, gang FROM store_reservation WHERE claim <> '' ORDER BY id")
        gangs = [row for row in rows if row[2]]
        doomed = dict(self._dice.choice(each)[:2] for each in (gangs, rows) if each)
        names = sorted(set(doomed.values()))
        for name in names:
            self._rig.service.client.delete(f"{_PATH}/nodes/{name}/").raise_for_status()
        thaw.cancel()
        os.kill(pid, signal.SIGCONT)
        missing = set(self._gang_members).difference(
            name for (name,) in self._rig.query("SELECT name FROM store_pod WHERE name LIKE 'gang%'")
        )
        self._submit([self._workload.nodes[name] for name in names])
        if missing:
            self._submit([self._workload.bare[name] for name in sorted(missing)])
        events = "SELECT count(*) FROM store_event WHERE pod = %s AND message LIKE %s"
        first = next(iter(doomed.items()), None)
        if not (gangs and first) or self._rig.value(events, first[0], f"Successfully % to {first[1]}"):
            return None
        return f"{' and '.join(names)}, while {first[0]} of a gang was being bound"

    def _frozen_analyst(self) -> int | None:
        self._post("analyses/outages/", self.sweeps.request())
        return self._freeze(self.sweeps.busy_worker, self.sweeps.unfinished)

    def _submit(self, manifests: list[Json]) -> None:
        self._post("objects/", listing(*manifests))

    def _post(self, route: str, body: Json) -> None:
        def accepted() -> bool:
            response = self._rig.service.client.post(f"{_PATH}/{route}", json=body)
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE and not response.is_success:
                raise AssertionError(f"The API answered {response.status_code}: {response.text}")
            return bool(response.is_success)

        until(accepted, PATIENCE_SECONDS, pause=0.2)

    def _catch(self, probe: Callable[[], T], work: Work | None = None) -> T | None:
        """The probe's first true result, or None once the work is done. By default that is the pods."""
        deadline, work = time.monotonic() + PATIENCE_SECONDS, work or self._in_flight
        while not (found := probe()):
            if not work():
                return None
            if time.monotonic() > deadline:
                raise AssertionError(f"The service is stuck, with {work()}.")
            time.sleep(_POLL_SECONDS)
        return found

    def _freeze(self, busy: Callable[[], int | None], work: Work | None = None) -> int | None:
        """Stops a process, and keeps it stopped only if it then still has work in hand."""

        def frozen() -> int | None:
            if pid := busy():
                os.kill(pid, signal.SIGSTOP)
                time.sleep(_COMMIT_SECONDS)
                if busy() == pid:
                    return pid
                os.kill(pid, signal.SIGCONT)
            return None

        return self._catch(frozen, work)

    def _replace(self, pid: int) -> None:
        role = self._rig.workers[pid][0]
        self._rig.kill(pid)
        self._rig.hire(role)

    def _busy_scheduler(self) -> int | None:
        pid = self._rig.holder(CLUSTER)
        if pid not in self._rig.workers or not self._untried():
            return None
        time.sleep(self._dice.uniform(0, 0.03))
        recent = "SELECT created_at > now() - interval '1 second' FROM store_attempt ORDER BY id DESC LIMIT 1"
        return pid if self._rig.value(recent) else None

    def _busy_binder(self, where: str = "true") -> int | None:
        return min(self._claims(where).keys() & self._rig.workers.keys(), default=None)

    def _claims(self, where: str = "true") -> Counter[int]:
        claims: Counter[int] = Counter()
        sql = f"SELECT claim, count(*) FROM store_reservation WHERE claim <> '' AND {where} GROUP BY claim"
        for claim, count in self._rig.query(sql):
            claims[pid_in(claim) or 0] += count
        return claims

    def _untried(self) -> int:
        return int(self._rig.value("SELECT count(*) FROM store_queueentry WHERE attempts = 0"))

    def _last_attempt(self) -> int:
        return int(self._rig.value("SELECT max(id) FROM store_attempt"))

    def _in_flight(self) -> str | None:
        untried, reserved = self._untried(), self._rig.value("SELECT count(*) FROM store_reservation")
        return f"{untried} pods untried and {reserved} reserved" if untried or reserved else None

    def _copy_messages(self, copied: Counter[str], enough: threading.Event) -> None:
        seen = set()
        with (
            redis.Redis.from_url(self._rig.broker.url, socket_timeout=10) as broker,
            suppress(redis.TimeoutError),
            broker.monitor() as monitor,
        ):
            while not enough.is_set():
                verb, _, rest = monitor.next_command()["command"].partition(" ")
                if verb == "LPUSH" and rest not in seen:
                    seen.add(rest)
                    queue, _, message = rest.partition(" ")
                    broker.lpush(queue, message)
                    copied[json.loads(message)["headers"]["task"]] += 1


Strike = Callable[[Run], str | None]

STRIKES: dict[str, Strike] = {
    "a scheduling worker is killed": Run.kill_scheduler,
    "a scheduling worker is paused past its lease": Run.pause_scheduler,
    "a binding worker is killed": Run.kill_binder,
    "a binding worker is paused past its claim": Run.pause_binder,
    "an analysis worker is killed": Run.kill_analyst,
    "an analysis worker is paused past its claim": Run.pause_analyst,
    "Redis is flushed": Run.flush_redis,
    "Redis is restarted": Run.restart_redis,
    "PostgreSQL is restarted": Run.restart_postgresql,
    "tasks are delivered twice": Run.deliver_twice,
    "nodes are deleted mid-bind": Run.delete_nodes,
}
ENCORES = ("nodes are deleted mid-bind", "nodes are deleted mid-bind", "Redis is flushed")
"""Those that cost no waiting, for the waves that are left when each fault has struck once."""
