"""Making and checking tokens and one-time sign-in links, and the limit on failed sign-ins."""

import hashlib
import secrets
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from api.accounts.models import SignInAttempt, SignInLink, Token, User

LINK_LIFETIME = timedelta(hours=12)
ATTEMPT_WINDOW = timedelta(minutes=5)
ATTEMPTS_PER_USERNAME = 10
ATTEMPTS_PER_ADDRESS = 30


class AlreadyIssuedError(Exception):
    """The same request has made a token before."""


def digest(secret: str) -> str:
    # Unsalted and fast on purpose: the secrets are random, and every request looks one up.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue_token(
    user: User, name: str, expires_at: datetime | None = None, request_key: UUID | None = None
) -> tuple[Token, str]:
    """A new token and its secret, which cannot be had again. One `request_key` makes one token at most."""
    secret = f"stw_{secrets.token_urlsafe(32)}"
    fields = {"user": user, "name": name, "digest": digest(secret), "expires_at": expires_at}
    if request_key is None:
        return Token.objects.create(**fields), secret
    token, is_new = Token.objects.get_or_create(request_key=request_key, defaults=fields)
    if not is_new:
        raise AlreadyIssuedError
    return token, secret


def usable_tokens() -> QuerySet[Token]:
    unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
    return Token.objects.filter(unexpired, revoked_at=None, user__is_active=True)


def find_token(secret: str) -> Token | None:
    return usable_tokens().select_related("user").filter(digest=digest(secret)).first()


def revoke(tokens: QuerySet[Token]) -> None:
    tokens.filter(revoked_at=None).update(revoked_at=timezone.now())


def issue_link(user: User) -> str:
    """The code for a new link. The user's earlier links stop working."""
    code = secrets.token_urlsafe(32)
    SignInLink.objects.filter(user=user).delete()
    SignInLink.objects.create(user=user, digest=digest(code), expires_at=timezone.now() + LINK_LIFETIME)
    return code


def redeem_link(code: str) -> User | None:
    links = SignInLink.objects.filter(digest=digest(code), expires_at__gt=timezone.now())
    link = links.filter(user__is_active=True).select_related("user").first()
    # Of two requests with one code, only the one that deletes the row gets in.
    return link.user if link and links.delete()[0] else None


def begin_attempt(address: str, username: str) -> SignInAttempt | None:
    """Counts a sign-in before its secret is checked, so that parallel guesses count too.

    Returns None past the limit. The caller deletes the attempt if it succeeds.
    """
    recent = SignInAttempt.objects
    recent.filter(time__lt=timezone.now() - ATTEMPT_WINDOW).delete()
    attempt = recent.create(address=address[:64], username=username)
    if recent.filter(address=attempt.address).count() > ATTEMPTS_PER_ADDRESS or (
        username and recent.filter(username=username).count() > ATTEMPTS_PER_USERNAME
    ):
        attempt.delete()
        return None
    return attempt
