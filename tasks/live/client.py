"""Requests to an API server. The official client supplies credentials and connections; replies stay raw."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec
import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.config import incluster_config, kube_config

from scheduler_core.engine import engine_version
from scheduler_core.objects.errors import InputError, Problem

CONNECTIONS = 112
"""Enough for a watch of every kind and every concurrent write."""

_CONNECT_SECONDS = 5
_RELOAD_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MAX_PAUSE_SECONDS = 60
_RETRIES_WHEN_BUSY = 7
_USER_AGENT = f"stowage/{engine_version()}"

_load_in_cluster: Callable[..., None] = incluster_config.load_incluster_config
_merge_kubeconfigs: Callable[..., Any] = kube_config.KubeConfigMerger
_kubeconfig_loader: Callable[..., Any] = kube_config.KubeConfigLoader


class ApiError(Exception):
    """An error from the API server. Status 0 means that there was no reply at all."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.status in (0, 401, 408, 429) or self.status >= 500

    @property
    def explained(self) -> str:
        """For an operator. The server's own word for a bad token is only "Unauthorized"."""
        if self.status == HTTPStatus.UNAUTHORIZED:
            return "the API server does not accept the credentials (401 Unauthorized)"
        return str(self)

    def pause(self, failures: int, longest: float = 30) -> float:
        """Seconds until the next try: as the server asks, or else doubling, with jitter."""
        doubled = min(0.25 * 2.0 ** min(failures, 16), longest) * random.uniform(0.5, 1)
        return max(min(self.retry_after, _MAX_PAUSE_SECONDS), doubled)


class _StatusDetails(msgspec.Struct, rename="camel"):
    """The `details` of a Status object."""

    retry_after_seconds: float = 0


class _StatusReply(msgspec.Struct):
    """The Status object with which an API server reports an error."""

    code: int = 0
    message: str = ""
    details: _StatusDetails | None = None


def api_error(body: bytes, status: int = 500, retry_after: str = "") -> ApiError:
    """Reads an error from a Status object, or from whatever a proxy sent in its place."""
    try:
        parsed = msgspec.json.decode(body, type=_StatusReply)
    except msgspec.DecodeError:
        parsed = _StatusReply()
    details = parsed.details or _StatusDetails()
    seconds = float(retry_after) if retry_after.isdecimal() else details.retry_after_seconds
    return ApiError(parsed.code or status, parsed.message or f"the reply has status {status}", seconds)


