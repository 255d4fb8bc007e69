from importlib import import_module

import pytest
from click.testing import CliRunner
from django.apps import apps
from django.db import connection
from django.test import Client
from django.utils import timezone

from api.accounts import credentials
from api.accounts.models import SignInAttempt, SignInLink, Token, User
from tests.support.callers import PASSWORD, Caller, bearer, user, with_token
from web.main import main
from web.startup import sign_in_link

pytestmark = pytest.mark.django_db

RIGHT = {"username": "viewer", "password": PASSWORD}
WRONG = {"username": "viewer", "password": "guess"}


@pytest.fixture(autouse=True)
def viewer(db):
    viewer = user("viewer")
    viewer.set_password(PASSWORD)
    viewer.save()
    return viewer


def is_signed_in(client):
    return client.get("/api/v1/me/").status_code == 200


def test_a_browser_signs_in_returns_to_its_page_and_signs_out(client):
    page = client.get("/api/docs/", headers={"Accept": "text/html"}, follow=True)
    assert client.post(page.context["action"], RIGHT).url == "/api/docs/"
    assert is_signed_in(client)
    client.post("/sign-out/")
    assert not is_signed_in(client)


@pytest.mark.parametrize("target", ["https://example.com/", "//example.com", "/\\example.com", "/\n", "home"])
def test_signing_in_never_leads_to_another_site(client, target):
    assert client.post("/sign-in/", RIGHT, query_params={"next": target}).url == "/"


@pytest.mark.parametrize("form", [WRONG, {}, {"token": "guess"}, {"username": "a\0", "password": "b"}])
def test_wrong_credentials_start_no_session(client, form):
    assert client.post("/sign-in/", form).status_code == 400
    assert not is_signed_in(client)


def test_the_form_needs_its_csrf_token():
    assert Client(enforce_csrf_checks=True).post("/sign-in/", RIGHT).status_code == 403


def test_a_session_from_a_token_ends_with_the_token(client, viewer):
    client.post("/sign-in/", {"token": f" {credentials.issue_token(viewer, 'laptop')[1]}\n"})
    assert is_signed_in(client)
    credentials.revoke(Token.objects.all())
    assert not is_signed_in(client)


def test_a_link_works_once_and_a_head_request_does_not_use_it_up(viewer):
    link, first, second = sign_in_link(viewer, ""), Client(), Client()
    second.head(link)
    first.get(link)
    assert "used up" in second.get(link).text
    assert (is_signed_in(first), is_signed_in(second)) == (True, False)


def test_a_link_that_is_old_or_replaced_does_not_work(client, viewer):
    replaced, old = sign_in_link(viewer, ""), sign_in_link(viewer, "")
    client.get(replaced)
    SignInLink.objects.update(expires_at=timezone.now())
    client.get(old)
    assert not is_signed_in(client)


def test_guesses_at_one_user_are_stopped_from_any_address_until_the_window_passes(client):
    for i in range(credentials.ATTEMPTS_PER_USERNAME):
        assert client.post("/sign-in/", WRONG, REMOTE_ADDR=f"127.0.1.{i}").status_code == 400
    refused = client.post("/sign-in/", RIGHT)
    assert (refused.status_code, refused["Retry-After"]) == (429, "300")
    SignInAttempt.objects.update(time=timezone.now() - credentials.ATTEMPT_WINDOW)
    assert client.post("/sign-in/", RIGHT).status_code == 302


def test_guesses_from_one_address_are_stopped_and_successes_do_not_count(client, monkeypatch):
    monkeypatch.setattr(credentials, "ATTEMPTS_PER_ADDRESS", 2)
    forms = [RIGHT, RIGHT, RIGHT, {"token": "a"}, {"token": "b"}, {"token": "c"}]
    assert [client.post("/sign-in/", form).status_code for form in forms] == [302, 302, 302, 400, 400, 429]
    assert client.post("/sign-in/", RIGHT, REMOTE_ADDR="127.0.0.2").status_code == 302


def by_rest(active):
    Caller(with_token("admin")).patch("users/viewer/", {"is_active": active})


def by_update(active):
    User.objects.filter(username="viewer", is_active=not active).update(is_active=active)


def by_sql(active):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE accounts_user SET is_active = %s WHERE username = 'viewer'", [active])


def by_command(active):
    assert CliRunner().invoke(main, ["account", "set", "viewer"]).exit_code == 0


def by_stale_copy(active):
    stale = User.objects.get(username="viewer")
    stale.is_active, stale.session_epoch = active, 0
    stale.save()


def ways_in(person):
    """Call the result to learn whether their token, their session and their link work."""
    program, browser = bearer(credentials.issue_token(person, "ci")[1]), Client()
    browser.get(sign_in_link(person, ""))
    link = sign_in_link(person, "")

    def working():
        visitor = Client()
        visitor.get(link)
        return [is_signed_in(each) for each in (program, browser, visitor)]

    return working


@pytest.mark.parametrize(
    ("deactivate", "reactivate"),
    [
        (by_rest, by_rest),
        (by_rest, by_sql),
        (by_update, by_sql),
        (by_sql, by_update),
        (by_sql, by_command),
        (by_rest, by_stale_copy),
    ],
)
def test_deactivating_ends_tokens_sessions_and_links_for_good(client, viewer, deactivate, reactivate):
    own, others = ways_in(viewer), ways_in(user("operator"))
    deactivate(False)
    reactivate(True)
    assert (own(), others()) == ([False] * 3, [True] * 3)
    client.post("/sign-in/", RIGHT)
    assert is_signed_in(client)


def test_other_changes_to_a_user_end_nothing(viewer):
    working = ways_in(viewer)
    Caller(with_token("admin")).patch("users/viewer/", {"role": "operator", "is_active": True})
    assert working() == [True] * 3


def test_an_upgrade_ends_the_access_of_users_who_are_already_inactive(viewer):
    own, others = ways_in(viewer), ways_in(user("operator"))
    by_sql(False)
    import_module("api.accounts.migrations.0002_session_epoch").end_access_of_inactive_users(apps, None)
    by_sql(True)
    assert (own(), others()) == ([False] * 3, [True] * 3)
