"""`Group`: a live view of one group, and the keys that this member owns."""

import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Self, overload

from lease_identity.hold.settings import GroupSettings, HolderSettings
from lease_identity.kube.settings import ClusterSettings
from lease_identity.lease.durations import format_duration
from lease_identity.lease.requirements import Requirements
from lease_identity.library.assembly import GROUP_TIMEOUT, group_publisher
from lease_identity.library.identity import BaseIdentity, instances_of
from lease_identity.library.instance import load_now_and_later
from lease_identity.library.publisher import (
    Changes,
    Published,
    Publisher,
    member_steps,
    ownership_steps,
)
from lease_identity.ownership.claim import Claim, check_key
from lease_identity.ownership.holdings import Holdings
from lease_identity.ownership.per_key import Keys, PerKeyRunner, Work
from lease_identity.ownership.taker import KeyTaker
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.manager_thread import (
    ManagerThread,
    enter,
    enter_async,
    leave,
    leave_async,
)
from lease_identity.runtime.settings import Duration, SettingError, StrPath, to_seconds, to_timeout
from lease_identity.runtime.text import quoted
from lease_identity.view.rules.member import Member, describe
from lease_identity.view.rules.snapshot import Current, Snapshot, still

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

_STOPPED = "the Group has stopped"
_NOT_ENTERED = "this Group has not been entered; use it in a `with` or `async with` block"


class Group:
    """Follows one group while a `with` or `async with` block runs. Any thread may use it.

    With an `identity` that is entered, this is that identity's group, and the member takes
    keys. Without one it only reads, and the keywords are those of `list_members`.

    Entering waits for the first LIST, or raises `TimeoutError` after `timeout` (None waits
    forever). Inside the block, API failures do not raise: the view stops being current instead.
    Leaving waits for open claims, also for at most `timeout`.
    """

    def __init__(
        self,
        *,
        identity: BaseIdentity | None = None,
        group: str | None = None,
        namespace: str | None = None,
        selector: str | None = None,
        apiservers: bool = False,
        renew_interval: Duration | None = None,
        expected: int | str | None = None,
        kubeconfig: StrPath | None = None,
        context: str | None = None,
        timeout: Duration | None = GROUP_TIMEOUT,
        grace: Duration | None = None,
    ) -> None:
        self._timeout = None if timeout is None else to_timeout("timeout", timeout)
        self._new_publisher = _publisher_maker(
            identity,
            to_grace(grace),
            self._timeout,
            group=group,
            namespace=namespace,
            selector=selector,
            apiservers=apiservers,
            renew_interval=renew_interval,
            expected=expected,
            kubeconfig=kubeconfig,
            context=context,
        )
        # By process id, oldest first. As in `Instances`, a child keeps its parent's connections.
        self._publishers: dict[int, Publisher] = {}

    @property
    def members(self) -> list[Member] | None:
        """The members in every state, sorted by name. None while the view is not current."""
        snapshot = self._snapshot()
        return snapshot.members() if isinstance(snapshot, Current) else None

    @property
    def not_current_reason(self) -> str | None:
        """Why `members` is None."""
        if (snapshot := self._snapshot()) is None:
            return _STOPPED if self._publisher() else _NOT_ENTERED
        return None if isinstance(snapshot, Current) else str(snapshot)

    @property
    def requirements(self) -> Requirements | None:
        """What `require` has recorded for the group. None while that is not known."""
        published = self._latest()
        return published.requirements if published else None

    def changes(self) -> Changes[list[Member] | None]:
        """Yield `members` at once, and then after each change. It ends with the block."""
        return Changes(member_steps(self._entered().latest))

    def owns(self, key: str) -> bool:
        """Whether this member owns the key now. No other member does at the same moment.

        After a true answer, a join leaves the key here for `grace`. For longer work, use `claim`.
        """
        if not isinstance(key, str):
            check_key(key)
        return self._holdings().owns(key)

    def owner(self, key: str) -> Member | None:
        """The member to send this key's work to. None if there is none, or that is not known.

        The answer may be a moment old, so the member that gets the work must still claim the key.
        """
        check_key(key)
        publisher = self._entered()
        if not isinstance(group := self._snapshot(), Current):
            return None
        routes, taker = publisher.routes(group), publisher.taker
        found = taker.owner(key, routes) if taker else routes.owner(key)
        return describe(found, group.as_of) if found else None

    def claim(self, key: str, *, timeout: Duration | None = None) -> Claim:
        """For `with` or `async with`: wait until the key is ours, and keep it until the block ends.

        After `timeout`, entering raises `TimeoutError`. If the claim is lost, an async block is
        cancelled, and both kinds of block raise `KeyLost`.
        """
        check_key(key)
        return Claim(self._holdings(), key, timeout, lambda: self.not_owning_reason)

    @overload
    def run_per_key(
        self,
        keys: Keys,
        work: Callable[[str, Claim], Awaitable[object]],
        *,
        finish_within: Duration | None = None,
    ) -> Coroutine[Any, Any, None]: ...

    @overload
    def run_per_key(
        self, keys: Keys, work: Work, *, finish_within: Duration | None = None
    ) -> Any: ...

    def run_per_key(
        self, keys: Keys, work: Work, *, finish_within: Duration | None = None
    ) -> Coroutine[Any, Any, None] | None:
        """Run `work(key, claim)` for each key that we own, until we drain or the block ends.

        `keys` is a collection that may change, or a function that returns one. When a claim is
        wanted, its task has `finish_within` (by default `grace`), and is then cancelled. A task
        that ends is started again.

        A plain function runs in a thread for each key. Outside an event loop, this call then
        blocks. In every other case, await its result.
        """
        taker = self._taker()
        seconds = taker.holdings.grace
        if finish_within is not None:
            seconds = to_timeout("finish_within", finish_within, may_be_zero=True)
        runner = PerKeyRunner(taker.holdings, keys, work, seconds, taker.interval)
        taker.be_patient(seconds)
        self._holdings()
        return runner.start()

    @property
    def not_owning_reason(self) -> str | None:
        """Why this member can take no key now. If it is None, that depends only on the key."""
        taker = self._taker()
        if self._latest() is None:
            return _STOPPED
        if not (taker.holdings.takes_keys or taker.keeper.announcement.draining):
            return "it has not asked for keys yet; call owns(), claim() or run_per_key()"
        return taker.why_no_share()

    def ownership_changes(self) -> Changes[None]:
        """Yield at once, and then whenever `owns()` may have changed. It ends with the block."""
        return Changes(ownership_steps(self._holdings()))

    def metrics(self) -> "Collector":
        """The series of `run`. Register the result in a prometheus-client registry."""
        from lease_identity.library.group_metrics import GroupMetrics

        return GroupMetrics(self._publisher)

    def __enter__(self) -> Self:
        enter(self._start(), self._timeout, self._why_late)
        return self

    def __exit__(self, *_: object) -> None:
        leave(self._entered().thread)

    async def __aenter__(self) -> Self:
        await enter_async(self._start(), self._timeout, self._why_late)
        return self

    async def __aexit__(self, *_: object) -> None:
        await leave_async(self._entered().thread)

    def _start(self) -> ManagerThread:
        if (publisher := self._publisher()) is not None and not publisher.thread.stopped:
            raise RuntimeError("this Group is already entered; create another Group")
        publisher = self._publishers[os.getpid()] = self._new_publisher()
        publisher.thread.start()
        return publisher.thread

    def _publisher(self) -> Publisher | None:
        return self._publishers.get(os.getpid()) or next(
            reversed(self._publishers.copy().values()), None
        )

    def _entered(self) -> Publisher:
        if (publisher := self._publisher()) is None:
            raise RuntimeError(_NOT_ENTERED)
        return publisher

    def _latest(self) -> Published | None:
        return publisher.latest() if (publisher := self._publisher()) else None

    def _snapshot(self) -> Snapshot | None:
        published = self._latest()
        return still(published.snapshot, monotonic()) if published else None

    def _taker(self) -> KeyTaker:
        if (taker := self._entered().taker) is None:
            raise RuntimeError("this Group only reads; use Group(identity=me) to own keys")
        return taker

    def _holdings(self) -> Holdings:
        if not (holdings := self._taker().holdings).takes_keys:
            holdings.take_keys()
        return holdings

    def _why_late(self) -> str:
        error = self._entered().reflector.list_retries.error
        waited = format_duration(self._timeout or 0)
        return f"cannot list the Leases within {waited}: {error or 'the API has not answered'}"


