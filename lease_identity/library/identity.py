"""`Identity`: the heartbeat of `hold`, inside a program."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Self

from lease_identity.core import settings
from lease_identity.core.durations import format_duration
from lease_identity.core.renewals import HolderState
from lease_identity.core.settings import Duration, to_timeout
from lease_identity.hold.heartbeat import Heartbeat, new_claim
from lease_identity.hold.keywords import read_holder
from lease_identity.kube.cluster import StrPath, load_cluster
from lease_identity.manager.manager import Manager
from lease_identity.manager.thread import ManagerThread


class Holder:
    """What a program can see of its own Lease."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat

    @property
    def name(self) -> str:
        """The Lease's name. Without a stable id, each new start has a new name."""
        return self._heartbeat.claim.name

    @property
    def holder(self) -> str:
        """The Lease's `holderIdentity`."""
        return self._heartbeat.claim.holder

    @property
    def state(self) -> HolderState:
        """`starting`, `holding`, `failing`, `paused` or `displaced`."""
        return self._heartbeat.renewals.state


class Identity(Holder):
    """Holds a Lease while a `with` or `async with` block runs.

    The keywords match the flags of `hold`. An invalid keyword raises `SettingError` immediately.
    Entering the block waits until the Lease exists, or raises `TimeoutError` after `timeout` (None
    waits forever). Inside the block, API failures do not raise. The heartbeat runs in its own
    thread, so it keeps its schedule even if the program or its event loop is blocked.
    """

    def __init__(
        self,
        *,
        group: str = settings.DEFAULT_GROUP,
        namespace: str = settings.DEFAULT_NAMESPACE,
        labels: Mapping[str, str] | None = None,
        hostname: str | None = None,
        renew_interval: Duration = settings.DEFAULT_RENEW_INTERVAL,
        lease_duration: Duration = settings.DEFAULT_LEASE_DURATION,
        stable_id: str | None = None,
        release: bool | None = None,
        probe: str | None = None,
        probe_ca: StrPath | None = None,
        probe_cert: StrPath | None = None,
        probe_key: StrPath | None = None,
        probe_insecure: bool = False,
        probe_timeout: Duration | None = None,
        kubeconfig: StrPath | None = None,
        context: str | None = None,
        timeout: Duration | None = 30.0,
    ) -> None:
        self._settings, self._probe = read_holder(locals())
        self._timeout = None if timeout is None else to_timeout("timeout", timeout)
        self._cluster = load_cluster(kubeconfig, context)
        self._thread: ManagerThread | None = None
        super().__init__(self._new_heartbeat())

    def __enter__(self) -> Self:
        started = self._start()
        try:
            started.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop().result()

    async def __aenter__(self) -> Self:
        started = self._start()
        try:
            await asyncio.wrap_future(started)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        ended = self._stop()
        try:
            await asyncio.wrap_future(ended)
        except asyncio.CancelledError:
            await asyncio.wrap_future(ended)  # The release has a time limit, so wait for it.
            raise

    def _new_heartbeat(self) -> Heartbeat:
        return Heartbeat(self._cluster, new_claim(self._settings), self._probe)

    def _start(self) -> Future[None]:
        if self._thread is not None:
            if not self._thread.ended.done():
                raise RuntimeError("this Identity is already entered; create another Identity")
            self._heartbeat = self._new_heartbeat()
        self._thread = ManagerThread(Manager(self._heartbeat.runnables), self._wait_for_the_lease)
        return self._thread.start()

    def _stop(self) -> Future[None]:
        assert self._thread is not None
        return self._thread.stop()

    async def _wait_for_the_lease(self) -> None:
        heartbeat, prober = self._heartbeat, self._heartbeat.prober
        try:
            async with asyncio.timeout(self._timeout):
                while heartbeat.renewals.state is not HolderState.HOLDING:
                    await heartbeat.beat.wait()
        except TimeoutError:
            cause = str(heartbeat.retries.error or "the API has not answered")
            if prober is not None and not prober.healthy:
                cause = f"the probe fails: {prober.problem or 'it has not answered'}"
            waited = format_duration(self._timeout or 0)
            raise TimeoutError(f"no Lease after {waited}: {cause}") from None
