"""The probe of the server beside a holder. It opens a new connection each time, with no proxy."""

import asyncio
import contextlib
import math
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp
from yarl import URL

from lease_identity.hold.settings import ProbeSettings
from lease_identity.kube.errors import ApiError, describe
from lease_identity.kube.login.tls import TooWeak, make_context
from lease_identity.lease.durations import format_duration
from lease_identity.runtime.clock import Signal, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.settings import SettingError, importing_grpc
from lease_identity.runtime.text import hiding_causes, printable

_RECHECK = 1.0  # So that a server that is starting does not wait a whole interval for its Lease.

_Ask = Callable[[ProbeSettings, ssl.SSLContext | None], Awaitable[str | None]]

# The kubelet's limit. Closing the connection before a short body is sent fills the server's log.
_MOST_BODY_BYTES = 10 * 1024
_MOST_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_BAD_REDIRECT = "it redirects to an address that is not a valid HTTP URL"  # It may hold a secret.


class Prober(Runnable):
    name = "probe"

    def __init__(self, settings: ProbeSettings, interval: float) -> None:
        super().__init__(interval)
        self.healthy: bool | None = None  # None before the first answer.
        self.problem: str | None = None
        self._failures_in_a_row = 0
        self.results = {"success": 0, "failure": 0}
        self.answered = Signal()
        self._settings = settings
        self._check = make_check(settings)

    @property
    def failed_often_enough(self) -> bool:
        """Whether `--probe-failures` is set, and has been reached."""
        return self._failures_in_a_row >= (self._settings.failures or math.inf)

    async def run(self) -> None:
        while True:
            began_at = self.mark_alive()
            try:
                async with asyncio.timeout(self._settings.timeout):
                    problem = await self._check()
            except TimeoutError:
                problem = f"no answer within {format_duration(self._settings.timeout)}"
            self._record(problem)
            period = self.interval if self.healthy else min(self.interval, _RECHECK)
            await sleep_until(began_at + period)

    def _record(self, problem: str | None) -> None:
        was_healthy, self.healthy = self.healthy, problem is None
        self.problem = problem and printable(problem, 300)
        self.results["success" if self.healthy else "failure"] += 1
        self._failures_in_a_row = 0 if self.healthy else self._failures_in_a_row + 1
        if self.healthy and was_healthy is False:
            log.info("%s is healthy: renewals continue", self._settings, extra={"event": "resumed"})
        elif not self.healthy and was_healthy is not False:
            line = "%s is not healthy (%s): renewals are paused"
            log.warning(line, self._settings, self.problem, extra={"event": "paused"})
        self.answered.notify()


def make_check(settings: ProbeSettings) -> Callable[[], Awaitable[str | None]]:
    """The check returns why the server is not healthy, or None. Any event loop may run it."""
    ask = _choose(settings.scheme)
    tls = ProbeTls(settings) if settings.scheme in ("https", "grpcs") else None

    async def check() -> str | None:
        try:
            return await ask(settings, tls.context() if tls else None)
        except SettingError as error:  # A file became unusable after the start.
            return error.problem
        except (OSError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as failure:
            return describe(failure, kubeconfig=False)

    return check


def _choose(scheme: str) -> _Ask:
    if scheme == "tcp":
        return _ask_tcp
    if scheme in ("http", "https"):
        return HttpProbe().ask
    with importing_grpc("probe", f"{scheme}://"):
        from lease_identity.hold.grpc_probe import ask_grpc
    return ask_grpc


async def _ask_tcp(settings: ProbeSettings, _tls: ssl.SSLContext | None) -> None:
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_connection(asyncio.Protocol, settings.host, settings.port)
    transport.close()


class HttpProbe:
    def __init__(self) -> None:
        self._warned = False

    async def ask(self, settings: ProbeSettings, tls: ssl.SSLContext | None) -> str | None:
        async with aiohttp.ClientSession(
            # An http:// probe has no CA. Like the kubelet, it follows to https:// unverified.
            connector=aiohttp.TCPConnector(ssl=tls or False, force_close=True),
            headers={"User-Agent": "lease-identity-probe"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # The prober sets the deadline.
            auto_decompress=False,
        ) as session:
            return await self._follow(session, settings)

    async def _follow(self, session: aiohttp.ClientSession, settings: ProbeSettings) -> str | None:
        url: URL | str = f"{settings.scheme}://{settings.address}{settings.path}"
        for redirects in range(_MOST_REQUESTS):
            async with session.get(url, allow_redirects=False) as reply:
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
                self._warn_once(settings, url.raw_host or "")
                return None
            if url.scheme not in ("http", "https"):
                return _BAD_REDIRECT
        return f"it redirected {_MOST_REQUESTS} times in a row"

    def _warn_once(self, settings: ProbeSettings, host: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "%s redirects to another host (%s), which is not asked: the redirect itself counts "
                "as healthy, as it does for the kubelet; probe a URL that answers directly",
                settings,
                printable(host),
                extra={"event": "probe_redirected"},
            )


class ProbeTls:
    """Raises `SettingError` if a file cannot be used, at creation and at each `context()`."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        self._files = _read_files(settings)
        self._context = _make_context(settings, self._files)

    def context(self) -> ssl.SSLContext:
        # Rebuilt only after a change, because loading the system's CAs blocks the event loop.
        if (files := _read_files(self._settings)) != self._files:
            self._context, self._files = _make_context(self._settings, files), files
        return self._context


def _read_files(settings: ProbeSettings) -> dict[str, bytes]:
    paths = {"probe_ca": settings.ca, "probe_cert": settings.cert, "probe_key": settings.key}
    return {setting: _read(setting, path) for setting, path in paths.items() if path}


def _read(setting: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SettingError(setting, f"cannot read {path}: {error.strerror}") from None


@hiding_causes()
def _make_context(settings: ProbeSettings, files: dict[str, bytes]) -> ssl.SSLContext:
    # OpenSSL does not say which file is bad, so first try each certificate alone.
    for setting, path in (("probe_ca", settings.ca), ("probe_cert", settings.cert)):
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
        context = make_context(files.get("probe_ca"), pair, insecure=settings.insecure)
    except TooWeak as failure:
        raise SettingError("probe_cert", str(failure)) from None
    except ApiError:
        key = settings.key or settings.cert
        raise SettingError(
            "probe_key",
            f"{key} does not contain the certificate's key; provide the key as unencrypted PEM",
        ) from None
    context.hostname_checks_common_name = True  # A server's certificate may have no other name.
    context.set_alpn_protocols(["h2" if settings.scheme == "grpcs" else "http/1.1"])
    return context
