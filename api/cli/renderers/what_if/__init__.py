"""`stowage whatif`."""

from collections.abc import Sequence

import click

from api.cli import remote
from api.cli.placement_text import ALL_NODES_OPTION
from api.cli.progress import Activity
from api.cli.question_command import Options, QuestionCommand
from api.cli.renderers.what_if.reports import junit, markdown
from api.cli.renderers.what_if.table import table
from scheduler_core.manifests import Bundle, read_paths
from scheduler_core.planning.question import Json, distinct, refusal, to_json
from scheduler_core.planning.what_if.question import QUESTION, WhatIfRequest
from scheduler_core.planning.what_if.result import WhatIfResult


class WhatIfCommand(QuestionCommand[WhatIfRequest, WhatIfResult]):
    """It takes a default namespace, and asks a server without making an analysis."""

    extra_options = [
        click.Option(["--namespace", "-n"], default="default", help="For the manifests that name none.")
    ]

    def read_manifests(self, files: Sequence[str], options: Options) -> Bundle:
        """Manifests without a workload are fine: a pull request may change only a ConfigMap."""
        return read_paths(files, namespace=options["namespace"])

    def ask_server(self, server: str, request: WhatIfRequest, options: Options, activity: Activity) -> Json:
        """A what-if has a route of its own, which answers at once and stores nothing."""
        if request.manifests is None and request.scenario is None:
            raise refusal(
                "", "give a manifest or a scenario; `stowage describe pod` explains a pod that the server has"
            )
        body = to_json(request)
        warnings = body.pop("warnings", ())
        flags = {name: body.pop(name) for name in body.keys() - {"manifests", "scenario", "config"}}
        document: Json = remote.call(server, "what-if/", flags | {"revision": options["revision"]}, body)
        return document | {"warnings": distinct(warnings, document["warnings"])}


command = WhatIfCommand(QUESTION, table, [ALL_NODES_OPTION], markdown=markdown, junit=junit)
