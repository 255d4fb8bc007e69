"""Authentication and roles for REST framework. The site's middleware has checked the credentials."""

from typing import TYPE_CHECKING, Any

from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from api.accounts.identity import bearer_secret
from api.permissions import Action, require

if TYPE_CHECKING:
    from rest_framework.views import APIView


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, None] | None:
        return (request._request.user, None) if bearer_secret(request) else None


class CookieAuthentication(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        # Django's own request, so that looking for a form field does not parse a manifest.
        super().enforce_csrf(request._request)  # type: ignore[arg-type]


class RolePermission(BasePermission):
    """A safe method reads and any other changes, unless the view names what it `needs`."""

    def has_permission(self, request: Request, view: "APIView") -> bool:
        by_method = Action.READ if request.method in SAFE_METHODS else Action.CHANGE
        require(request.user, getattr(view, "needs", None) or by_method)
        return True