class Impersonation(msgspec.Struct, frozen=True):
    """Whom a kubeconfig's user acts as. The official client ignores these fields."""

    user: str | None = msgspec.field(default=None, name="as")
    uid: str | None = msgspec.field(default=None, name="as-uid")
    groups: list[str] | None = msgspec.field(default=None, name="as-groups")
    extra: dict[str, list[str]] | None = msgspec.field(default=None, name="as-user-extra")

    def __post_init__(self) -> None:
        if not self.user and (self.uid or self.groups or self.extra):
            raise ValueError("`as-uid`, `as-groups` and `as-user-extra` need `as`")
        if not all(value.isprintable() for _, value in self._fields()):
            raise ValueError("a name holds a control character")

    def headers(self) -> urllib3.HTTPHeaderDict:
        # Go sends UTF-8, and Python encodes headers as Latin-1.
        return urllib3.HTTPHeaderDict(
            [(f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in self._fields()]
        )

    def _fields(self) -> Iterator[tuple[str, str]]:
        yield from ((name, value) for name, value in (("User", self.user), ("Uid", self.uid)) if value)
        yield from (("Group", group) for group in self.groups or ())
        for key, values in (self.extra or {}).items():
            yield from ((f"Extra-{quote(key, safe='')}", value) for value in values)


def _load_kubeconfig(paths: str, context: str | None, settings: Any) -> Impersonation:
    """Reads the files once, so that the credentials and the impersonation always belong together."""
    merged = _merge_kubeconfigs(paths).config
    if merged is None:
        raise InputError(Problem("is missing or empty", paths))
    loader = _kubeconfig_loader(merged, context, config_base_path=None)
    loader.load_and_set(settings)
    entry = merged["users"].get_with_name(loader.current_context["context"].get("user"), safe=True)
    try:
        return msgspec.convert(entry["user"].value if entry else {}, Impersonation)
    except msgspec.ValidationError as error:
        raise InputError(Problem(f"cannot impersonate: {error}", paths)) from None


@dataclass(frozen=True)
class Credentials:
    """Where to find the credentials for an API server."""

    kubeconfig: str | None
    """None means the service account of the pod that we run in."""
    context: str | None = None

    def load(self) -> Any:
        """The official client's configuration, with the `identity_headers` that every request must carry."""
        settings: Any = Configuration()
        acting_as = Impersonation()
        try:
            if self.kubeconfig is None:
                _load_in_cluster(settings)
            else:
                acting_as = _load_kubeconfig(self.kubeconfig, self.context, settings)
        except InputError:
            raise
        except Exception as error:
            raise InputError(Problem(self._explained(error), self.kubeconfig or "--in-cluster")) from None
        if urlsplit(settings.host).hostname in _LOOPBACK:
            settings.proxy = None
        settings.connection_pool_maxsize, settings.keep_alive = CONNECTIONS, True
        settings.identity_headers = acting_as.headers()
        return settings

    def _explained(self, error: Exception) -> str:
        # A parser's own message would quote the file, and with it perhaps a token.
        if isinstance(error, OSError):
            return f"cannot be read: {error.strerror}"
        if type(error).__name__ != "ConfigException":
            return "is not a kubeconfig: expected YAML with clusters, contexts and users"
        return str(error)


def _route_to(
    host: str, manager: urllib3.PoolManager
) -> tuple[urllib3.PoolManager | urllib3.HTTPConnectionPool, str]:
    """What to send requests through, and what goes before their paths.

    Without a proxy it is the server's own pool, as finding that for each request costs a sixth of its time.
    """
    with suppress(urllib3.exceptions.LocationValueError):  # The first request will report it.
        if type(manager) is urllib3.PoolManager:
            return manager.connection_from_url(host), urlsplit(host).path
    return manager, host


class ApiClient:
    """A connection to one API server, for any number of threads. It can only read unless `writable`."""

    def __init__(self, credentials: Credentials, *, writable: bool = False) -> None:
        self._credentials = credentials
        self._writable = writable
        self._lock = threading.Lock()
        self._connect()

    @property
    def server(self) -> str:
        parts = urlsplit(self._host)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def get(self, path: str, query: Mapping[str, object] | None = None, *, seconds: float = 70) -> bytes:
        with self._translating():
            return self._open("GET", path, query, seconds).data

    def get_patiently(self, path: str, query: Mapping[str, object] | None = None) -> bytes:
        """Waits and asks again when the server says that it is busy."""
        for failures in range(_RETRIES_WHEN_BUSY):
            try:
                return self.get(path, query)
            except ApiError as error:
                if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                time.sleep(error.pause(failures))
        return self.get(path, query)

    def lines(self, path: str, query: Mapping[str, object], seconds: float) -> Iterator[list[bytes]]:
        """Yields a stream's lines in batches. The first is empty, and says that the request was accepted."""
        with self._translating():
            response = self._open("GET", path, query, seconds, stream=True)
            try:
                yield []
                rest = b""
                for data in response.stream(1 << 18):
                    *whole, rest = (rest + data).split(b"\n")
                    yield whole
            finally:
                response.close()
                response.release_conn()

    def write(
        self, method: str, path: str, body: object, *, patch: str = "merge", seconds: float = 10
    ) -> bytes:
        if not self._writable:
            raise PermissionError(f"{method} {path}: this connection only reads")
        media = f"application/{patch}-patch+json" if method == "PATCH" else "application/json"
        with self._translating():
            return self._open(method, path, None, seconds, msgspec.json.encode(body), media).data

    def _connect(self) -> None:
        settings = self._credentials.load()
        self._settings, self._host, self._loaded_at = settings, settings.host.rstrip("/"), time.monotonic()
        self._route = _route_to(self._host, RESTClientObject(settings).pool_manager)

    def _reconnect(self) -> None:
        """Tokens and certificates are rotated under a running process."""
        with self._lock, suppress(InputError):
            if time.monotonic() > self._loaded_at + _RELOAD_SECONDS:
                self._loaded_at = time.monotonic()
                self._connect()

    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None,
        seconds: float,
        body: bytes | None = None,
        media: str = "",
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        headers = urllib3.HTTPHeaderDict({"Accept": "application/json", "User-Agent": _USER_AGENT})
        if media:
            headers["Content-Type"] = media
        elif not stream:
            headers["Accept-Encoding"] = "gzip"
        with self._lock:  # It may run an exec plugin, which one thread should do for all.
            if token := self._settings.get_api_key_with_prefix("BearerToken"):
                headers["Authorization"] = token.strip()
            headers.extend(self._settings.identity_headers)
            pool, prefix = self._route  # A reload must not pair its certificate with these headers.
        response = pool.urlopen(
            method,
            f"{prefix}{path}?{urlencode(query)}" if query else prefix + path,
            body=body,
            headers=headers,
            timeout=urllib3.Timeout(connect=min(seconds, _CONNECT_SECONDS), read=seconds),
            retries=False,
            redirect=False,
            preload_content=not stream,
        )
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        if response.status == HTTPStatus.UNAUTHORIZED:
            self._reconnect()
        raise api_error(response.data, response.status, response.headers.get("Retry-After", ""))

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError) as error:
            if isinstance(error, urllib3.exceptions.SSLError):
                self._reconnect()
            raise ApiError(0, f"no reply from {self.server}: {error.__cause__ or error}") from error
