"""Who a request comes from: the user of its bearer token, or else of its session."""

from django.contrib import auth
from django.http import HttpRequest

from api.accounts import credentials
from api.accounts.models import Token, User

_SESSION_TOKEN = "token_id"
_SESSION_EPOCH = "epoch"


def bearer_secret(request: HttpRequest) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def identify(request: HttpRequest) -> User | None:
    if (secret := bearer_secret(request)) is not None:
        token = credentials.find_token(secret)
        return token.user if token else None
    if not isinstance(request.user, User):
        return None
    token_id = request.session.get(_SESSION_TOKEN)
    if request.session.get(_SESSION_EPOCH, 0) != request.user.session_epoch or (
        token_id is not None and not credentials.usable_tokens().filter(pk=token_id).exists()
    ):
        auth.logout(request)
        return None
    return request.user


def start_session(request: HttpRequest, user: User, token: Token | None = None) -> None:
    """A session ends when its user is deactivated, and with the token that it was started with."""
    epoch = user.session_epoch  # As it was when the credentials were checked.
    request.session.clear_expired()
    request.session.flush()
    auth.login(request, user)
    request.session[_SESSION_EPOCH] = epoch
    if token:
        request.session[_SESSION_TOKEN] = token.pk
