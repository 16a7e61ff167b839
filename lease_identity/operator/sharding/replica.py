"""The state of sharding in one run of the operator."""

import asyncio
import contextlib
from functools import partial

import kopf

from lease_identity.library.instance import Instance
from lease_identity.operator.sharding.pickup import Job, Pickup
from lease_identity.operator.sharding.rules import Kind
from lease_identity.operator.sharding.touch import Toucher
from lease_identity.ownership.claim import Claim, hold_of

_STOP_POLL_SECONDS = 0.1


def key_of(body: kopf.Body) -> str:
    """A few kinds, such as ComponentStatus, have no uid."""
    return body.metadata.uid or f"{body['kind']}/{body.metadata.namespace}/{body.metadata.name}"


class Replica:
    """Use it only in kopf's event loop, and create it in a startup handler."""

    def __init__(self, instance: Instance, settings: kopf.OperatorSettings) -> None:
        assert instance.publisher is not None
        assert instance.publisher.taker is not None
        self._instance, self._taker = instance, instance.publisher.taker
        self.settings = settings
        self.is_closed = False
        self.holdings = self._taker.holdings
        self.pickup = Pickup(instance.publisher, self._taker)
        limit = settings.queueing.worker_limit
        self.workers = asyncio.Semaphore(limit) if limit else contextlib.nullcontext()
        self._storage = settings.persistence.progress_storage
        self._touchers: dict[Kind, Toucher] = {}
        self._operator = asyncio.current_task()
        self._loops = [*map(asyncio.create_task, (self.pickup.run(), self._drain_at_the_stop()))]

    @property
    def is_stopping(self) -> bool:
        """kopf first cancels the task that ran the startup. Its cleanup comes seconds later."""
        return self.is_closed or (self._operator is not None and self._operator.cancelling() > 0)

    def begin_cycle(self, body: kopf.Body) -> None:
        """The first one shows that kopf works. A startup or a login can fail for ever."""
        if not self.holdings.takes_keys:
            self.holdings.take_keys()
        self.pickup.forget(key_of(body))

    def may_take(self, key: str) -> bool:
        return not self.is_stopping and self.holdings.may_take(key)

    def may_change(self, body: kopf.Body) -> bool:
        """Whether the object is ours, and this version shows all that its earlier owners did."""
        key, version = key_of(body), str(body.metadata.get("resourceVersion"))
        return self.may_take(key) and self._toucher(body).fresh.includes(
            key, version, self.holdings.share
        )

    def claim(self, key: str) -> Claim | None:
        """An open claim, if the key is ours. A claim that the handler makes is nested in it."""
        with contextlib.suppress(TimeoutError):
            if self.may_take(key):
                return Claim(self.holdings, key, timeout=0).__enter__()
        return None

    def release(self, claim: Claim) -> None:
        self.holdings.release(hold_of(claim))

    def touch_when_ours(self, body: kopf.Body) -> None:
        toucher = self._toucher(body)
        self.pickup.add(key_of(body), Job(toucher.turns, partial(toucher.touch, body)))

    async def close(self) -> None:
        self.is_closed = True
        for task in self._loops:
            task.cancel()
        await asyncio.wait(self._loops)
        await self.pickup.finish()
        for toucher in self._touchers.values():
            await toucher.api.close()

    async def _drain_at_the_stop(self) -> None:
        """kopf has closed its watches then, so the other replicas must take over at once."""
        while not self.is_stopping:
            await asyncio.sleep(_STOP_POLL_SECONDS)
        self._instance.heartbeat.announcement.drain()

    def _toucher(self, body: kopf.Body) -> Toucher:
        if (kind := Kind(body["apiVersion"], body["kind"])) not in self._touchers:
            self._touchers[kind] = Toucher(
                self._instance.cluster, kind, self._storage, self.holdings, self._taker.interval
            )
        return self._touchers[kind]
