"""`stowage rebalance`."""

from pathlib import Path

import click
import msgspec

from api.cli.plan_text import plan_lines
from api.cli.progress import Activity
from api.cli.questions import answered, conclude
from api.cli.sources import Source, document_in, output_option, source_options
from scheduler_core.manifests import read_paths
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning.question import Manifests, to_json, within
from scheduler_core.planning.rebalance.applying import plan_changes
from scheduler_core.planning.rebalance.plan import Goal, RebalanceResult
from scheduler_core.planning.rebalance.question import QUESTION, RebalanceRequest
from scheduler_core.planning.rebalance.reading import plain_policy


@click.command()
@source_options
@click.option(
    "--policy", "policy_file", metavar="FILE", help="A DeschedulerPolicy, or the ConfigMap with one."
)
@click.option("--empty", is_flag=True, help="Find the nodes that can be emptied.")
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Try to empty this node. Repeatable.")
@click.option("--fit", "manifest", metavar="MANIFEST", help="Find the moves that let this pod fit.")
@click.option("--fit-pod", "pod", metavar="NAMESPACE/NAME", help="The same for a pod pending in the cluster.")
@click.option("--write", "target", metavar="FILE", help="Write the cluster as the plan leaves it.")
@click.option("--apply", is_flag=True, help="Carry the plan out in the server's sandbox.")
@output_option
def rebalance(
    source: Source,
    policy_file: str | None,
    empty: bool,
    nodes: tuple[str, ...],
    manifest: str | None,
    pod: str | None,
    target: str | None,
    apply: bool,
    output: str,
) -> None:
    """Plan evictions that mend broken rules and even out the cluster. Only --apply evicts.

    Exits 0 when the plan reaches its goal, 1 when it does not, and 2 on bad input.
    """
    if target if source.server else apply:
        raise click.UsageError("--write goes with --cluster, and --apply with --server.")
    if sum(map(bool, (empty or nodes, manifest, pod))) > 1:
        raise click.UsageError("Give only one of --empty (or --node), --fit and --fit-pod.")
    if [*source.files, source.config_file, policy_file, manifest].count("-") > 1:
        raise click.UsageError("Standard input (-) can be read only once.")
    bundle = read_paths([manifest]) if manifest else None
    if bundle is not None and not bundle.objects:
        raise InputError(Problem("holds no pod or workload", manifest or ""))
    with within("", policy_file or ""):
        policy = plain_policy(document_in(policy_file)) if policy_file else None
    goal: Goal = "empty" if empty or nodes else "fit" if bundle or pod else "balance"
    manifests = Manifests(bundle) if bundle else None
    request = RebalanceRequest(goal, policy, nodes, pod or "", manifests)

    with Activity() as activity:
        if target:
            cluster = source.load(activity)
            with source.context_for(cluster, request, progress=activity.advance) as context:
                made, catalog = QUESTION.ask(context, request), cluster.state.catalog.fork()
                catalog.apply(plan_changes(catalog, made, context.scheduler, now=source.now).changes)
            _write(catalog, target, source)
        result = to_json(made) if target else answered(source, "rebalance", request, activity)
    if apply and source.server:
        from api.cli.remote import call

        applied = call(source.server, f"analyses/{result['analysis']}/apply/", {}, {})
        click.echo(f"Applied: {applied['cluster']} is at revision {applied['revision']}.", err=True)
    conclude(result, output, lambda plan: plan_lines(msgspec.convert(plan, RebalanceResult)))


def _write(catalog: Catalog, target: str, source: Source) -> None:
    """Refuses to replace an input, as what is written holds only the fields that scheduling reads."""
    path = Path(target)
    if any(path.resolve().is_relative_to(Path(each).resolve()) for each in source.files):
        raise InputError(Problem("is one of the cluster's own files; choose another", target))
    listing = {"apiVersion": "v1", "kind": "List", "items": list(map(to_manifest, catalog))}
    try:
        path.write_bytes(msgspec.json.encode(listing) + b"\n")
    except OSError as error:
        raise InputError(Problem(f"cannot be written: {error.strerror}", target)) from error
