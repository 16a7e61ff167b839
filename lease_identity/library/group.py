"""`Group`: a live view of one group, and the keys that this member owns."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from lease_identity.hold.settings import HolderSettings
from lease_identity.kube.cluster import StrPath
from lease_identity.lease.durations import format_duration
from lease_identity.library.group_run import GroupRun, member_run, reader_run
from lease_identity.library.holding import load_now_and_later
from lease_identity.library.identity import Holder, holding_of
from lease_identity.library.publisher import DRAINING, Changes, member_steps, ownership_steps
from lease_identity.pods.settings import make_expectation
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.manager_thread import (
    ManagerThread,
    enter,
    enter_async,
    leave,
    leave_async,
)
from lease_identity.runtime.settings import (
    DEFAULT_RENEW_INTERVAL,
    Duration,
    SettingError,
    to_seconds,
    to_timeout,
)
from lease_identity.runtime.text import quoted
from lease_identity.view.rules.member import Member
from lease_identity.view.rules.scope import Scope
from lease_identity.view.settings import make_scope, read_scope

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

_STOPPED = "the Group has stopped"
_NOT_ENTERED = "this Group has not been entered; use it in a `with` or `async with` block"


class Group:
    """Follows one group while a `with` or `async with` block runs. Any thread may use it.

    With an `identity` that is entered, this is that identity's group, and the member takes part in
    `owns()`. Without one it only reads, and the keywords are those of `list_members`.

    Entering waits for the first LIST, or raises `TimeoutError` after `timeout` (None waits
    forever). Inside the block, API failures do not raise: the view stops being current instead.
    """

    def __init__(
        self,
        *,
        identity: Holder | None = None,
        group: str | None = None,
        namespace: str | None = None,
        selector: str | None = None,
        apiservers: bool = False,
        renew_interval: Duration | None = None,
        expected: int | str | None = None,
        kubeconfig: StrPath | None = None,
        context: str | None = None,
        timeout: Duration | None = 30.0,
    ) -> None:
        self._timeout = None if timeout is None else to_timeout("timeout", timeout)
        self._new_run = _run_maker(identity, dict(locals()))
        # By process id, oldest first. As in `Holding`, a child must keep its parent's connections.
        self._runs: dict[int, GroupRun] = {}

    @property
    def members(self) -> list[Member] | None:
        """The members in every state, sorted by name. None while the view is not current."""
        snapshot = (run := self._run()) and run.latest()
        return snapshot.members() if snapshot else None

    @property
    def not_current_reason(self) -> str | None:
        """Why `members` is None."""
        if (run := self._run()) is None:
            return _NOT_ENTERED
        return snapshot.why_not_current() if (snapshot := run.latest()) else _STOPPED

    def changes(self) -> Changes[list[Member] | None]:
        """Yield `members` at once, and then after each change. It ends with the block."""
        return Changes(member_steps(self._entered_run().latest))

    def owns(self, key: str) -> bool:
        """Whether this member owns the key now. No other member does at the same moment.

        A member owns nothing for its first 4 or 5 intervals.

        This is not fencing: a process that is paused between this call and its action acts late.
        """
        if not isinstance(key, str):
            raise TypeError(f"a key must be text, not {type(key).__name__}")
        run = self._run_with_keys()
        share, heartbeat = run.publisher.snapshot.share, run.publisher.heartbeat
        # What can end at any moment is checked last.
        return (
            share.includes(key)
            and not (run.thread.stopped or heartbeat is None or heartbeat.announcement.draining)
            and monotonic() <= share.until
        )

    @property
    def not_owning_reason(self) -> str | None:
        """Why this member can own no key now. If it is None, `owns()` depends only on the key."""
        run = self._run_with_keys()
        if (snapshot := run.latest()) is None:
            return _STOPPED
        if run.publisher.heartbeat and run.publisher.heartbeat.announcement.draining:
            return DRAINING
        has_lapsed = monotonic() > snapshot.share.until
        return snapshot.no_share or ("a renewal or a LIST is late" if has_lapsed else None)

    def ownership_changes(self) -> Changes[None]:
        """Yield at once, and then whenever `owns()` may have changed. It ends with the block."""
        return Changes(ownership_steps(self._run_with_keys().latest))

    def metrics(self) -> "Collector":
        """The series of `run`. Register the result in a prometheus-client registry."""
        from lease_identity.library.group_metrics import GroupMetrics

        return GroupMetrics(self._run)

    def __enter__(self) -> Self:
        enter(self._start(), self._timeout, self._why_late)
        return self

    def __exit__(self, *_: object) -> None:
        leave(self._entered_run().thread)

    async def __aenter__(self) -> Self:
        await enter_async(self._start(), self._timeout, self._why_late)
        return self

    async def __aexit__(self, *_: object) -> None:
        await leave_async(self._entered_run().thread)

    def _start(self) -> ManagerThread:
        if (run := self._run()) is not None and not run.thread.stopped:
            raise RuntimeError("this Group is already entered; create another Group")
        run = self._runs[os.getpid()] = self._new_run()
        run.thread.start()
        return run.thread

    def _run(self) -> GroupRun | None:
        return self._runs.get(os.getpid()) or next(reversed(self._runs.copy().values()), None)

    def _entered_run(self) -> GroupRun:
        if (run := self._run()) is None:
            raise RuntimeError(_NOT_ENTERED)
        return run

    def _run_with_keys(self) -> GroupRun:
        if not (run := self._entered_run()).publisher.take_keys():
            raise RuntimeError("this Group only reads; use Group(identity=me) to own keys")
        return run

    def _why_late(self) -> str:
        error = self._entered_run().publisher.reflector.list_retries.error
        waited = format_duration(self._timeout or 0)
        return f"cannot list the Leases within {waited}: {error or 'the API has not answered'}"


def _run_maker(identity: Holder | None, keywords: Mapping[str, Any]) -> Callable[[], GroupRun]:
    if identity is None:
        interval = keywords["renew_interval"]
        interval = DEFAULT_RENEW_INTERVAL if interval is None else interval
        scope = read_scope({**keywords, "renew_interval": interval})
        expectation = make_expectation(keywords["expected"], scope)
        _, load_cluster = load_now_and_later(keywords["kubeconfig"], keywords["context"])
        return lambda: reader_run(load_cluster(), scope, expectation)

    if not isinstance(identity, Holder):
        raise SettingError("identity", f"{quoted(identity)} is not an Identity")
    holding = holding_of(identity)
    scope = _scope_of_holder(holding.run.heartbeat.claim.settings, keywords)
    expectation = make_expectation(keywords["expected"], scope)

    def new_run() -> GroupRun:
        if not (holder := holding.run).thread.running:
            raise RuntimeError("enter the Identity first, and then its Group")
        return member_run(holder, scope, expectation)

    return new_run


def _scope_of_holder(settings: HolderSettings, keywords: Mapping[str, Any]) -> Scope:
    """Members that read different Leases could own the same key."""
    given = {
        key: keywords[key] for key in ("group", "namespace", "selector", "kubeconfig", "context")
    }
    given["apiservers"] = keywords["apiservers"] or None
    if (interval := keywords["renew_interval"]) is not None:
        given["renew_interval"] = to_seconds("renew_interval", interval)
    for key, value in given.items():
        if value not in (None, getattr(settings, key, None)):
            raise SettingError(key, "the identity decides this; remove this setting, or identity")
    return make_scope(
        namespace=settings.namespace, group=settings.group, renew_interval=settings.renew_interval
    )
