"""The probe of the server beside a holder. It opens a new connection each time, with no proxy."""

import asyncio
import contextlib
import math
import socket
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

import aiohttp
from yarl import URL

from lease_identity.hold.settings import ProbeTarget
from lease_identity.kube.errors import ApiError, describe
from lease_identity.kube.login.tls import TooWeak, make_context
from lease_identity.lease.durations import format_duration
from lease_identity.runtime.logs import log
from lease_identity.runtime.settings import SettingError, importing_grpc
from lease_identity.runtime.text import hiding_causes, printable

_Ask = Callable[[ProbeTarget, ssl.SSLContext | None], Awaitable[str | None]]

# The kubelet's limit. Closing the connection before a short body is sent fills the server's log.
_MOST_BODY_BYTES = 10 * 1024
_MOST_REQUESTS = 10
_LAST_LOOK_SECONDS = 0.5  # The exit must leave time for the release.
_REDIRECTS = (301, 302, 303, 307, 308)
_BAD_REDIRECT = "it redirects to an address that is not a valid HTTP URL"  # It may hold a secret.


class Probe:
    """The heartbeat asks it before each write. An older answer could bring a dead server back."""

    def __init__(self, target: ProbeTarget) -> None:
        self.problem: str | None = None  # Of the last answer.
        self.results = {"success": 0, "failure": 0}
        self._failures_in_a_row = 0
        self._target = target
        self._ask = _choose(target.scheme)
        self._tls = ProbeTls(target) if target.scheme in ("https", "grpcs") else None
        if target.is_timeout_cut:
            line = "the probe's timeout is longer than the renew interval, so it is cut to %s"
            log.warning(line, format_duration(target.timeout), extra={"event": "probe_timeout_cut"})

    @property
    def failed_often_enough(self) -> bool:
        """Whether `--probe-failures` is set, and has been reached."""
        return self._failures_in_a_row >= (self._target.failures or math.inf)

    @property
    def is_down(self) -> bool:
        """Whether it has failed: once, or as often as `--probe-failures` says."""
        return self._failures_in_a_row >= (self._target.failures or 1)

    async def check(self) -> str | None:
        """Why the server is not healthy, or None."""
        before, problem = self.problem, await self._find_problem()
        self.problem = problem and printable(problem, 300)
        self.results["failure" if problem else "success"] += 1
        self._failures_in_a_row = self._failures_in_a_row + 1 if problem else 0
        if before and not problem:
            log.info("%s is healthy: renewals continue", self._target, extra={"event": "resumed"})
        elif problem and not before:
            line = "%s is not healthy (%s): renewals are paused"
            log.warning(line, self._target, self.problem, extra={"event": "paused"})
        return self.problem

    async def finds_port_closed(self) -> bool:
        """Whether the server has stopped listening. A server that is only unhealthy still runs."""
        loop, is_refused = asyncio.get_running_loop(), False
        host, port = self._target.host, self._target.port
        try:
            async with asyncio.timeout(_LAST_LOOK_SECONDS):
                for *_, address in await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                    try:
                        await _ask_tcp(replace(self._target, host=str(address[0])), None)
                    except OSError as error:
                        is_refused |= isinstance(error, ConnectionRefusedError)
                    else:
                        return False
        except OSError:
            return False
        return is_refused

    async def _find_problem(self) -> str | None:
        try:
            async with asyncio.timeout(self._target.timeout) as limit:
                return await self._ask(self._target, self._tls.context() if self._tls else None)
        except SettingError as error:  # A file became unusable after the start.
            return error.problem
        except (OSError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as failure:
            if limit.expired():
                return f"no answer within {format_duration(self._target.timeout)}"
            return describe(failure, kubeconfig=False)


def _choose(scheme: str) -> _Ask:
    if scheme == "tcp":
        return _ask_tcp
    if scheme in ("http", "https"):
        return HttpProbe().ask
    with importing_grpc("probe", f"{scheme}://"):
        from lease_identity.hold.grpc_probe import ask_grpc
    return ask_grpc


async def _ask_tcp(target: ProbeTarget, _tls: ssl.SSLContext | None) -> None:
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_connection(asyncio.Protocol, target.host, target.port)
    transport.close()


class HttpProbe:
    def __init__(self) -> None:
        self._warned = False

    async def ask(self, target: ProbeTarget, tls: ssl.SSLContext | None) -> str | None:
        async with aiohttp.ClientSession(
            # An http:// probe has no CA. Like the kubelet, it follows to https:// unverified.
            connector=aiohttp.TCPConnector(ssl=tls or False, force_close=True),
            headers={"User-Agent": "lease-identity-probe"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # `Probe` sets the deadline.
            auto_decompress=False,
        ) as session:
            return await self._follow(session, target)

    async def _follow(self, session: aiohttp.ClientSession, target: ProbeTarget) -> str | None:
        url: URL | str = f"{target.scheme}://{target.address}{target.path}"
        for redirects in range(_MOST_REQUESTS):
            async with session.get(url, headers=target.headers, allow_redirects=False) as reply:
                with contextlib.suppress(asyncio.IncompleteReadError):
                    await reply.content.readexactly(_MOST_BODY_BYTES)
            location = reply.headers.get("Location")
            if reply.status not in _REDIRECTS or not location:
                after = " after a redirect" if redirects else ""
                return None if 200 <= reply.status < 400 else f"it answered {reply.status}{after}"
            try:
                url = reply.url.join(URL(location))
            except ValueError:
                return _BAD_REDIRECT
            if url.raw_host != reply.url.raw_host:
                self._warn_once(target, url.raw_host or "")
                return None
            if url.scheme not in ("http", "https"):
                return _BAD_REDIRECT
        return f"it redirected {_MOST_REQUESTS} times in a row"

    def _warn_once(self, target: ProbeTarget, host: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "%s redirects to another host (%s), which is not asked: the redirect itself counts "
                "as healthy, as it does for the kubelet; probe a URL that answers directly",
                target,
                printable(host),
                extra={"event": "probe_redirected"},
            )


class ProbeTls:
    """Raises `SettingError` if a file cannot be used, at creation and at each `context()`."""

    def __init__(self, target: ProbeTarget) -> None:
        self._target = target
        self._files = _read_files(target)
        self._context = _make_context(target, self._files)

    def context(self) -> ssl.SSLContext:
        # Rebuilt only after a change, because loading the system's CAs blocks the event loop.
        if (files := _read_files(self._target)) != self._files:
            self._context, self._files = _make_context(self._target, files), files
        return self._context


def _read_files(target: ProbeTarget) -> dict[str, bytes]:
    paths = {"probe_ca": target.ca, "probe_cert": target.cert, "probe_key": target.key}
    return {setting: _read(setting, path) for setting, path in paths.items() if path}


def _read(setting: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SettingError(setting, f"cannot read {path}: {error.strerror}") from None


@hiding_causes()
def _make_context(target: ProbeTarget, files: dict[str, bytes]) -> ssl.SSLContext:
    # OpenSSL does not say which file is bad, so first try each certificate alone.
    for setting, path in (("probe_ca", target.ca), ("probe_cert", target.cert)):
        try:
            if path:
                make_context(files[setting])
        except ApiError:
            raise SettingError(
                setting, f"{path} does not contain a PEM certificate; use a file that does"
            ) from None
    cert = files.get("probe_cert")
    pair = (cert, files.get("probe_key", cert)) if cert else None
    try:
        context = make_context(files.get("probe_ca"), pair, insecure=target.insecure)
    except TooWeak as failure:
        raise SettingError("probe_cert", str(failure)) from None
    except ApiError:
        key = target.key or target.cert
        raise SettingError(
            "probe_key",
            f"{key} does not contain the certificate's key; provide the key as unencrypted PEM",
        ) from None
    context.hostname_checks_common_name = True  # A server's certificate may have no other name.
    context.set_alpn_protocols(["h2" if target.scheme == "grpcs" else "http/1.1"])
    return context
