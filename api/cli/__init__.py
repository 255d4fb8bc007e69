"""The commands that ask about a cluster. `web.main` adds those that start the service."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import click

from api.cli.text import printable
from scheduler_core.objects.errors import InputError

BAD_INPUT = 2
AS_KUBECTL_PLUGIN = "kubectl"

_COMMANDS = {
    "capacity": "api.cli.capacity:capacity",
    "compare": "api.cli.compare:compare",
    "describe": "api.cli.describe:describe",
    "outages": "api.cli.outages:outages",
    "rebalance": "api.cli.rebalance:rebalance",
    "snapshot": "api.cli.snapshot:snapshot",
    "whatif": "api.cli.whatif:whatif",
}


class LazyGroup(click.Group):
    """Imports only the subcommand that runs, so that a question does not wait for Django and Celery."""

    def __init__(self, *args: Any, more_commands: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._paths = {**_COMMANDS, **more_commands}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._paths)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(self._paths[cmd_name]) if cmd_name in self._paths else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            for problem in error.problems:
                click.echo(f"error: {printable(str(problem))}", err=True)
            ctx.exit(BAD_INPUT)
