"""The programs `stowage`, `kubectl-stowage` and `manage.py`: the commands of `api.cli` and `web.launch`."""

import os
import sys

import click

from api.cli import AS_KUBECTL_PLUGIN, LazyGroup
from api.cli.text import examples

# Stowage's arrays are too small to share among threads, and NumPy would start one for each core on import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_SERVICE_COMMANDS = {
    "account": "web.launch.account:account",
    "backup": "web.launch.backup:backup",
    "connect": "web.launch.connect:connect",
    "run": "web.launch.up:run",
    "up": "web.launch.up:up",
}


@click.group(
    cls=LazyGroup,
    more_commands=_SERVICE_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples(
        "stowage snapshot --kubeconfig ~/.kube/config -o cluster.json",
        "stowage whatif -c cluster.json deployment.yaml",
        "stowage drain -c cluster.json node-1",
    ),
)
@click.version_option(package_name="stowage-scheduler")
def main() -> None:
    """Stowage is a Kubernetes scheduler that can be asked questions."""


def kubectl_plugin() -> None:
    main(prog_name="kubectl stowage", obj=AS_KUBECTL_PLUGIN)


def manage() -> None:
    """Hands a subcommand to `stowage` when it has one of that name, and otherwise to Django."""
    name = sys.argv[1] if sys.argv[1:] else "--help"
    if name.startswith("-") or name in main.list_commands(click.Context(main)):
        main.epilog = "Django's commands work too: `manage.py help` lists them."
        main()
    else:
        # Imported late: a question needs no Django, and starts sooner without it.
        from django.core.management import execute_from_command_line

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "web.settings")
        execute_from_command_line()
