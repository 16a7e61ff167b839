"""One health check for each scheme. Each opens a new connection, and never uses a proxy."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable

import aiohttp

from lease_identity.core.errors import SettingError, importing_grpc
from lease_identity.core.probe_settings import ProbeSettings
from lease_identity.hold.probes.http import HttpProbe
from lease_identity.hold.probes.tls import ProbeTls
from lease_identity.kube.failures import describe

_Ask = Callable[[ProbeSettings, ssl.SSLContext | None], Awaitable[str | None]]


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
        from lease_identity.hold.probes.grpc_health import ask_grpc
    return ask_grpc


async def _ask_tcp(settings: ProbeSettings, _tls: ssl.SSLContext | None) -> None:
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_connection(asyncio.Protocol, settings.host, settings.port)
    transport.close()
