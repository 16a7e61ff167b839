"""The HTTP probe. It accepts the same statuses as the kubelet."""

import asyncio
import contextlib
import ssl

import aiohttp

from lease_identity.core.probe_settings import ProbeSettings

# The kubelet's limit. Closing the connection before a short body is sent fills the server's log.
_MOST_BODY_BYTES = 10 * 1024


async def ask_http(settings: ProbeSettings, tls: ssl.SSLContext | None) -> str | None:
    url = f"{settings.scheme}://{settings.address}{settings.path}"
    async with (
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls or False, force_close=True),
            headers={"User-Agent": "lease-identity-probe"},
            timeout=aiohttp.ClientTimeout(),  # The prober sets the deadline.
            auto_decompress=False,
        ) as session,
        session.get(url, allow_redirects=False) as reply,
    ):
        with contextlib.suppress(asyncio.IncompleteReadError):
            await reply.content.readexactly(_MOST_BODY_BYTES)
    return None if 200 <= reply.status < 400 else f"it answered {reply.status}"
