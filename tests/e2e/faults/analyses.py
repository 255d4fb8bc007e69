"""Outage sweeps of the busy cluster, and the database's own record of what became of them and their parts."""

import json
import zlib
from typing import NamedTuple

from tests.e2e.faults.workload import Json
from tests.support.rig import Rig, pid_in

_SWEEP_COST = 1500
"""About three parts, where a node costs five and each of its pods one."""
# A job's row shows only its last ending, and its parts are deleted, so triggers note each write.
_RECORDING = """
CREATE TABLE fault_notes (job bigint, part integer, state text, tries integer);
CREATE FUNCTION note_job() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO fault_notes VALUES (NEW.id, NULL, NEW.state, NEW.tries); RETURN NULL;
END $$;
CREATE FUNCTION note_part() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO fault_notes VALUES (NEW.analysis_id, NEW.start, lower(TG_OP), NEW.tries); RETURN NULL;
END $$;
CREATE TRIGGER ended AFTER UPDATE OF finished_at ON store_analysis FOR EACH ROW EXECUTE FUNCTION note_job();
CREATE TRIGGER written AFTER INSERT OR UPDATE OF answer ON store_analysispart
    FOR EACH ROW EXECUTE FUNCTION note_part();
"""
_ANSWER_WHOLE = """
from dataclasses import replace
from pathlib import Path
from scheduler_core.planning.outages.question import QUESTION
from scheduler_core.planning.question import encode
from scheduler_core.store import past
from scheduler_core.store.models import Analysis
from tasks.analyses import jobs, questions

for job in Analysis.objects.all():
    with questions.context_for(job.cluster, past.snapshot_at(job.cluster, job.revision)) as context:
        whole = QUESTION.ask(replace(context, now=job.asked_at or context.now), jobs.request_of(job))
    Path(f"whole-{job.pk}.json").write_bytes(encode(whole))
"""


class Job(NamedTuple):
    id: int
    endings: list[str]
    result: Json | None
    whole: Json
    """The same question at the same revision and time, answered afterwards by one process."""
    parts: dict[int, list[int]]
    """By part, the number of the try of each answer that was stored."""
    interrupted: set[int]
    """The parts that a worker held when it was struck."""
    parts_left: int


class Sweeps:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self.interrupted: set[tuple[int, int]] = set()
        """By job and part."""
        rig.execute(_RECORDING)

    def request(self) -> Json:
        nodes = """SELECT name, 5 + (SELECT count(*) FROM store_pod WHERE node = store_node.name)
            FROM store_node ORDER BY name DESC"""
        only, cost = [], 0
        for name, own in self._rig.query(nodes):
            if cost < _SWEEP_COST:
                only.append(name)
                cost += own
        return {"only": only}

    def unfinished(self) -> str | None:
        count = self._rig.value("SELECT count(*) FROM store_analysis WHERE finished_at IS NULL")
        return f"{count} analyses unfinished" if count else None

    def held_by(self, pid: int) -> set[tuple[int, int]]:
        return {(job, part) for holder, job, part in self._claims() if holder == pid}

    def busy_worker(self) -> int | None:
        return min({holder for holder, *_ in self._claims()} & self._rig.workers.keys(), default=None)

    def gather(self) -> list[Job]:
        service = self._rig.service
        if service.spawn("shell", "--no-imports", "-c", _ANSWER_WHOLE).wait():
            raise AssertionError(f"The sweeps could not be answered again:\n{service.output()[-2000:]}")
        return [
            self._job(*row) for row in self._rig.query("SELECT id, result FROM store_analysis ORDER BY id")
        ]

    def _claims(self) -> list[tuple[int | None, int, int]]:
        held = "SELECT claim, analysis_id, start FROM store_analysispart WHERE claim <> '' AND answer IS NULL"
        return [(pid_in(claim), job, part) for claim, job, part in self._rig.query(held)]

    def _job(self, job: int, result: bytes | None) -> Job:
        notes = self._rig.query("SELECT part, state, tries FROM fault_notes WHERE job = %s", job)
        return Job(
            job,
            endings=[state for part, state, _ in notes if part is None],
            result=json.loads(zlib.decompress(result)) if result else None,
            whole=json.loads((self._rig.service.folder / f"whole-{job}.json").read_text()),
            parts={
                start: [tries for part, write, tries in notes if (part, write) == (start, "update")]
                for start, write, _ in notes
                if write == "insert"
            },
            interrupted={part for each, part in self.interrupted if each == job},
            parts_left=self._rig.value("SELECT count(*) FROM store_analysispart WHERE analysis_id = %s", job),
        )
