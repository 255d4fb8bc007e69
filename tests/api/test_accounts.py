from datetime import timedelta

import pytest
from django.utils import timezone

from api.accounts.models import Token, User
from tests.support.callers import PASSWORD, Caller, bearer


@pytest.fixture
def issued(admin):
    admin.post("users/", {"username": "ci.bot@example.com", "role": "operator"}, 201)
    return admin.post("tokens/", {"name": "deploys", "user": "ci.bot@example.com"}, 201)


def test_a_token_acts_as_its_user_and_follows_their_role(admin, issued):
    bot = Caller(bearer(issued["token"]))
    assert bot.get("me/")["role"] == "operator"
    admin.patch("users/ci.bot@example.com/", {"role": "viewer"})
    bot.post("clusters/", {"name": "a"}, 403)


def test_a_secret_is_shown_once_and_never_stored(admin, issued):
    assert issued["token"] not in str([admin.get("tokens/"), list(Token.objects.values())])


@pytest.mark.parametrize(
    "end",
    [
        lambda admin, token: admin.delete(f"tokens/{token['id']}/"),
        lambda admin, token: admin.delete("users/ci.bot@example.com/"),
        lambda admin, token: admin.patch("users/ci.bot@example.com/", {"is_active": False}),
        lambda admin, token: Token.objects.filter(pk=token["id"]).update(expires_at=timezone.now()),
    ],
    ids=["revoked", "user_deleted", "user_deactivated", "expired"],
)
def test_a_token_stops_working(admin, issued, end):
    end(admin, issued)
    Caller(bearer(issued["token"])).get("me/", 401)


def test_revoked_tokens_stay_listed(admin, issued):
    admin.delete(f"tokens/{issued['id']}/")
    assert admin.column("tokens/?revoked=true") == ["deploys"]
    assert admin.column("tokens/?revoked=false") == ["test"]


def test_a_token_is_the_callers_unless_told_and_cannot_start_expired(admin):
    assert admin.post("tokens/", {"name": "mine"}, 201)["user"] == "admin"
    yesterday = (timezone.now() - timedelta(days=1)).isoformat()
    assert "expires_at" in admin.post("tokens/", {"name": "old", "expires_at": yesterday}, 400)["detail"]


def test_a_password_is_hashed_kept_across_changes_and_never_shown(admin):
    assert "password" not in admin.post("users/", {"username": "ops", "password": PASSWORD}, 201)
    admin.put("users/ops/", {"username": "ops", "role": "operator"})
    stored = User.objects.get(username="ops")
    assert stored.check_password(PASSWORD)
    assert PASSWORD not in stored.password
    admin.patch("users/ops/", {"password": None})
    assert not User.objects.get(username="ops").has_usable_password()


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"username": "ops", "password": "password"}, "password"),
        ({"username": "a/b"}, "username"),
        ({"username": "admin"}, "username"),
        ({"username": "ops", "role": "root"}, "role"),
        ({"username": "ops", "rol": "admin"}, "rol"),
    ],
)
def test_a_bad_user_is_refused_with_the_field_named(admin, body, field):
    assert admin.post("users/", body, 400)["errors"][0]["field"] == field


def test_the_last_admin_cannot_be_removed(admin):
    admin.delete("users/admin/", 409)
    admin.patch("users/admin/", {"role": "viewer"}, 409)
    admin.patch("users/admin/", {"is_active": False}, 409)
    admin.post("users/", {"username": "second", "role": "admin"}, 201)
    admin.delete("users/admin/")


@pytest.mark.parametrize("username", ["nobody", "a\0"])
def test_a_token_needs_a_user_that_exists(admin, username):
    admin.post("tokens/", {"name": "x", "user": username}, 400)


def test_a_deactivated_users_tokens_are_listed_as_revoked_and_they_get_no_new_one(admin, issued):
    admin.patch("users/ci.bot@example.com/", {"is_active": False})
    assert admin.column("tokens/?revoked=true") == ["deploys"]
    assert "deactivated" in admin.post("tokens/", {"name": "x", "user": issued["user"]}, 400)["detail"]
