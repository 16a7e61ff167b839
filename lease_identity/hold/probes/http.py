"""The HTTP probe. It follows the same redirects as the kubelet, and accepts the same statuses."""

import asyncio
import contextlib
import ssl

import aiohttp
from yarl import URL

from lease_identity.core.probe_settings import ProbeSettings
from lease_identity.core.text import printable
from lease_identity.manager.runnable import log

# The kubelet's limit. Closing the connection before a short body is sent fills the server's log.
_MOST_BODY_BYTES = 10 * 1024
_MOST_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_BAD_REDIRECT = "it redirects to an address that is not a valid HTTP URL"  # It may hold a secret.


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
