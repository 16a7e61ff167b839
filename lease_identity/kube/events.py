"""Reading the stream of a watch."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple

import aiohttp

from lease_identity.core.lease import Lease, read_lease
from lease_identity.kube.api import decode, expecting_leases, refusal


class Event(NamedTuple):
    version: int
    lease: Lease | None  # None for a bookmark.
    deleted: bool


async def read_events(response: aiohttp.ClientResponse) -> AsyncGenerator[Event, None]:
    with contextlib.suppress(aiohttp.ClientError, OSError):  # A broken watch is simply resumed.
        async with response:
            async for lines in read_lines(response.content):
                for line in lines:
                    yield read_event(line)


async def read_lines(content: aiohttp.StreamReader) -> AsyncIterator[list[bytes]]:
    """The whole lines of each read. aiohttp's own reader fails on a Lease of a megabyte."""
    rest = b""
    while chunk := await content.readany():
        *lines, rest = (rest + chunk).split(b"\n")
        yield [line for line in lines if line]


def read_event(line: bytes) -> Event:
    """An ERROR event raises, as the `ApiError` that it describes."""
    event = decode(line)
    with expecting_leases():
        kind, body = event["type"], event["object"]
        if kind == "ERROR":
            raise refusal(int(body["code"]), body)
        lease = None if kind == "BOOKMARK" else read_lease(body)
        return Event(int(body["metadata"]["resourceVersion"]), lease, deleted=kind == "DELETED")
