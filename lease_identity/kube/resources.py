"""Reading the stream of a watch."""

import contextlib
from collections.abc import AsyncGenerator, Iterator
from typing import NamedTuple

import aiohttp

from lease_identity.kube.api import Api, ReplyTooLarge, expecting
from lease_identity.kube.errors import ApiError
from lease_identity.kube.rules import Deleted
from lease_identity.lease.lease import read_lease
from lease_identity.view.rules.groups import Event


class Batch(NamedTuple):
    events: list[Event]
    version: int  # The watch can be resumed from here. A bookmark moves it without an event.


async def read_batches(api: Api, body: aiohttp.StreamReader) -> AsyncGenerator[Batch, None]:
    """All the events that have arrived, at each read. An ERROR event raises `ApiError`."""
    rest = b""
    with contextlib.suppress(aiohttp.ClientError, OSError):  # A broken watch is simply resumed.
        while chunk := await body.readany():
            *lines, rest = (rest + chunk).split(b"\n")
            events: list[Event] = []
            version, failure = 0, None
            try:
                for line in filter(None, lines):
                    version, event = _read_event(api, line)
                    if event is not None:
                        events.append(event)
            except ApiError as error:
                failure = error
            if version:
                yield Batch(events, version)
            if failure is not None:
                raise failure


def _read_event(api: Api, line: bytes) -> tuple[int, Event | None]:
    with expecting("a Lease"):
        kind, body = api.read_event(line)
        version = int(body["metadata"]["resourceVersion"])
        if kind == "DELETED":
            metadata = body["metadata"]
            return version, Deleted(metadata["namespace"], metadata["name"], version)
        return version, None if kind == "BOOKMARK" else read_lease(body)


class PageSize:
    def __init__(self, most: int) -> None:
        self.limit = self._most = most

    @contextlib.contextmanager
    def adapting(self) -> Iterator[None]:
        """If the reply is too large, this ends the block, so that a loop asks again for less."""
        try:
            yield
        except ReplyTooLarge:
            if self.limit == 1:
                raise
            self.limit = max(1, self.limit // 8)
        else:
            self.limit = min(self._most, self.limit + 1 + self.limit // 4)
