"""`stowage whatif`, and what it shares with the other commands that give a what-if's answer."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from api.cli import remote
from api.cli.listing import ALL_NODES_OPTION, ALL_PODS_OPTION, NAMESPACE_OPTION, Listing
from api.cli.progress import Activity
from api.cli.question_command import Options, QuestionCommand
from api.cli.renderers.what_if.table import table
from api.cli.verdict_text import scope_note
from scheduler_core.manifests import Bundle, read_paths
from scheduler_core.planning.question import Json, refusal, to_json
from scheduler_core.planning.registry import Question, RequestT
from scheduler_core.planning.what_if.question import QUESTION, WhatIfRequest
from scheduler_core.planning.what_if.result import WhatIfResult

_LISTS = {
    **dict.fromkeys(("placements", "blocked", "lost", "stuck", "removed"), "pod"),
    **dict.fromkeys(("rollouts", "autoscaling"), "workload"),
}


def _report(form: str, result: WhatIfResult, **options: Any) -> str:
    """Imports the reports, and their XML and HTML libraries, only when one is asked for."""
    from api.cli.renderers.what_if import reports

    return {"markdown": reports.markdown, "junit": reports.junit}[form](result, **options)


class PlacementsCommand(QuestionCommand[RequestT, WhatIfResult]):
    """The command for a question whose result is a what-if's."""

    def __init__(self, name: str, question: Question[RequestT, WhatIfResult], *example: str) -> None:
        super().__init__(
            question,
            table,
            [NAMESPACE_OPTION, ALL_PODS_OPTION, ALL_NODES_OPTION],
            example,
            markdown=partial(_report, "markdown", command=name),
            junit=partial(_report, "junit", command=name),
        )

    def json_chunks(self, result: WhatIfResult, document: Json | None, options: Options) -> Iterable[bytes]:
        listing = Listing.from_options(options)
        # A program that gives -n for its manifests' sake still gets all of their pods.
        if listing.namespace and not options.get("manifests"):
            document = document or to_json(result)
            for name, subject in _LISTS.items():
                document[name] = [each for each in document.get(name, ()) if listing.has(each[subject])]
            document["warnings"] = [*listing.warnings(document["warnings"]), scope_note(listing)]
        return super().json_chunks(result, document, options)


class WhatIfCommand(PlacementsCommand[WhatIfRequest]):
    """It asks a server without making an analysis."""

    def read_manifests(self, files: Sequence[str], options: Options) -> Bundle:
        """Manifests without a workload are fine: a pull request may change only a ConfigMap."""
        return read_paths(files, namespace=options["namespace"])

    def ask_server(self, server: str, request: WhatIfRequest, options: Options, activity: Activity) -> Json:
        """A what-if has a route of its own, which answers at once and stores nothing."""
        if not (request.manifests or request.scenario or request.removed):
            raise refusal(
                "", "give a manifest or a scenario; `stowage describe pod` explains a pod that the server has"
            )
        body = to_json(request)
        if request.removed:
            # Even if nothing in it is read, the question is about a change, and not about the pending pods.
            body.setdefault("manifests", [])
        names = (each.json_name for each in self.question.fields if each.kind == "flag")
        flags = {name: body.pop(name) for name in names if name in body}
        document: Json = remote.call(server, "what-if/", flags | {"revision": options["revision"]}, body)
        return document


command = WhatIfCommand(
    "whatif",
    QUESTION,
    "stowage whatif -c cluster.json deployment.yaml",
    "helm template ./chart | stowage whatif -c cluster.json -n shop -",
    "stowage whatif -c cluster.json --fixes",
)
