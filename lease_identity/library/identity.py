"""`Identity`: the heartbeat of `hold`, inside a program."""

import os
from collections.abc import Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self

from lease_identity.hold.rules import HolderState
from lease_identity.hold.settings import (
    DEFAULT_LEASE_DURATION,
    DEFAULT_RENEW_INTERVAL,
    to_peer_address,
    with_data,
)
from lease_identity.lease.durations import format_duration
from lease_identity.lease.naming import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.lease.profile import Profile
from lease_identity.library.instance import Instances, identity_instance
from lease_identity.library.settings import IdentitySettings
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager_thread import (
    ManagerThread,
    enter,
    enter_async,
    leave,
    leave_async,
)
from lease_identity.runtime.settings import Duration, SettingError, StrPath, to_timeout
from lease_identity.runtime.threads import CancellableBlock

_READ_ONLY = ("name", "holder", "state")


class BaseIdentity:
    """A program's own Lease. Its attributes are read-only."""

    def __init__(self, instances: Instances) -> None:
        self._lease_instances = instances

    @property
    def name(self) -> str:
        """The Lease's name. Without a stable id, each start and each process has a new name."""
        return self._lease_instances.current.heartbeat.own.name

    @property
    def holder(self) -> str:
        """The Lease's `holderIdentity`."""
        return self._lease_instances.current.heartbeat.own.holder

    @property
    def state(self) -> HolderState:
        """`starting`, `holding`, `failing`, `paused`, `displaced`, `stopped` or `refused`."""
        instance = self._lease_instances.current
        if instance.heartbeat.requirements.refusal is not None and not instance.thread.inherited:
            return HolderState.REFUSED
        return HolderState.STOPPED if instance.thread.stopped else instance.heartbeat.renewals.state

    def update(
        self,
        *,
        data: Mapping[str, str | None] | None = None,
        address: str | EllipsisType | None = ...,
    ) -> None:
        """Replace these keys of the data, or the address. None removes a key, or the address.

        The change is sent at once, but this call does not wait for it. Any thread may call it.
        An invalid value raises `SettingError`, and one that fails the group's requirements raises
        `RequirementError`. Both change nothing. To know, it may wait up to 0.5 s for the record.
        """

        def change(profile: Profile) -> Profile:
            if address is not ...:
                checked = None if address is None else to_peer_address("address", address)
                profile = profile._replace(address=checked)
            return profile if data is None else with_data(profile, data)

        self._lease_instances.update(change)

    def drain(self) -> None:
        """Take no keys from now on, and give each key up when its claims have ended.

        It returns at once, and the member stays live. This lasts until the block ends. Any thread
        may call it, and so may a signal handler.
        """
        if not (instance := self._lease_instances.current).thread.stopped:
            instance.heartbeat.announcement.drain()

    if not TYPE_CHECKING:  # Otherwise a type checker would accept any assignment.

        def __setattr__(self, name: str, value: object) -> None:
            _refuse_change(type(self), name, "set")
            super().__setattr__(name, value)

        def __delattr__(self, name: str) -> None:
            _refuse_change(type(self), name, "delete")
            super().__delattr__(name)


def instances_of(identity: BaseIdentity) -> Instances:
    return identity._lease_instances


def _refuse_change(kind: type[BaseIdentity], name: str, change: str) -> None:
    """A program's subclass may have attributes of its own, with any name that is free."""
    ours = name in _READ_ONLY and getattr(kind, name) is getattr(BaseIdentity, name)
    if not name.startswith("_") and (ours or kind in (BaseIdentity, Identity)):
        maker = "install()" if kind is BaseIdentity else "a new Identity()"
        advice = "use update()" if name in ("data", "address") else f"pass its settings to {maker}"
        raise AttributeError(f"cannot {change} {name!r}: an identity is read-only; {advice}")


