"""Calls to scheduler extenders over HTTP."""

import ssl
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import httpx
import msgspec

from scheduler_core.framework.config import ExtenderConfig, TlsConfig, seconds
from scheduler_core.framework.plugin import PluginError
from scheduler_core.objects.interrupts import check_interrupt

_DEFAULT_TIMEOUT_SECONDS = 5


class HttpExtenders:
    """Calls extenders over HTTP.

    With `allowed_prefixes`, the configuration is not trusted: it may name only those URLs, and no file.
    A user name and a password in a prefix are sent to the extenders under it, and appear in no message.
    """

    def __init__(self, allowed_prefixes: Sequence[str] | None) -> None:
        self._allowed = allowed_prefixes

    def objection(self, config: ExtenderConfig) -> str | None:
        verbs = (config.filter_verb, config.prioritize_verb, config.preempt_verb, config.bind_verb)
        try:
            urls = [httpx.URL(_address(config, verb)) for verb in verbs if verb]
        except httpx.InvalidURL as error:
            return f"urlPrefix is not a URL: {error}"
        if any(url.scheme not in ("http", "https") or not url.host for url in urls):
            return "urlPrefix must begin with http:// or https:// and a host"
        if self._allowed is None:
            return None
        tls = config.tls_config
        if tls.cert_file or tls.key_file or tls.ca_file or tls.key_data:
            return "tlsConfig may not name files or hold a private key in a configuration sent to the server"
        for url in urls:
            if not any(_is_under(url, httpx.URL(prefix)) for prefix in self._allowed):
                return f"{url} is not on the server's allow-list (STOWAGE_ALLOWED_EXTENDERS)"
        return None

    def post(self, config: ExtenderConfig, verb: str, body: dict[str, Any]) -> Any:
        check_interrupt()
        url, tls = _address(config, verb), config.tls_config
        try:
            response = _client(tls, config.enable_https).post(
                url,
                content=msgspec.json.encode(body),
                auth=self._login(httpx.URL(url)) or httpx.USE_CLIENT_DEFAULT,
                headers={"Content-Type": "application/json"},
                timeout=seconds(config.http_timeout) or _DEFAULT_TIMEOUT_SECONDS,
                extensions={"sni_hostname": tls.server_name} if tls.server_name else None,
            )
        except (httpx.HTTPError, OSError) as error:
            raise PluginError(f'Post "{url}": {error}') from error
        if response.status_code != httpx.codes.OK:
            raise PluginError(f"failed {verb} with extender at URL {url}, code {response.status_code}")
        return response.json()

    def _login(self, url: httpx.URL) -> tuple[str, str] | None:
        prefixes = (each for each in map(httpx.URL, self._allowed or ()) if each.userinfo)
        return next(((each.username, each.password) for each in prefixes if _is_under(url, each)), None)


def _address(config: ExtenderConfig, verb: str) -> str:
    return f"{config.url_prefix.rstrip('/')}/{verb}"


def _is_under(url: httpx.URL, prefix: httpx.URL) -> bool:
    """Whether the URL is under the prefix. It compares parts, so a longer host or an encoded ".." fails."""
    segments, base = url.path.split("/"), prefix.path.rstrip("/").split("/")
    same_server = (url.scheme, url.host, url.port) == (prefix.scheme, prefix.host, prefix.port)
    return same_server and segments[: len(base)] == base and ".." not in segments


@lru_cache(maxsize=16)
def _client(tls: TlsConfig, enable_https: bool) -> httpx.Client:
    context = ssl.create_default_context(cafile=tls.ca_file or None, cadata=tls.ca_data.decode() or None)
    # Upstream does not verify the server when enableHTTPS comes without a CA.
    if tls.insecure or (enable_https and not tls.ca_file and not tls.ca_data):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if tls.cert_data or tls.cert_file:
        pem = [
            data or Path(file).read_bytes()
            for data, file in ((tls.cert_data, tls.cert_file), (tls.key_data, tls.key_file))
        ]
        with tempfile.NamedTemporaryFile() as chain:
            chain.write(b"\n".join(pem))
            chain.flush()
            context.load_cert_chain(chain.name)
    return httpx.Client(verify=context, trust_env=False)
