"""`stowage account`: the way in for whoever has the server's data folder or database."""

from typing import TYPE_CHECKING

import click

from api.cli import CommandGroup
from api.cli.text import examples
from web.launch import open_database

if TYPE_CHECKING:
    from api.accounts.models import User

_username = click.argument("username", required=False)


@click.group(
    cls=CommandGroup, epilog=examples("stowage account set ann --role operator", "stowage account link ann")
)
def account() -> None:
    """Make users and recover access, on the server's machine and with its settings."""


@account.command(epilog=examples("stowage account link ann --url https://stowage.example.com"))
@_username
@click.option(
    "--url", help="Link to the service at this address.  [default: STOWAGE_URL, or http://127.0.0.1:8000]"
)
def link(username: str | None, url: str | None) -> None:
    """Print a one-time sign-in link for USERNAME, or for the first admin."""
    user = _find(username)
    from django.conf import settings

    from web.startup import sign_in_link

    click.echo(sign_in_link(user, url or settings.PUBLIC_URL or "http://127.0.0.1:8000"))


@account.command(epilog=examples("export STOWAGE_TOKEN=$(stowage account token ann --name ci)"))
@_username
@click.option("--name", default="command line", show_default=True, help="Say what the token is for.")
def token(username: str | None, name: str) -> None:
    """Print a new token for USERNAME, or for the first admin."""
    user = _find(username)
    from api.accounts.credentials import issue_token

    click.echo(issue_token(user, name[:100])[1])


@account.command("set", epilog=examples("stowage account set ann --role operator --password"))
@click.argument("username")
@click.option(
    "--role",
    type=click.Choice(["viewer", "operator", "admin"]),
    help="Give them this role. A new user is a viewer.",
)
@click.option("--password", is_flag=True, help="Ask for a new password.")
def set_user(username: str, role: str | None, password: bool) -> None:
    """Make the user USERNAME, or change and reactivate them."""
    open_database()
    from api.accounts.models import User
    from api.rest.accounts import UserSerializer
    from api.rest.errors import problems_of

    fields = {"username": username, "is_active": True} | ({"role": role} if role else {})
    if password:
        fields["password"] = click.prompt("Password", hide_input=True, confirmation_prompt=True)
    serializer = UserSerializer(User.objects.filter(username=username).first(), fields)
    if not serializer.is_valid():
        raise click.UsageError("\n".join(map(str, problems_of(serializer.errors))))
    user = serializer.save()
    click.echo(f"{user.username} has the {user.role} role.")


def _find(username: str | None) -> "User":
    open_database()
    from api.accounts.admins import ensure_admin
    from api.accounts.models import User

    user = User.objects.filter(username=username, is_active=True).first() if username else ensure_admin()
    if user is None:
        raise click.UsageError(f"There is no active user {username!r}. `stowage account set` makes one.")
    return user
