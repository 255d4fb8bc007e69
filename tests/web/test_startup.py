import socket
import threading

import pytest
from click.testing import CliRunner
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.test import Client

from api.accounts import credentials
from api.accounts.models import Token, User
from scheduler_core.store.models import Cluster
from tests.support.callers import PASSWORD, Caller, bearer, with_token
from web.launch import preparing
from web.main import main
from web.startup import prepare

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def plain_start(settings, monkeypatch):
    settings.LOAD_DEMO = False
    monkeypatch.delenv("STOWAGE_ADMIN_TOKEN", raising=False)


def start(host="127.0.0.1"):
    return [line.split()[-1] for line in prepare(host, 8000)]


def test_a_generated_token_is_shown_once_and_a_link_every_time():
    token, _ = start()
    (link,) = start()
    browser = Client()
    browser.get(link)
    assert Caller(bearer(token)).get("me/")["role"] == Caller(browser).get("me/")["role"] == "admin"


def test_a_given_token_is_not_printed_and_replaces_the_one_given_before(monkeypatch):
    for secret in ("first", "second", "second"):
        monkeypatch.setenv("STOWAGE_ADMIN_TOKEN", secret)
        assert len(start()) == 1
    assert (credentials.find_token("first"), credentials.find_token("second").user.role) == (None, "admin")


def test_a_restart_does_not_revive_a_revoked_token(monkeypatch):
    monkeypatch.setenv("STOWAGE_ADMIN_TOKEN", "leaked")
    start()
    credentials.revoke(Token.objects.all())
    start()
    assert credentials.find_token("leaked") is None


def test_the_link_has_an_address_that_a_browser_can_open(settings):
    assert start("0.0.0.0")[-1].startswith("http://127.0.0.1:8000/sign-in/")
    assert start("::")[-1].startswith("http://[::1]:8000/sign-in/")
    settings.PUBLIC_URL = "https://stowage.example.com"
    assert start()[-1].startswith("https://stowage.example.com/sign-in/")


def test_the_demo_is_scheduled_on_the_first_start_and_stays_deleted(settings, drain):
    settings.LOAD_DEMO = True
    start()
    drain()
    demo = Caller(with_token("operator")).cluster("demo")
    reasons = {tuple(row["rejected_by"]) for row in demo.get("queue/?queue=unschedulable")["results"]}
    assert len(reasons) >= 3
    assert demo.column("queue/?queue=gated", "pod") == ["shop/schema-migration"]
    assert sorted(map(len, demo.column("preemptions/", "victims"))) == [1, 2]
    assert sorted(demo.column("pods/?labels=app=train", "node")) == ["gpu-a1", "gpu-b1"]
    assert demo.column("resource-claims/?state=waiting", "waiting_pods") == [["ml/assistant-2"]]
    assert [each["free"] for each in demo.column("device-classes/", "counts")] == [3]
    assert demo.get("pods/?state=bound")["count"] == 96
    demo.delete()
    start()
    assert not Cluster.objects.exists()


def test_the_demo_can_be_turned_off():
    start()
    assert not Cluster.objects.exists()


def account(*arguments, **options):
    return CliRunner().invoke(main, ["account", *arguments], **options)


def test_the_account_command_gets_a_locked_out_admin_back_in():
    start()
    User.objects.update(is_active=False)
    assert Caller(bearer(account("token").output.strip())).get("me/")["role"] == "admin"
    assert Client().get(account("link").output.strip()).url == "/"


def test_the_account_command_makes_users_by_the_same_rules_as_the_api():
    assert account("set", "ops", "--role", "operator", "--password", input=f"{PASSWORD}\n" * 2).exit_code == 0
    assert account("set", "ops").output == "ops has the operator role.\n"
    assert User.objects.get().check_password(PASSWORD)
    assert "too short" in account("set", "ops", "--password", input="abc\n" * 2).output
    assert account("token", "nobody").exit_code == 2


def test_a_database_that_a_newer_version_migrated_is_refused():
    MigrationRecorder(connection).record_applied("store", "9999_future")
    with pytest.raises(preparing.StartError, match=r"newer Stowage .*store\.9999_future"):
        preparing.migrate()


def test_a_start_gets_a_port_that_comes_free_and_names_one_that_does_not(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = holder.getsockname()
        with monkeypatch.context() as patch:
            patch.setattr(preparing, "PATIENCE_SECONDS", 0)
            with pytest.raises(preparing.StartError, match=f":{address[1]}: Address already in use"):
                preparing.listen(*address)
        threading.Timer(0.05, holder.close).start()
        with preparing.listen(*address) as listener:
            assert listener.getsockname() == address


def test_a_data_folder_that_stays_in_use_is_named(settings, monkeypatch):
    settings.EMBEDDED = True
    monkeypatch.setattr(preparing, "PATIENCE_SECONDS", 0)
    refused = pytest.raises(preparing.StartError, match=f"already running on {settings.DATA_DIR}")
    with preparing.data_folder_lock(), refused, preparing.data_folder_lock():
        pass
