"""The one path of every question's command: read the request, ask here or on a server, print, and exit."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Concatenate, Generic

import click

from api.cli import remote
from api.cli.in_parts import PROCESSES_OPTION, ask_in_parts
from api.cli.listing import Listing
from api.cli.progress import Activity
from api.cli.request_options import RequestOptions
from api.cli.sources import SOURCE_OPTIONS, ClusterSource
from api.cli.text import examples, output_option, show, warn, write
from api.cli.verdict_text import verdict_lines
from scheduler_core.manifests import Bundle, read_paths
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import Json, encode, to_json
from scheduler_core.planning.registry import Question, RequestT, ResultT

Options = Mapping[str, Any]

_EXIT_STATUS = {"yes": 0, "no": 1, "unknown": 3}


class QuestionCommand(click.Command, Generic[RequestT, ResultT]):
    """The command for one question. A question with options beyond its request overrides the steps."""

    extra_options: Sequence[click.Parameter] = ()

    def __init__(
        self,
        question: Question[RequestT, ResultT],
        table: Callable[Concatenate[ResultT, ...], Iterable[str]],
        display_options: Sequence[click.Option] = (),
        example: Sequence[str] = (),
        **reports: Callable[Concatenate[ResultT, ...], str],
    ) -> None:
        """`table` gets each display option as a keyword. Each report is one more choice for --output.

        The options of a `Listing` go to both, together as `listing`. `example` ends the help.
        """
        self.question, self.request_options = question, RequestOptions(question)
        self._table, self._display_options, self._reports = table, display_options, reports
        own = [*self.request_options.inputs, *self.extra_options, *display_options, output_option(*reports)]
        exits = (
            f"Exits 0 when {question.ok_when}. It exits 1 when that is known not to be so, "
            "3 when it cannot be known, and 2 on bad input."
        )
        super().__init__(
            question.name,
            callback=self.run,
            params=[*SOURCE_OPTIONS, *([PROCESSES_OPTION] if question.split else []), *own],
            help=f"{question.help}\n\n{exits}",
            epilog=examples(*example or [f"stowage {question.name} -c cluster.json"]),
        )

    def run(self, **options: Any) -> None:
        source, document = ClusterSource.from_options(options, is_question=True), None
        if source.server and options.get("processes"):
            raise click.UsageError(
                "--processes is for --cluster; a server shares the work among its workers."
            )
        with Activity() as activity:
            activity.begin("Reading the request")
            request = self.read_request(source, options)
            if source.server:
                activity.begin("Asking the server")
                document = self.ask_server(source.server, request.normalized(), options, activity)
                result = remote.decoded(self.question.result, document)
            else:
                with source.open(activity, request) as context:
                    activity.begin(self.question.activity)
                    if self.question.split:
                        result = ask_in_parts(self.question, source, context, request, options["processes"])
                    else:
                        result = self.ask_here(context, request, options)
        self._print(result, document, options)
        sys.exit(_EXIT_STATUS[result.verdict])

    def _print(self, result: ResultT, document: Json | None, options: Options) -> None:
        listing, names = Listing.from_options(options), [str(each.name) for each in self._display_options]
        own = {name: options[name] for name in names if name not in Listing._fields}
        listed = {"listing": listing} if len(own) < len(names) else {}
        if options["output"] == "json":
            write(self.json_chunks(result, document, options))
        elif options["output"] == "table":
            show(self._table(result, **own, **listed))
            warn(listing.warnings(result.warnings))
            show(verdict_lines(result, listing))
        else:
            write([self._reports[options["output"]](result, **listed).encode()])

    def json_chunks(self, result: ResultT, document: Json | None, options: Options) -> Iterable[bytes]:
        """`document` is a server's answer, which has more fields than the result."""
        return result.json_chunks() if document is None else [encode(document), b"\n"]

    def read_request(self, source: ClusterSource, options: Options) -> RequestT:
        return self.request_options.read(source, partial(self.read_manifests, options=options))

    def read_manifests(self, files: Sequence[str], options: Options) -> Bundle:
        bundle = read_paths(files, namespace=options.get("namespace", "default"))
        if not (bundle.objects or bundle.unknowns):
            raise click.UsageError("The manifests hold nothing that scheduling reads.")
        return bundle

    def ask_here(self, context: QuestionContext, request: RequestT, options: Options) -> ResultT:
        return self.question.ask(context, request)

    def ask_server(self, server: str, request: RequestT, options: Options, activity: Activity) -> Json:
        """The request holds the manifests as they were read, so their secrets stay on this machine."""
        return remote.analyse(server, self.question.name, to_json(request), options["revision"], activity)
