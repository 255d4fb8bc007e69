import os
import runpy
import ssl
from concurrent.futures import ThreadPoolExecutor

import kombu
import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.support.service import ROOT
from web import environment


@pytest.fixture
def load(tmp_path, monkeypatch):
    def settings_with(**variables):
        monkeypatch.setattr(os, "environ", {"STOWAGE_DATA_DIR": str(tmp_path / "data"), **variables})
        return runpy.run_path(str(ROOT / "web" / "settings.py"))

    return settings_with


def test_with_no_variables_it_is_embedded_with_debug_off_and_a_private_lasting_key(load, tmp_path):
    settings = load()
    assert (settings["EMBEDDED"], settings["DEBUG"]) == (True, False)
    assert settings["SECRET_KEY"] == load()["SECRET_KEY"]
    assert (tmp_path / "data" / "secret-key").stat().st_mode & 0o077 == 0


def test_processes_that_start_together_share_one_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        (key,) = set(pool.map(environment.generated_key, [tmp_path / "key"] * 8))
    assert len(key) >= 50


def test_an_https_address_turns_on_secure_cookies_and_allows_its_host(load):
    settings = load(STOWAGE_URL="https://stowage.example.com/")
    assert settings["SESSION_COOKIE_SECURE"]
    assert settings["CSRF_TRUSTED_ORIGINS"] == ["https://stowage.example.com"]
    assert "stowage.example.com" in settings["ALLOWED_HOSTS"]


@pytest.mark.parametrize(
    "variables",
    [
        {"DATABASE_URL": "postgresql://u:hunter2@db/x"},
        {"DATABASE_URL": "mysql://u:hunter2@db/x", "REDIS_URL": "redis://redis"},
        {"DATABASE_URL": "postgresql://u:hunter2/@db/x", "REDIS_URL": "redis://redis"},
        {"REDIS_URL": "redis://:hunter2/@redis", "DATABASE_URL": "postgresql://db/x"},
        {"REDIS_URL": "rediss://:hunter2@redis?ssl_cert_reqs=no", "DATABASE_URL": "postgresql://db/x"},
        {"REDIS_URL": "rediss://:hunter2@redis?ssl_ca_certs=missing", "DATABASE_URL": "postgresql://db/x"},
        {"STOWAGE_DEBUG": "maybe"},
        {"STOWAGE_MAX_UPLOAD_MIB": "1G"},
        {"STOWAGE_URL": "example.com"},
        {"STOWAGE_LOG_LEVEL": "loud"},
        {"STOWAGE_DATA_DIR": __file__},
    ],
)
def test_a_bad_variable_is_named_and_a_password_is_not(load, variables):
    with pytest.raises(ImproperlyConfigured, match=next(iter(variables))) as refusal:
        load(**variables)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("query", "check"), [("", ssl.CERT_REQUIRED), ("?ssl_cert_reqs=none", ssl.CERT_NONE)]
)
def test_redis_over_tls_is_verified_unless_the_url_opts_out(load, query, check):
    settings = load(DATABASE_URL="postgresql://db/x", REDIS_URL=f"rediss://:a%2Fb@redis:6380/2{query}")
    broker = kombu.Connection(settings["REDIS_URL"])
    assert (broker.ssl, broker.password, broker.virtual_host) == ({"ssl_cert_reqs": check}, "a/b", "2")
