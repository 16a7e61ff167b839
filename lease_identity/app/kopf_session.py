"""kopf's way to the API: our own connection, with its credentials, deadlines and server time."""

import asyncio
import re
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, cast

import aiohttp
from yarl import URL

from lease_identity.app.kopf_watcher import Bridge
from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.kube.events import read_event, read_lines
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.loop import sleep_until
from lease_identity.loops.watcher import RECONNECT_INTERVALS

_GATHER_SECONDS = 0.1
_DELETION_OR_ERROR = re.compile(rb'{"type": ?"(?:DELETED|ERROR)"')


def open_session(bridge: Bridge, leases: LeaseClient) -> aiohttp.ClientSession:
    interval = bridge.scope.renew_interval
    server_prefix = URL(bridge.server).raw_path.rstrip("/")
    next_watch_at = 0.0

    async def send(path: str, is_watch: bool) -> aiohttp.ClientResponse:
        nonlocal next_watch_at
        if is_watch:
            await sleep_until(next_watch_at)  # kopf reopens a closed watch with no pause.
            next_watch_at = monotonic() + RECONNECT_INTERVALS * interval
            with leases.naming_the_verb("watch"):
                response = await leases.api.open(path)
            bridge.watching()
            response.content = cast(aiohttp.StreamReader, _Stream(response.content, bridge))
            return response
        if path.startswith(leases.path):
            # The view makes its own LIST, at a tenth of kopf's cost, and unlike kopf it notices
            # what has vanished. kopf needs only the version to watch from.
            path = leases.empty_list_path(await bridge.start_version())
        with leases.naming_the_verb("list"):
            return await leases.api.open(path, whole=True)

    async def forward(
        request: aiohttp.ClientRequest, _: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        assert request.method == "GET", "kopf only reads"
        path = request.url.raw_path_qs.removeprefix(server_prefix)
        try:
            return await send(path, is_watch="watch" in request.url.query)
        except ApiError as error:
            if error.status == HTTPStatus.GONE:
                raise
            bridge.failed(error)
            await sleep_until(monotonic() + min(error.retry_after or 0, interval))
            # This is the one error that kopf retries calmly. On a 401 it logs in without pause,
            # and it obeys a Retry-After of any length.
            raise aiohttp.ClientConnectionError from None

    return aiohttp.ClientSession(middlewares=[forward])


class _Stream:
    """The watch's body as kopf reads it, less the events that the view had better get at once.

    An event costs kopf more than a DELETE costs us, so deletions through kopf would halve the rate
    of collection. And of an ERROR event it would tell us nothing but that it gave up.
    """

    def __init__(self, content: aiohttp.StreamReader, bridge: Bridge) -> None:
        self._content = content
        self._bridge = bridge

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, _size: int) -> AsyncIterator[bytes]:
        async for lines in read_lines(self._content):
            taken = False
            for line in lines:
                if _DELETION_OR_ERROR.match(line) and self._take(line):
                    taken = True
                else:
                    yield line + b"\n"
            # Renewals cost far less in batches. Deletions cannot wait: collectors are racing.
            if lines and not taken:
                await asyncio.sleep(min(_GATHER_SECONDS, self._bridge.scope.renew_interval / 50))

    def _take(self, line: bytes) -> bool:
        try:
            lease = read_event(line).lease
        except ApiError as error:
            if error.status == HTTPStatus.GONE:
                return False  # kopf starts over from a new version by itself.
            raise
        assert lease is not None
        self._bridge.deliver(lease, deleted=True)
        return True
