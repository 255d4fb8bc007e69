"""The options that say which cluster a question is about: files, a real cluster, or a running server."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Any

import click

from api.cli.kubeconfig import chosen_kubeconfig, kubeconfig_options, read_live
from api.cli.progress import Activity
from scheduler_core import controllers
from scheduler_core.engine import ExtenderAccess, Scheduler, make_scheduler
from scheduler_core.manifests import read_document, read_paths
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.planning.context import QuestionContext, open_context
from scheduler_core.planning.question import QuestionRequest, skipped_note
from scheduler_core.planning.scenarios import Scenario, parse_scenario
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import place_pending
from scheduler_core.state import ClusterState


@dataclass
class LoadedCluster:
    state: ClusterState
    config: dict[str, Any] | None
    """One that came in the cluster's own files."""
    warnings: list[str]


@dataclass
class Source:
    files: tuple[str, ...]
    server: str | None
    config_file: str | None
    seed: int
    now: datetime
    place_pending: bool = False
    revision: int | None = None
    kubeconfig: str | None = None
    context: str | None = None
    _config: Any = None

    def load(self, activity: Activity) -> LoadedCluster:
        activity.begin("Reading the cluster")
        bundle = read_live(self.kubeconfig, self.context) if self.kubeconfig else read_paths(self.files)
        with collector_paused():
            catalog, warnings = controllers.load(bundle, now=self.now)
            state = ClusterState(catalog)
            if self.place_pending:
                activity.begin("Placing the cluster's pending pods")
                with self.scheduler(bundle.config) as scheduler:
                    context = QuestionContext(state, scheduler, self.now, activity.advance)
                    simulation = Simulation(context, diagnose=False)
                    place_pending(simulation)
            return LoadedCluster(state, bundle.config, [*warnings, *skipped_note(bundle)])

    @contextmanager
    def context_for(
        self, cluster: LoadedCluster, request: QuestionRequest | None = None, **fields: Any
    ) -> Iterator[QuestionContext]:
        if self.config_file is not None:
            self.scheduler(None).close()  # A problem found here names the file.
            request, cluster.config = None, self.config()
        warnings = tuple(cluster.warnings)
        with open_context(
            cluster.state, cluster.config, request, self.configured, now=self.now, warnings=warnings, **fields
        ) as context:
            yield context

    def config(self) -> Any:
        if self.config_file is not None and self._config is None:
            self._config = document_in(self.config_file)
        return self._config

    def configured(self, config: Any) -> Scheduler:
        return make_scheduler(config, seed=self.seed, extenders=_extender_access(config))

    def scheduler(self, found: dict[str, Any] | None) -> Scheduler:
        """By --config, or else by a configuration found among the other files."""
        config = found if self.config_file is None else self.config()
        try:
            return self.configured(config)
        except InputError as error:
            raise InputError(
                *(each._replace(source=self.config_file or "") for each in error.problems)
            ) from None


def _extender_access(config: Any) -> ExtenderAccess | None:
    if not (isinstance(config, dict) and config.get("extenders")):
        return None
    from tasks.extenders import HttpExtenders

    return HttpExtenders(None)


def document_in(file: str) -> Any:
    """One JSON or YAML document from a file, or from standard input for "-"."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", file)) from error
    return read_document(data, file)


def scenario_in(file: str | None) -> Scenario | None:
    return None if file is None else parse_scenario(document_in(file), file)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command a `source` argument."""

    @click.option(
        "--cluster", "-c", "files", metavar="FILE", multiple=True, help="A dump, a folder or -. Repeatable."
    )
    @click.option(
        "--server", metavar="URL/CLUSTER", help="Ask a running Stowage, with the token in STOWAGE_TOKEN."
    )
    @click.option(
        "--revision", type=click.IntRange(0), help="With --server: ask about the cluster as it was."
    )
    @kubeconfig_options
    @click.option("--config", "config_file", metavar="FILE", help="A KubeSchedulerConfiguration.")
    @click.option(
        "--place-pending", is_flag=True, help="Schedule the cluster's pending pods before the question."
    )
    @click.option("--seed", default=0, help="Breaks ties between equally good nodes.")
    @click.option("--verbose", "-v", is_flag=True, help="Log each stage's decision to standard error.")
    @wraps(command)
    def with_source(
        files: tuple[str, ...],
        server: str | None,
        revision: int | None,
        kubeconfig: str | None,
        context: str | None,
        config_file: str | None,
        place_pending: bool,
        seed: int,
        verbose: bool,
        **rest: Any,
    ) -> None:
        kubeconfig = kubeconfig if files or server else chosen_kubeconfig(kubeconfig)
        if sum(map(bool, (files, server, kubeconfig))) != 1:
            raise click.UsageError("Give either --cluster FILE, --kubeconfig FILE or --server URL/CLUSTER.")
        if context and not kubeconfig:
            raise click.UsageError("--context needs --kubeconfig.")
        if revision is not None and not server:
            raise click.UsageError("--revision is for --server; files have no history.")
        if server and (seed or verbose or place_pending):
            raise click.UsageError(
                "--seed, --verbose and --place-pending are for --cluster; a server has its own settings."
            )
        if [
            *files,
            config_file,
            rest.get("scenario_file"),
            *rest.get("other_files", ()),
            *rest.get("manifests", ()),
        ].count("-") > 1:
            raise click.UsageError("Standard input (-) can be read only once.")
        if verbose:
            logging.basicConfig(format="%(message)s")
            logging.getLogger("stowage.decisions").setLevel(logging.DEBUG)
        now = datetime.now(UTC).replace(microsecond=0)
        command(
            Source(files, server, config_file, seed, now, place_pending, revision, kubeconfig, context),
            **rest,
        )

    return with_source


output_option = click.option(
    "--output",
    "-o",
    type=click.Choice(["table", "json"]),
    default="table",
    show_default=True,
    help="The format.",
)
scenario_option = click.option(
    "--scenario", "scenario_file", metavar="FILE", help="Changes to make first: drains, failures, new nodes."
)
all_nodes_option = click.option(
    "--all-nodes", is_flag=True, help="List every node in tables, not just the best."
)
