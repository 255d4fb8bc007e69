"""`stowage compare`."""

from collections.abc import Iterator

import click

from api.cli.listing import NAMESPACE_OPTION, Listing
from api.cli.question_command import Options, QuestionCommand
from api.cli.sources import ClusterSource
from api.cli.text import columns, counted, left_out, percent
from scheduler_core.planning.compare.question import (
    QUESTION,
    CompareRequest,
    CompareResult,
    OutcomeDifference,
)

_DIFFERENCES_SHOWN = 10
_COUNTS = {
    "placed": "pods placed",
    "unplaced": "pods not placed",
    "preemptions": "preemptions",
    "victims": "pods evicted",
    "elsewhere": "on another node",
    "nodes_used": "nodes used",
    "zone_skew": "worst zone skew",
    "most_on_a_node": "most replicas on a node",
}


def table(result: CompareResult, listing: Listing) -> Iterator[str]:
    configs = result.configs
    names = [each.name for each in configs]
    rows = [(title, *(f"{getattr(each, field):,}" for each in configs)) for field, title in _COUNTS.items()]
    by_resource = [{each.resource: each for each in config.resources} for config in configs]
    for resource in by_resource[0]:
        measures = [each.get(resource) for each in by_resource]
        for field in ("utilization", "imbalance", "fragmentation"):
            shares = (percent(getattr(each, field)) if each else "-" for each in measures)
            rows.append((f"{resource} {field}", *shares))
    yield from columns((counted(result.pods, "POD").upper(), *names), rows)
    if differences := listing.pod_rows((each.pod, *each.outcomes) for each in result.differences):
        yield from ("", *columns(("POD", *names), differences[:_DIFFERENCES_SHOWN]))
        yield from left_out(len(differences) - _DIFFERENCES_SHOWN, "row")
        shown = {pod for pod, *_ in differences[:_DIFFERENCES_SHOWN]}
        yield from _reasons(names, [each for each in result.differences if each.pod in shown])
    if moves := listing.pod_rows((each.pod, *each.nodes) for each in result.moves):
        yield from ("", *columns(("ON ANOTHER NODE", *names), moves[:_DIFFERENCES_SHOWN]))
        if len(moves) > _DIFFERENCES_SHOWN:
            yield "These are the first; -o json has up to 1,000."


def _reasons(names: list[str], differences: list[OutcomeDifference]) -> Iterator[str]:
    """Each message once, as replicas share theirs."""
    first: dict[tuple[str, str], str] = {}
    for each in differences:
        for name, message in zip(names, each.messages, strict=False):
            first.setdefault((name, message), each.pod)
    yield from (f"{pod}, under {name}: {message}" for (name, message), pod in first.items() if message)


class CompareCommand(QuestionCommand[CompareRequest, CompareResult]):
    """It checks each configuration first, so that a problem names its file."""

    def read_request(self, source: ClusterSource, options: Options) -> CompareRequest:
        if not (options["with"] or options["profile"] or options["kubernetes_versions"]):
            raise click.UsageError(
                "Give --with FILE or --profile NAME to compare with, or --kubernetes-versions."
            )
        request = super().read_request(source, options)
        for each in request.configs:
            if each.config is not None:
                source.check_config(each.config, file=each.name)
        return request


command = CompareCommand(
    QUESTION,
    table,
    [NAMESPACE_OPTION],
    [
        "stowage compare -c cluster.json --with packing.yaml --from-scratch",
        "stowage compare -c cluster.json --kubernetes-versions 1.34,1.36 --from-scratch",
    ],
)
