"""Collects the problems of one object."""

from scheduler_core.manifests.source import Path, RawDocument, SourceText, dotted, printable
from scheduler_core.objects.errors import Findings, Problem


class Report:
    """The errors and warnings about one object. It adds the file, line and name to each."""

    __slots__ = (
        "_entry",
        "_findings",
        "_source",
        "kind",
        "name",
        "namespace",
        "refusals",
        "remarks",
        "stored",
    )

    def __init__(self, findings: Findings, source: SourceText, entry: RawDocument, kind: str = "") -> None:
        self._findings = findings
        self._source = source
        self._entry = entry
        self.kind = kind
        self.namespace = self.name = ""
        self.stored = False
        """Whether an API server has accepted the object already."""
        self.refusals = 0
        self.remarks = 0
        """Refusals and warnings together."""

    @property
    def source(self) -> str:
        return self._source.name

    def refuse(self, path: Path, message: str) -> None:
        self.refusals += 1
        self.remarks += 1
        self._findings.refuse(self._problem(path, message))

    def refuse_manifest(self, path: Path, message: str) -> None:
        """For rules that the engine can do without. Older API servers let some of them pass."""
        if not self.stored:
            self.refuse(path, message)

    def warn(self, path: Path, message: str) -> None:
        self.remarks += 1
        self._findings.warn(lambda: str(self._problem(path, message)), (path[-1:], message))

    def _problem(self, path: Path, message: str) -> Problem:
        key = f"{self.namespace}/{self.name}" if self.namespace and self.name else self.name
        subject = printable(f"{self.kind} {key}".strip(), limit=350)
        return Problem(
            message, self._source.name, subject, dotted(path), self._source.line_of(self._entry, path)
        )
