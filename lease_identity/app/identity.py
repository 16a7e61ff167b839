"""`Identity`: the heartbeat of `hold`, inside a program."""

import asyncio
import os
import socket
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Self

from lease_identity.app.tenure import Tenure
from lease_identity.app.wiring import wire_holder
from lease_identity.core.probe_settings import probe_settings
from lease_identity.core.renewals import HolderState
from lease_identity.core.settings import (
    DEFAULT_GROUP,
    DEFAULT_LEASE_DURATION,
    DEFAULT_NAMESPACE,
    DEFAULT_RENEW_INTERVAL,
    Duration,
    HolderSettings,
    to_seconds,
    to_timeout,
)
from lease_identity.kube.cluster import load_cluster
from lease_identity.loops.heartbeat import Heartbeat

StrPath = str | os.PathLike[str]


class Identity:
    """Holds a Lease for the length of a `with` or `async with` block.

    The keywords mirror the flags of `hold`, and a wrong one raises `SettingError` here. Entering
    returns once the Lease exists, or raises `TimeoutError` after `timeout` (None waits for ever).
    Inside the block no API fault raises. The heartbeat runs in a thread of its own, so it keeps
    its schedule while the program or its event loop blocks.
    """

    def __init__(
        self,
        *,
        group: str = DEFAULT_GROUP,
        namespace: str = DEFAULT_NAMESPACE,
        labels: Mapping[str, str] | None = None,
        hostname: str | None = None,
        renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
        lease_duration: Duration = DEFAULT_LEASE_DURATION,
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
        self._settings = HolderSettings(
            namespace=namespace,
            group=group,
            labels={} if labels is None else labels,
            hostname=socket.gethostname() if hostname is None else hostname,
            renew_interval=to_seconds("renew_interval", renew_interval),
            lease_duration=to_seconds("lease_duration", lease_duration),
            stable_id=stable_id,
            release=release,
        )
        self._probe = probe_settings(
            probe,
            renew_interval=self._settings.renew_interval,
            timeout=probe_timeout,
            ca=os.fspath(probe_ca) if probe_ca else None,
            cert=os.fspath(probe_cert) if probe_cert else None,
            key=os.fspath(probe_key) if probe_key else None,
            insecure=probe_insecure,
        )
        self._timeout = None if timeout is None else to_timeout("timeout", timeout)
        self._cluster = load_cluster(kubeconfig, context)
        self._parts = wire_holder(self._cluster, self._settings, self._probe)
        self._tenure: Tenure | None = None

    @property
    def name(self) -> str:
        """The Lease's name. Without a stable id, each further entry has a new one."""
        return self._heartbeat.claim.name

    @property
    def holder(self) -> str:
        """The Lease's `holderIdentity`."""
        return self._heartbeat.claim.holder

    @property
    def state(self) -> HolderState:
        """`starting`, `holding`, `failing`, `paused` or `displaced`."""
        return self._heartbeat.renewals.state

    def __enter__(self) -> Self:
        tenure = self._begin()
        try:
            tenure.held.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._end().result()

    async def __aenter__(self) -> Self:
        tenure = self._begin()
        try:
            await asyncio.wrap_future(tenure.held)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        ended = self._end()
        try:
            await asyncio.wrap_future(ended)
        except asyncio.CancelledError:
            await asyncio.wrap_future(ended)  # The release is bounded, and worth the wait.
            raise

    @property
    def _heartbeat(self) -> Heartbeat:
        assert self._parts.heartbeat is not None
        return self._parts.heartbeat

    def _begin(self) -> Tenure:
        if self._tenure is not None:
            if not self._tenure.ended.done():
                raise RuntimeError("this Identity is already entered; make another")
            self._parts = wire_holder(self._cluster, self._settings, self._probe)
        self._tenure = Tenure(self._parts, self._timeout)
        return self._tenure

    def _end(self) -> Future[None]:
        assert self._tenure is not None
        return self._tenure.end()
