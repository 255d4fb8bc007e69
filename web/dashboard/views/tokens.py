"""Making and revoking API tokens. They belong to the service, so every cluster's set-up shows the same."""

from datetime import timedelta

from django.http import HttpResponse
from django.utils import timezone

from api.accounts import credentials
from api.accounts.models import Token, User
from api.permissions import Action, allows
from api.problems import invalid
from web.dashboard.views.base import Context
from web.dashboard.views.setup import SetupPage

_LIFETIMES = {"30": timedelta(days=30), "90": timedelta(days=90), "365": timedelta(days=365), "never": None}
_MAX_NAME = 100


class TokensPage(SetupPage):
    template = "web/pages/setup_tokens.html"
    needs = Action.ADMINISTER

    def context(self) -> Context:
        if not allows(self.request.user, self.needs):
            return {}
        return {
            "is_admin": True,
            "tokens": self.paged(credentials.usable_tokens().select_related("user").order_by("-id")),
            "users": User.objects.filter(is_active=True).order_by("username"),
            "lifetimes": _LIFETIMES,
        }

    def act(self) -> HttpResponse:
        if number := self.posted("revoke"):
            if not (number.isascii() and number.isdigit() and len(number) < 19):
                raise invalid("revoke", "expected a token's number")
            credentials.revoke(Token.objects.filter(pk=number))
            return self.done("The token is revoked, and the sessions that it started have ended.")
        name, days = self.posted("name"), self.posted("days")
        if not 0 < len(name) <= _MAX_NAME:
            raise invalid("name", f"give it a name of up to {_MAX_NAME} characters")
        if days not in _LIFETIMES:
            raise invalid("days", f"expected one of {', '.join(_LIFETIMES)}")
        if (user := User.objects.filter(username=self.posted("user"), is_active=True).first()) is None:
            raise invalid("user", "there is no such active user")
        lifetime = _LIFETIMES[days]
        _, secret = credentials.issue_token(user, name, timezone.now() + lifetime if lifetime else None)
        # Shown in this reply and not after a redirect, which would put the secret in the session's row.
        return self.show(secret=secret, form={})
