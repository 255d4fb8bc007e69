"""The commands that ask about a cluster. `web.main` adds those that start the service."""

import gc
import sys
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import click

from api.cli.text import printable
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import InputError

BAD_INPUT = 2
AS_KUBECTL_PLUGIN = "kubectl"

_COMMANDS = {"describe": "api.cli.describe:describe", "snapshot": "api.cli.snapshot:snapshot"}
_COMMAND_NAMES = {"what-if": "whatif"}


def _question_commands() -> dict[str, str]:
    """Where each registered question's command is, by the command's name."""
    from scheduler_core.planning import registry

    return {
        _COMMAND_NAMES.get(name, name): f"api.cli.renderers.{name.replace('-', '_')}:command"
        for name in registry.names()
    }


class CommandGroup(click.Group):
    """Lists each subcommand with the whole first sentence of its help, where click would cut it short."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = ((name, self.get_command(ctx, name)) for name in self.list_commands(ctx))
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, each.get_short_help_str(sys.maxsize)) for name, each in commands if each]
            )


class LazyGroup(CommandGroup):
    """Imports only the subcommand that runs, so that a question does not wait for Django and Celery."""

    def __init__(self, *args: Any, more_commands: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._paths = {**_COMMANDS, **more_commands}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._paths | _question_commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        with collector_paused():
            path = self._paths.get(cmd_name) or _question_commands().get(cmd_name)
            command: click.Command | None = resolve_name(path) if path else None
            # Modules stay until the end, so the collector need never walk them.
            gc.freeze()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            for problem in error.problems:
                click.echo(f"error: {printable(str(problem))}", err=True)
            ctx.exit(BAD_INPUT)