class Identity(BaseIdentity):
    """Holds a Lease while a `with` or `async with` block runs.

    The keywords match the flags of `hold`. An invalid keyword raises `SettingError` immediately.
    Entering the block waits until the Lease exists, or raises `TimeoutError` after `timeout` (None
    waits forever). Inside the block, API failures do not raise. The heartbeat runs in its own
    thread, so it keeps its schedule even if the program or its event loop is blocked.

    If the group's requirements refuse it, entering raises `RequirementError`. So does the block, if
    that happens later, when a Lease that was gone is created again: an async block is cancelled.

    Each process that enters gets a Lease of its own. A forked child never touches its parent's.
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
        pod: str | None = None,
        pod_uid: str | None = None,
        container: str | None = None,
        server_container: str | None = None,
        address: str | None = None,
        data: Mapping[str, str] | None = None,
        stats: bool = False,
        probe: str | None = None,
        probe_headers: Mapping[str, str] | None = None,
        probe_ca: StrPath | None = None,
        probe_cert: StrPath | None = None,
        probe_key: StrPath | None = None,
        probe_insecure: bool = False,
        probe_timeout: Duration | None = None,
        probe_failures: int | None = None,
        kubeconfig: StrPath | None = None,
        context: str | None = None,
        timeout: Duration | None = 30.0,
    ) -> None:
        settings = IdentitySettings(
            group=group,
            namespace=namespace,
            labels=labels,
            hostname=hostname,
            renew_interval=renew_interval,
            lease_duration=lease_duration,
            stable_id=stable_id,
            release=release,
            pod=pod,
            pod_uid=pod_uid,
            container=container,
            server_container=server_container,
            address=address,
            data=data,
            stats=stats,
            probe=probe,
            probe_headers=probe_headers,
            probe_ca=probe_ca,
            probe_cert=probe_cert,
            probe_key=probe_key,
            probe_insecure=probe_insecure,
            probe_timeout=probe_timeout,
            probe_failures=probe_failures,
            kubeconfig=kubeconfig,
            context=context,
        )
        self._timeout = None if timeout is None else to_timeout("timeout", timeout)
        self.__block: CancellableBlock | None = None
        super().__init__(Instances(settings, lambda cluster: identity_instance(cluster, settings)))

    @classmethod
    def from_env(cls, **keywords: Any) -> Self:
        """Read the `LEASE_IDENTITY_` variables of `hold`. A keyword overrides its variable."""
        from lease_identity.runtime.flags import read_variables, variable_for, variable_warnings

        known = [*map(variable_for, IdentitySettings.declared)]
        for warning in variable_warnings(known, "is not a setting of Identity"):
            log.warning("%s", warning, extra={"event": "unknown_variable"})
        try:
            return cls(**read_variables(IdentitySettings, without=keywords), **keywords)
        except SettingError as error:
            variable = variable_for(error.setting)
            if error.setting in keywords or not os.environ.get(variable):
                raise
            raise SettingError(error.setting, f"in {variable}, {error.problem}") from None

    def __enter__(self) -> Self:
        enter(self.__start(), self._timeout, self.__why_late)
        return self

    def __exit__(self, *_: object) -> None:
        leave(self._lease_instances.current.thread)

    async def __aenter__(self) -> Self:
        await enter_async(thread := self.__start(), self._timeout, self.__why_late)
        block = self.__block = CancellableBlock()

        def cancel_if_refused(_: object) -> None:
            if thread.refusal is not None:
                block.cancel()

        thread.ended.add_done_callback(cancel_if_refused)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.__block is not None:
            self.__block.end()
        await leave_async(self._lease_instances.current.thread)

    # A program's subclass may well have a `_start` of its own.
    def __start(self) -> ManagerThread:
        thread = self._lease_instances.current.thread
        if thread.launched and not thread.stopped:
            raise RuntimeError("this Identity is already entered; create another Identity")
        self._lease_instances.start()
        return self._lease_instances.current.thread

    def __why_late(self) -> str:
        cause = self._lease_instances.current.heartbeat.why_no_lease()
        return f"no Lease after {format_duration(self._timeout or 0)}: {cause}"