def _settings_of_holder(holder: HolderSettings, keywords: Mapping[str, Any]) -> ExpectedSettings:
    """Members that read different Leases could own the same key."""
    given = {**keywords, "apiservers": keywords["apiservers"] or None}
    expected = given.pop("expected")
    if given["renew_interval"] is not None:
        given["renew_interval"] = to_seconds("renew_interval", given["renew_interval"])
    own = {key: getattr(holder, key) for key in GroupSettings.declared}
    for key, value in given.items():
        if value not in (None, own.get(key)):
            raise SettingError(key, "the identity decides this; remove this setting, or identity")
    return ExpectedSettings(**own, expected=expected)


def to_grace(grace: Duration | None) -> float | None:
    return None if grace is None else to_timeout("grace", grace, may_be_zero=True)


def _publisher_maker(
    identity: BaseIdentity | None, grace: float | None, timeout: float | None, **keywords: Any
) -> Callable[[], Publisher]:
    if identity is None:
        if grace is not None:
            raise SettingError("grace", "only a member owns keys; add identity, or remove this")
        settings = ExpectedSettings.where_set(**keywords)
        _, load_cluster = load_now_and_later(ClusterSettings.where_set(**keywords))
        return lambda: group_publisher(load_cluster(), settings)

    if not isinstance(identity, BaseIdentity):
        raise SettingError("identity", f"{quoted(identity)} is not an Identity")
    instances = instances_of(identity)
    settings = _settings_of_holder(instances.current.heartbeat.settings, keywords)

    def new_publisher() -> Publisher:
        if not (holder := instances.current).thread.running:
            raise RuntimeError("enter the Identity first, and then its Group")
        return group_publisher(holder.cluster, settings, holder, grace, timeout)

    return new_publisher
