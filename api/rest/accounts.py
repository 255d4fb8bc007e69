"""Users and tokens."""

from datetime import datetime
from typing import Any

from django.contrib.auth.hashers import make_password
from django.contrib.auth.password_validation import validate_password
from django.db import transaction
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.accounts import admins, credentials
from api.accounts.models import Role, Token, User
from api.filters import TokenFilterSet, UserFilterSet
from api.permissions import Action
from api.problems import ConflictError
from api.rest.base import Resource, Strict

_LAST_ADMIN = "This is the last active admin. Make another first."


class UserSerializer(Strict, serializers.ModelSerializer[User]):
    password = serializers.CharField(
        write_only=True,
        required=False,
        allow_null=True,
        max_length=1024,
        trim_whitespace=False,
        validators=[validate_password],
        help_text="Without one, the user gets in by token only.",
    )

    class Meta:
        model = User
        fields = ["username", "role", "is_active", "password", "created_at", "last_login"]
        read_only_fields = ["last_login"]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "password" in attrs or self.instance is None:
            attrs["password"] = make_password(attrs.get("password"))
        return attrs


class TokenSerializer(Strict, serializers.ModelSerializer[Token]):
    user = serializers.SlugRelatedField[Any](
        slug_field="username",
        queryset=User.objects.all(),
        default=serializers.CurrentUserDefault(),
        help_text="Whom the token acts as. The caller, unless given.",
    )

    class Meta:
        model = Token
        fields = ["id", "name", "user", "created_at", "expires_at", "revoked_at"]

    def validate_user(self, user: User) -> User:
        if not user.is_active:
            raise serializers.ValidationError("That user is deactivated. Reactivate them first.")
        return user

    def validate_expires_at(self, time: datetime | None) -> datetime | None:
        if time and time <= timezone.now():
            raise serializers.ValidationError("That time has passed.")
        return time


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="The secret. It is shown only here.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]


class UserViewSet(mixins.CreateModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin, Resource):
    """Who may use the service. Deleting or deactivating a user ends their sessions and tokens for good."""

    needs = Action.ADMINISTER
    queryset = User.objects.order_by("username")
    serializer_class = UserSerializer
    filterset_class = UserFilterSet
    lookup_field = "username"

    @transaction.atomic
    def perform_update(self, serializer: Any) -> None:
        was_last = admins.is_last_admin(serializer.instance)
        if not serializer.save().has_role(Role.ADMIN) and was_last:
            raise ConflictError(_LAST_ADMIN)

    @transaction.atomic
    def perform_destroy(self, instance: User) -> None:
        if admins.is_last_admin(instance):
            raise ConflictError(_LAST_ADMIN)
        instance.delete()


class TokenViewSet(Resource):
    """Bearer tokens. Each has its user's role."""

    needs = Action.ADMINISTER
    queryset = Token.objects.select_related("user").order_by("id")
    serializer_class = TokenSerializer
    filterset_class = TokenFilterSet
    lookup_field = "id"

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        """Make a token. The reply holds its secret, which is not stored."""
        token, secret = credentials.issue_token(**self.checked(TokenSerializer, request.data))
        return Response({**TokenSerializer(token).data, "token": secret}, status=201)

    def destroy(self, request: Request, id: int) -> Response:
        """Revoke a token, and end the sessions that were started with it."""
        credentials.revoke(Token.objects.filter(pk=self.get_object().pk))
        return Response(status=204)


class MeView(Resource):
    serializer_class = UserSerializer

    def retrieve(self, request: Request) -> Response:
        """The caller's name and role."""
        return Response(self.get_serializer(request.user).data)
