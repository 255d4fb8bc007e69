"""The site's settings. docs/reference/settings.md lists the variables."""

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from web import environment

django_stubs_ext.monkeypatch()

DEBUG = environment.flag("STOWAGE_DEBUG", False)
DATA_DIR = environment.folder("STOWAGE_DATA_DIR", ".stowage")
SECRET_KEY = environment.text("STOWAGE_SECRET_KEY") or environment.generated_key(DATA_DIR / "secret-key")

REDIS_URL = environment.text("REDIS_URL")
_DATABASE_URL = environment.text("DATABASE_URL")
if bool(_DATABASE_URL) != bool(REDIS_URL):
    raise ImproperlyConfigured("Set both DATABASE_URL and REDIS_URL, or neither for the embedded set-up.")
if REDIS_URL:
    REDIS_URL = environment.redis(REDIS_URL)
EMBEDDED = not REDIS_URL
DATABASES = {
    "default": environment.sqlite(DATA_DIR / "stowage.sqlite3")
    if EMBEDDED
    else environment.postgresql(_DATABASE_URL)
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

ALLOWED_EXTENDERS = environment.words("STOWAGE_ALLOWED_EXTENDERS")
MAX_UPLOAD_BYTES = environment.count("STOWAGE_MAX_UPLOAD_MIB", 2048) * 2**20
LOAD_DEMO = environment.flag("STOWAGE_DEMO", True)

LEASE_SECONDS = environment.seconds("STOWAGE_LEASE_SECONDS", 15)
SWEEP_SECONDS = environment.seconds("STOWAGE_SWEEP_SECONDS", 1)
SAMPLE_SECONDS = 10
TIDY_SECONDS = 60
MAX_GRACE_SECONDS = environment.count("STOWAGE_MAX_GRACE_SECONDS", 2)
WARM_BUDGET_BYTES = environment.count("STOWAGE_WARM_MIB", 1024) * 2**20
HISTORY_ROWS = environment.count("STOWAGE_HISTORY_ROWS", 200_000)
LOG_HOURS = environment.count("STOWAGE_LOG_HOURS", 24)
WEB_WORKERS = environment.count("STOWAGE_WEB_WORKERS", 1)
WHAT_IF_SECONDS = environment.count("STOWAGE_WHAT_IF_SECONDS", 300)
ANALYSIS_SECONDS = environment.count("STOWAGE_ANALYSIS_SECONDS", 1800)
ANALYSIS_HOURS = environment.count("STOWAGE_ANALYSIS_HOURS", 168)
WAITING_ANALYSES = environment.count("STOWAGE_WAITING_ANALYSES", 200)
HEADROOM_SECONDS = environment.seconds("STOWAGE_HEADROOM_SECONDS", 30)
QUESTIONS_PER_MINUTE = environment.count("STOWAGE_QUESTIONS_PER_MINUTE", 30_000)
QUESTIONS_AT_ONCE = environment.count("STOWAGE_QUESTIONS_AT_ONCE", 8)
LOG_DECISIONS = environment.flag("STOWAGE_LOG_DECISIONS", False)

_PUBLIC = environment.origin("STOWAGE_URL")
PUBLIC_URL = _PUBLIC.geturl() if _PUBLIC else ""
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *environment.words("STOWAGE_ALLOWED_HOSTS")]
if _PUBLIC:
    ALLOWED_HOSTS.append(str(_PUBLIC.hostname))
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if _PUBLIC and _PUBLIC.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS for subdomains, and preloading, are for the domain's owner to choose.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
elif _PUBLIC and _PUBLIC.hostname in ("localhost", "127.0.0.1", "::1"):
    # These four ask for TLS, and this traffic never leaves the machine.
    SILENCED_SYSTEM_CHECKS = ["security.W004", "security.W008", "security.W012", "security.W016"]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "scheduler_core.store",
    "api.accounts",
    "web",
]
MIDDLEWARE = [
    "web.middleware.taking_turns",
    "web.middleware.probes",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "web.middleware.hardening",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "web.middleware.SignInRequired",
    "django.middleware.csrf.CsrfViewMiddleware",
    "web.middleware.InterruptibleReads",
]
ROOT_URLCONF = "web.urls"
WSGI_APPLICATION = "web.wsgi.application"

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "sign-in"
# Cookies ignore ports, so the default names would clash with any other Django site on localhost.
SESSION_COOKIE_NAME = "stowage_session"
CSRF_COOKIE_NAME = "stowage_csrf"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
CSRF_FAILURE_VIEW = "web.errors.csrf_failure"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "api.rest.access.BearerAuthentication",
        "api.rest.access.CookieAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["api.rest.access.RolePermission"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["api.rest.listing.StrictFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "api.rest.listing.PagePagination",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "api.rest.schema.OperationSchema",
    "EXCEPTION_HANDLER": "api.rest.errors.as_problem",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Stowage",
    "DESCRIPTION": "A Kubernetes scheduler that can be asked questions. Any body may be JSON or YAML.",
    "VERSION": "v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": REST_FRAMEWORK["DEFAULT_PERMISSION_CLASSES"],
    "SCHEMA_PATH_PREFIX": r"/api/v1(/clusters/\{cluster\})?",
    "COMPONENT_SPLIT_REQUEST": True,
}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "django.template.context_processors.request",
            ]
        },
    }
]
STATIC_URL = "/static/"
# Served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True
TIME_ZONE = "UTC"
USE_I18N = False

_LOG_LEVEL = environment.choice("STOWAGE_LOG_LEVEL", ["debug", "info", "warning", "error"], "info").upper()
_LOG_FORMAT = environment.choice("STOWAGE_LOG_FORMAT", ["text", "json"], "text")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"()": "web.logs.JsonFormatter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "stowage.decisions": {"level": "DEBUG" if LOG_DECISIONS else "WARNING"},
        **{package: {"level": _LOG_LEVEL} for package in ("scheduler_core", "tasks", "api", "web")},
    },
}
