"""Settings read from the environment. A bad value is refused with one that would work."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

_YES_OR_NO = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
_CERTIFICATE_CHECKS = ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE")


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def flag(name: str, default: bool) -> bool:
    return _YES_OR_NO[choice(name, list(_YES_OR_NO), "true" if default else "false")]


def choice(name: str, choices: list[str], default: str) -> str:
    value = text(name, default).lower()
    if value not in choices:
        raise ImproperlyConfigured(f"{name} is {value!r}; use one of {', '.join(choices)}.")
    return value


def count(name: str, default: int) -> int:
    value = text(name, str(default))
    if not (value.isascii() and value.isdigit() and int(value) > 0):
        raise ImproperlyConfigured(f"{name} is {value!r}; use a whole number above zero, such as {default}.")
    return int(value)


def seconds(name: str, default: float) -> float:
    value = text(name, str(default))
    with suppress(ValueError):
        if 0.1 <= float(value) <= 3600:
            return float(value)
    raise ImproperlyConfigured(f"{name} is {value!r}; use seconds from 0.1 to 3600, such as {default}.")


def origin(name: str) -> SplitResult | None:
    if not (value := text(name).rstrip("/")):
        return None
    with suppress(ValueError):
        url = urlsplit(value)
        if url.scheme in ("http", "https") and url.hostname and not (url.path or url.query or url.fragment):
            return url
    raise ImproperlyConfigured(f"{name} is {value!r}; use an address with no path, like https://example.com.")


def folder(name: str, default: str) -> Path:
    path = Path(text(name, default)).expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use {path} as {name}: {error.strerror}.") from error
    return path


def generated_key(path: Path) -> str:
    """The key in a file, made on first use. Processes that start together all get the same one."""
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(48))
                draft.flush()
                os.link(draft.name, path)
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot keep a key in {path}: {error.strerror}. Set STOWAGE_DATA_DIR or STOWAGE_SECRET_KEY."
        ) from error


def postgresql(url: str) -> dict[str, Any]:
    with suppress(ValueError):
        if urlsplit(url).scheme in ("postgres", "postgresql"):
            database = dj_database_url.parse(url, conn_max_age=300, conn_health_checks=True)
            return {**database, "OPTIONS": {"connect_timeout": 5, **database.get("OPTIONS", {})}}
    raise ImproperlyConfigured(
        "DATABASE_URL must look like postgresql://user:password@host:5432/name, "
        "with special characters in the password percent-encoded."
    )


def redis(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if url.startswith(("redis://", "rediss://")) and parts.port != 0:
            return _verifying(parts) if parts.scheme == "rediss" or "ssl_" in parts.query else url
    raise ImproperlyConfigured(
        "REDIS_URL must look like redis://:password@host:6379/0, or rediss:// for TLS, "
        "with special characters in the password percent-encoded."
    )


def _verifying(parts: SplitResult) -> str:
    """Celery verifies no certificate unless the URL asks for it."""
    options = {"ssl_cert_reqs": "required", **dict(parse_qsl(parts.query))}
    if options["ssl_cert_reqs"] not in _CERTIFICATE_CHECKS:
        raise ImproperlyConfigured("REDIS_URL has a bad ssl_cert_reqs; use required, or none not to verify.")
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if name in options and not os.access(options[name], os.R_OK):
            raise ImproperlyConfigured(f"REDIS_URL has {name}={options[name]}, which cannot be read.")
    return f"{parts.scheme}://{parts.netloc}{parts.path}?{urlencode(options)}"


def sqlite(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": str(path),
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # A writer takes the lock when it begins, so it waits its turn instead of failing midway.
            "transaction_mode": "IMMEDIATE",
            "timeout": 300,
            # Without the limit, the log keeps for good the room that the largest import took.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; "
            f"PRAGMA journal_size_limit={64 * 2**20};",
        },
    }
