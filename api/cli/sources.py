"""The options that say which cluster a question is about: files, a real cluster, or a running server."""

import gc
import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

import click

from api.cli import remote
from api.cli.files import document_in, stdin_only_once
from api.cli.kubeconfig import KUBECONFIG_OPTIONS, chosen_kubeconfig, read_live
from api.cli.progress import Activity
from scheduler_core import controllers
from scheduler_core.engine import Scheduler, make_scheduler
from scheduler_core.manifests import read_paths
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.cluster_version import parse_gates, parse_version
from scheduler_core.objects.releases import Release
from scheduler_core.planning.context import (
    QuestionContext,
    open_context,
    scheduler_of_any_release,
    version_for,
)
from scheduler_core.planning.question import Json, QuestionRequest, read_request, within
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import place_pending
from scheduler_core.state import ClusterState

SOURCE_OPTIONS = (
    click.Option(
        ["--cluster", "-c", "files"],
        metavar="FILE",
        multiple=True,
        callback=stdin_only_once,
        help="Read the cluster from a dump, a folder or standard input (-). Repeatable.",
    ),
    click.Option(
        ["--server"], metavar="URL/CLUSTER", help="Ask a running Stowage, with the token in STOWAGE_TOKEN."
    ),
    click.Option(
        ["--revision"],
        type=click.IntRange(0),
        metavar="N",
        help="With --server, ask about the cluster as it was.",
    ),
    click.Option(
        ["--at"], metavar="TIME", help="Like --revision, with the last one made by this time (UTC)."
    ),
    *KUBECONFIG_OPTIONS,
    click.Option(
        ["--config", "config_file"],
        metavar="FILE",
        callback=stdin_only_once,
        help="Schedule with this KubeSchedulerConfiguration.",
    ),
    click.Option(
        ["--kubernetes-version"],
        metavar="VERSION",
        type=parse_version,
        help="Answer as this version of Kubernetes, such as 1.36, in place of the cluster's.",
    ),
    click.Option(
        ["--feature-gates"],
        metavar="NAME=BOOL",
        type=parse_gates,
        multiple=True,
        help="Turn these feature gates of Kubernetes on or off. Repeatable.",
    ),
    click.Option(
        ["--place-pending"], is_flag=True, help="Schedule the cluster's pending pods before the question."
    ),
    click.Option(["--seed"], default=0, help="Break ties between equally good nodes with this number."),
    click.Option(["--verbose", "-v"], is_flag=True, help="Log each stage's decision to standard error."),
)


@dataclass
class ClusterSource:
    """Where the cluster comes from, and how its scheduler is set up: the values of `SOURCE_OPTIONS`."""

    files: tuple[str, ...]
    server: str | None = None
    revision: int | None = None
    at: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
    config_file: str | None = None
    kubernetes_version: str | None = None
    feature_gates: tuple[dict[str, bool], ...] = ()
    place_pending: bool = False
    seed: int = 0
    verbose: bool = False
    _cluster_config: Any = field(default=None, init=False)
    """That of --config, or else the one that `open` found in the cluster."""

    @classmethod
    def from_options(cls, options: Mapping[str, Any], *, is_question: bool = False) -> Self:
        source = cls(**{each.name: options[each.name] for each in fields(cls) if each.init})
        if not (source.files or source.server):
            source.kubeconfig = chosen_kubeconfig(source.kubeconfig)
        if sum(map(bool, (source.files, source.server, source.kubeconfig))) != 1:
            raise click.UsageError("Give either --cluster FILE, --kubeconfig FILE or --server URL/CLUSTER.")
        if source.context and not source.kubeconfig:
            raise click.UsageError("--context needs --kubeconfig.")
        if source.revision is not None and not source.server:
            raise click.UsageError("--revision is for --server; files have no history.")
        if source.server and (source.seed or source.verbose or source.place_pending):
            raise click.UsageError(
                "--seed, --verbose and --place-pending are for --cluster; a server has its own settings."
            )
        if source.server and source.version_fields and not is_question:
            raise click.UsageError("With --server, an object is described under its cluster's own version.")
        if source.at is not None:
            if not source.server or source.revision is not None:
                raise click.UsageError("--at is for --server, and takes the place of --revision.")
            source.revision = remote.revision_at(source.server, source.at)
        return source

    @property
    def version_fields(self) -> Json:
        """What --kubernetes-version and --feature-gates give a request."""
        gates = {name: on for each in self.feature_gates for name, on in each.items()}
        fields = {"kubernetesVersion": self.kubernetes_version, "featureGates": gates}
        return {name: value for name, value in fields.items() if value}

    @cached_property
    def config(self) -> Any:
        """The document of --config, or None."""
        if self.config_file is None:
            return None
        self.check_config(config := document_in(self.config_file), self.config_file)
        return config

    def check_config(self, config: Any, file: str) -> None:
        """Refuses a bad one early, naming its file. A server checks for itself: it may have other plugins."""
        if not self.server:
            with within("", file):
                scheduler_of_any_release(self._make_scheduler, config).close()

    def open(
        self, activity: Activity, request: QuestionRequest | None = None
    ) -> AbstractContextManager[QuestionContext]:
        """Reads the cluster from the files, or through the kubeconfig."""
        if self.verbose:
            logging.basicConfig(format="%(message)s")
            logging.getLogger("stowage.decisions").setLevel(logging.DEBUG)
        request = request or read_request(QuestionRequest, self.version_fields)
        now = datetime.now(UTC).replace(microsecond=0)
        activity.begin("Reading the cluster")
        bundle = read_live(self.kubeconfig, self.context) if self.kubeconfig else read_paths(self.files)
        self._cluster_config = bundle.config if self.config is None else self.config
        with collector_paused():
            catalog, warnings = controllers.load(bundle, now=now, asked=request.asked_version)
            version = version_for(catalog, request)
            catalog.put(version.pin)
            state = ClusterState(catalog)
            if self.place_pending:
                activity.begin("Placing the cluster's pending pods")
                with self._make_scheduler(self._cluster_config, release=version.release) as scheduler:
                    context = QuestionContext(state, scheduler, now, activity.advance)
                    place_pending(Simulation(context, diagnose=False))
            # The cluster stays until the command ends, so the collector need never walk it.
            gc.freeze()
        return self.context_for(state, request, now=now, progress=activity.advance, warnings=tuple(warnings))

    def context_for(
        self, state: ClusterState, request: QuestionRequest | None, **details: Any
    ) -> AbstractContextManager[QuestionContext]:
        """A context with a new scheduler, for the state that `open` has read."""
        return open_context(state, self._cluster_config, request, self._make_scheduler, **details)

    def _make_scheduler(self, config: Any, *, release: Release) -> Scheduler:
        extenders = None
        if isinstance(config, dict) and config.get("extenders"):
            from tasks.extenders import HttpExtenders

            extenders = HttpExtenders(None)
        return make_scheduler(config, seed=self.seed, extenders=extenders, release=release)
