"""What must hold after a fault run. Limits are checked at every revision of the log, not only the last."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

from tests.e2e.faults import workload as given
from tests.e2e.faults.evidence import Evidence, Pod, Revision, amount
from tests.e2e.faults.workload import GPU, Workload

ACCOUNTED = "every accepted pod is bound or explained"
STRANDED = "no pod waits for room that is there"
ONCE = "no pod is bound twice"
GANGS = "no gang is partial"
RESERVATIONS = "no reservation is left over"
AGREEMENT = "the rows agree with the log"
ANALYSES = "each analysis ends once, with the result that one process gives"
PARTS = "each part is answered once, and an interrupted one by a later try"
ERRORS = "no attempt or process failed"
LIMITS = {kind: f"no {kind} is overcommitted" for kind in ("node", "link", "device", "quota")}
CLAIMS = (
    ACCOUNTED,
    STRANDED,
    ONCE,
    *LIMITS.values(),
    GANGS,
    RESERVATIONS,
    AGREEMENT,
    ANALYSES,
    PARTS,
    ERRORS,
)

Account = tuple[str, str, Any]
"""One of the kinds in LIMITS, whose it is, and which part."""
Holdings = Iterator[tuple[Account, int | Fraction]]


class Audit:
    def __init__(self, workload: Workload, evidence: Evidence) -> None:
        self.breaches: dict[str, list[str]] = {claim: [] for claim in CLAIMS}
        self.filled: set[str] = set()
        """The kinds of limit that were reached. One that never was has not been put to the test."""
        self.bereft: list[str] = []
        """Gangs that ran whole, lost a node, and have replacements that wait for room."""
        self._workload, self._evidence = workload, evidence
        self._nodes: set[str] = set()
        self._families: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._used: defaultdict[Account, int | Fraction] = defaultdict(int)
        self._went_with_node: list[Pod] = []
        self._finished_and_gone: Counter[str] = Counter()
        for revision in evidence.log:
            self._replay(revision)
        self._check_rows()
        self._check_accounted()
        self._check_stranded()
        self._check_bindings()
        self._check_gangs()
        self._check_analyses()
        self.breaches[RESERVATIONS] += evidence.reserved
        self.breaches[ERRORS] += evidence.errors

    def _replay(self, revision: Revision) -> None:
        deleted = {name for name, exists in revision.nodes.items() if not exists}
        self._nodes = self._nodes.union(revision.nodes) - deleted
        families = {name.partition("-")[0] for name, _ in revision.pods}
        databases = {each.removeprefix("client") for each in families if "database" in each}
        started = {gang: self._started(gang) for gang in families & self._workload.minimums.keys()}
        self._book((each for name in databases for each in self._bandwidth(name)), -1)
        raised = {account for name, pod in revision.pods for account in self._follow(name, pod, deleted)}
        raised.update(self._book((each for name in databases for each in self._bandwidth(name)), 1))
        raised.update(("node", name, "pods") for name in deleted)
        for account in raised:
            used, limit = self._used[account], self._limit(account)
            if used > limit:
                self.breaches[LIMITS[account[0]]].append(
                    f"revision {revision.number}: {account[1:]} has {used} of {limit}"
                )
            elif used == limit > 0:
                self.filled.add(account[0])
        for pod in dict(revision.pods).values():
            if pod and pod.holds_room and pod.share and len(pod.devices) != 1:
                self.breaches[LIMITS["device"]].append(f"{pod.name} asked for a device and has {pod.devices}")
        for gang, before in started.items():
            now = self._started(gang)
            # The scheduler may neither start part of a gang nor evict part of one.
            if revision.author == "scheduler" and now != before and 0 < now < self._workload.minimums[gang]:
                self.breaches[GANGS].append(f"revision {revision.number} leaves {gang} with {now} pods")

    def _follow(self, name: str, new: Pod | None, deleted_nodes: set[str]) -> list[Account]:
        family = self._families[name.partition("-")[0]]
        if old := family.pop(name, None):
            self._book(_holdings(old), -1)
            if new is None and old.node in deleted_nodes:
                self._went_with_node.append(old)
                self._finished_and_gone[old.family] += old.finished
            if new and new.uid == old.uid and old.node and new.node not in ("", old.node):
                self.breaches[ONCE].append(f"{name} moved from {old.node} to {new.node}")
        if new is None:
            return []
        family[name] = new
        return self._book(_holdings(new), 1)

    def _book(self, holdings: Holdings, sign: int) -> list[Account]:
        accounts = []
        for account, held in holdings:
            self._used[account] += sign * held
            accounts.append(account)
        return accounts

    def _bandwidth(self, name: str) -> Holdings:
        """The network is a tree, and a client is never in its database's rack."""
        database = self._families[name].get(name)
        for client in self._families[f"client{name}"].values():
            if database and database.holds_room and client.holds_room:
                for node in (client.node, database.node):
                    yield ("link", node, "node"), given.CLIENT_GIGABITS
                    yield ("link", self._workload.rack_of(node), "rack"), given.CLIENT_GIGABITS

    def _limit(self, account: Account) -> int:
        (kind, owner, part), workload = account, self._workload
        if kind == "link":
            return given.NODE_GIGABITS if part == "node" else given.RACK_GIGABITS
        if kind == "quota":
            own = workload.nominal_cores + workload.borrowed_cores
            return 1000 * (own if part == "queue" else workload.nominal_cores * len(given.QUEUES))
        size = workload.nodes[owner]["status"]["allocatable"] if owner in self._nodes else {}
        return int(part < int(size.get(GPU, 0))) if kind == "device" else amount(size.get(part, "0"))

    def _started(self, gang: str) -> int:
        running = sum(bool(pod.node) and not pod.terminating for pod in self._families[gang].values())
        return running + self._finished_and_gone[gang]

    def _check_rows(self) -> None:
        logged = {name: pod for family in self._families.values() for name, pod in family.items()}
        stored = {name: row.pod for name, row in self._evidence.rows.items()}
        self.breaches[AGREEMENT] += [name for name in logged | stored if logged.get(name) != stored.get(name)]
        pending = {name for name, pod in stored.items() if not pod.node}
        self.breaches[AGREEMENT] += [f"the queue entry of {name}" for name in pending ^ self._evidence.queued]

    def _check_accounted(self) -> None:
        rows, breaches = self._evidence.rows, self.breaches[ACCOUNTED]
        for name, (pod, state, message) in rows.items():
            expected = "finished" if pod.finished else "bound" if pod.node else "unschedulable"
            if state != expected or pod.terminating or not (pod.node or message):
                breaches.append(f"{name} is {state}, with the message {message!r}")
        gone = self._evidence.victims | {pod.name for pod in self._went_with_node}
        breaches += [f"{name} has vanished" for name in self._workload.bare.keys() - rows.keys() - gone]
        counts = Counter(row.pod.family for row in rows.values()) + self._finished_and_gone
        for name, replicas in self._workload.replicas.items():
            if counts[name] != replicas:
                breaches.append(f"{name} has {counts[name]} pods of {replicas}")

    def _check_stranded(self) -> None:
        """A lost wake-up would leave a pod waiting, with a reason that was true once."""
        for name, (pod, _, message) in self._evidence.rows.items():
            if pod.node or name.startswith(("client", "database")):
                continue
            if pod.queue and self._lacks_quota(pod):
                self.filled.add("quota")
                continue
            family, minimum = pod.family, self._workload.minimums.get(pod.family, 1)
            nodes = [each for each in self._nodes if each.startswith(f"n-{pod.pool}")]
            if sum(self._room_for(pod, node) for node in nodes) >= max(minimum - self._started(family), 1):
                self.breaches[STRANDED].append(f"{name} fits, and says: {message}")

    def _lacks_quota(self, pod: Pod) -> bool:
        """A job is admitted whole, so it can be kept out by a quota that is not quite full."""
        waiting = (each for each in self._families[pod.family].values() if not (each.node or each.admitted))
        wanted = sum(each.requests["cpu"] for each in waiting)
        return any(self._used[account] + wanted > self._limit(account) for account in _quotas(pod))

    def _room_for(self, pod: Pod, node: str) -> int:
        def free(account: Account) -> int | Fraction:
            return self._limit(account) - self._used[account]

        counts = [free(("node", node, resource)) // wanted for resource, wanted in pod.requests.items()]
        if pod.share:
            devices = range(self._limit(("node", node, GPU)) // 1000)
            counts.append(sum(free(("device", node, index)) // pod.share for index in devices))
        return max(min(counts), 0)

    def _check_bindings(self) -> None:
        bindings = defaultdict(list)
        for uid, node in self._evidence.bindings:
            bindings[uid].append(node)
        self.breaches[ONCE] += [f"{uid} was bound to {nodes}" for uid, nodes in bindings.items() if nodes[1:]]
        for name, (pod, *_) in self._evidence.rows.items():
            if bindings[pod.uid][:1] != ([pod.node] if pod.node else []):
                self.breaches[ONCE].append(f"{name} is on {pod.node!r}, and was bound to {bindings[pod.uid]}")

    def _check_gangs(self) -> None:
        bound = {uid for uid, _ in self._evidence.bindings}
        lost = _by_family(pod for pod in self._went_with_node if pod.uid in bound and not pod.finished)
        started = _by_family(row.pod for row in self._evidence.rows.values() if row.pod.node)
        started += self._finished_and_gone
        for gang, minimum in self._workload.minimums.items():
            if 0 < started[gang] < minimum <= started[gang] + lost[gang]:
                self.bereft.append(gang)
            elif 0 < started[gang] < minimum:
                self.breaches[GANGS].append(f"{gang} has {started[gang]} pods bound, and needs {minimum}")

    def _check_analyses(self) -> None:
        for job in self._evidence.jobs:
            if job.endings != ["done"]:
                self.breaches[ANALYSES].append(f"analysis {job.id} ended as {job.endings}")
            elif job.result != job.whole:
                self.breaches[ANALYSES].append(f"analysis {job.id} has another result")
            if job.parts_left:
                self.breaches[PARTS].append(f"analysis {job.id} has left {job.parts_left} parts behind")
            for part, tries in job.parts.items():
                if len(tries) != 1 or (part in job.interrupted and tries == [1]):
                    self.breaches[PARTS].append(
                        f"part {part} of analysis {job.id} was answered by tries {tries}"
                    )


def _by_family(pods: Iterable[Pod]) -> Counter[str]:
    return Counter(pod.family for pod in pods)


def _holdings(pod: Pod) -> Holdings:
    if pod.holds_room:
        yield from ((("node", pod.node, resource), wanted) for resource, wanted in pod.requests.items())
        yield from ((("device", pod.node, index), pod.share) for index in pod.devices)
    if pod.queue and (pod.admitted or pod.node) and not (pod.finished or pod.terminating):
        yield from ((account, pod.requests["cpu"]) for account in _quotas(pod))


def _quotas(pod: Pod) -> list[Account]:
    return [("quota", pod.queue, "queue"), ("quota", "all", "cohort")]
