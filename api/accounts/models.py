"""Who may use the service, and the secrets that prove it. Only a secret's digest is stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.core.validators import RegexValidator
from django.db import models, transaction
from django.utils import timezone


class Role(models.TextChoices):
    """In rising order: each role may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class UserQuerySet(models.QuerySet["User"]):
    def update(self, **fields: Any) -> int:
        if "is_active" not in fields:
            return super().update(**fields)
        with _ending_access_of_inactive(self):
            return super().update(**fields)


class UserManager(BaseUserManager["User"]):
    def get_queryset(self) -> UserQuerySet:
        return UserQuerySet(self.model, using=self._db)


@contextmanager
def _ending_access_of_inactive(users: models.QuerySet["User"]) -> Iterator[None]:
    """Ends the tokens, links and sessions of the users who are inactive before the block, or after it.

    Those before count too, because they may have been deactivated in SQL.
    """
    with transaction.atomic():
        was_active = dict(users.select_for_update().values_list("pk", "is_active"))
        yield
        is_active = User.objects.filter(pk__in=was_active).values_list("pk", "is_active")
        if ended := [pk for pk, active in is_active if not (active and was_active[pk])]:
            Token.objects.filter(user__in=ended, revoked_at=None).update(revoked_at=timezone.now())
            SignInLink.objects.filter(user__in=ended).delete()
            User.objects.filter(pk__in=ended).update(session_epoch=models.F("session_epoch") + 1)


class User(AbstractBaseUser):
    username = models.CharField(
        max_length=150,
        unique=True,
        validators=[
            RegexValidator(
                r"\A[A-Za-z0-9][A-Za-z0-9@.+_-]*\Z",
                "Use letters, digits and @ . + _ -, starting with a letter or digit.",
            )
        ],
    )
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    session_epoch = models.PositiveIntegerField(
        default=0, editable=False, help_text="A session ends when this differs from its value at sign-in."
    )

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    def save(self, **options: Any) -> None:
        stored = User.objects.filter(pk=self.pk)
        with _ending_access_of_inactive(stored):
            # This copy may be older than a deactivation, which it must not undo.
            self.session_epoch = stored.values_list("session_epoch", flat=True).first() or 0
            super().save(**options)

    def has_role(self, role: Role) -> bool:
        return self.is_active and Role.values.index(self.role) >= Role.values.index(role)


class Token(models.Model):
    """Acts as its user. A revoked token keeps its row, so that the same secret cannot come back."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, editable=False)
    request_key = models.UUIDField(
        null=True, unique=True, editable=False, help_text="Names the request that made it."
    )

    def __str__(self) -> str:
        return self.name


class SignInLink(models.Model):
    """Starts one session, and is deleted as it does."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"link for {self.user}"


class SignInAttempt(models.Model):
    """A recent try that failed or is under way. In the database, so that all web processes count as one."""

    address = models.CharField(max_length=64)
    username = models.CharField(max_length=150)
    time = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"{self.username} from {self.address}"
