"""`wait`: lists a group again and again, until it meets the conditions.

It does not watch. A verdict on one LIST was true at one moment, and a watch cannot promise that.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lease_identity.gate.census import CensusTaker, own_pod
from lease_identity.gate.rules.lineup import Census, Lineup
from lease_identity.gate.rules.verdict import Verdict, WaitResult, WaitTimeout, judge
from lease_identity.gate.settings import Conditions
from lease_identity.hold.record import RecordError
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.settings import DEADLINE
from lease_identity.lease.durations import format_duration
from lease_identity.pods.rules.expected import NoExpected
from lease_identity.pods.settings import Expected
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until
from lease_identity.runtime.text import some_of
from lease_identity.view.hints import NamespaceState, namespace_state, why_empty
from lease_identity.view.listing import NoCount, as_listed
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.snapshot import Current

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.2, 1.0
# The API gets a rest between two LISTs of a large group.
_REST_SECONDS_PER_OBJECT, _LONGEST_REST_SECONDS = 0.002, 2.0
_LONGEST_LINE = 160

T = TypeVar("T")


async def ask_within(cluster: Cluster, seconds: float | None, ask: Callable[[], Awaitable[T]]) -> T:
    """Raises `ApiError` if that takes longer."""
    try:
        async with asyncio.timeout(seconds):
            return await cluster.login.patiently(ask)
    except TimeoutError:
        raise ApiError("the API has not answered") from None


class Gate:
    def __init__(
        self, cluster: Cluster, conditions: Conditions, deadline: float = DEADLINE
    ) -> None:
        self._cluster = cluster
        self._conditions = conditions
        # The same view for every LIST, so that it can give members time to renew after an outage.
        self._reflector = Reflector(cluster, conditions.scope, deadline)
        self._view = self._reflector.main_view
        self._taker = CensusTaker(cluster, conditions, deadline)
        self._own_pod = own_pod(conditions)
        self._had_members = False
        self._why_empty: str | None = None
        self._rested_at = -math.inf
        self._round_seconds = 0.0  # The last LISTs, and the rest after them.

    async def wait(self, report: Callable[[str], None]) -> WaitResult:
        """`report` is told what we wait for, whenever that changes.

        At the timeout this raises `WaitTimeout`, or `ApiError` if the last check could not be made.
        """
        try:
            return await self._poll(report)
        finally:
            await self._close()

    async def _close(self) -> None:
        await self._reflector.close()
        await self._taker.close()

    async def _poll(self, report: Callable[[str], None]) -> WaitResult:
        timeout = self._conditions.timeout
        ends_at, reported = monotonic() + timeout, None
        while True:
            if (began_at := monotonic()) >= ends_at:
                self._why_empty = None  # Finding it is costly, but the final message must be true.
            try:
                patience = ends_at + DEADLINE + 2 * self._round_seconds - began_at
                verdict = await ask_within(
                    self._cluster, patience if timeout else None, self._attempt
                )
            except RecordError:
                raise
            except ApiError as error:
                # If the clocks disagree, even a single check needs more than one LIST.
                if monotonic() >= ends_at and (timeout or not self._is_in_doubt(error)):
                    raise
                obstacles = [str(error)]
            else:
                if not (obstacles := verdict.obstacles):
                    self._taker.warn_if_blind()
                    return verdict.result
                if monotonic() >= ends_at:
                    raise _timeout(verdict, timeout)
            if obstacles != reported:
                reported = obstacles
                for line in _lines(obstacles):
                    report(line)
            next_at = began_at + self._period()
            await sleep_until(min(next_at, ends_at) if timeout else next_at)

    def _period(self) -> float:
        seconds = timing.COMMAND_POLL * self._view.store.shortest_interval
        return min(_LONGEST_POLL_SECONDS, max(_SHORTEST_POLL_SECONDS, seconds))

    def _is_in_doubt(self, error: ApiError) -> bool:
        return isinstance(error, NoCount) and self._view.doubt is not None

    async def _attempt(self) -> Verdict:
        return await self._check()

    async def _check(self) -> Verdict:
        while True:
            census = await self._list()
            group = as_listed(self._view)
            lineup = Lineup(group, census, self._cluster.clock.server_time(), self._own_pod)
            if not self._taker.was_enough(group, census, lineup):
                continue
            verdict = await self._judge(group, census, lineup)
            if verdict.obstacles or not self._taker.has_skipped:
                return verdict
            self._taker.look_everywhere()  # The Role may have come after its Job.

    async def _judge(self, group: Current, census: Census, lineup: Lineup) -> Verdict:
        scope, setting = self._reflector.scope, self._conditions.expectation
        count: Expected | NoExpected | None = setting.fixed
        if setting.auto:
            pods = [pod for pod in lineup.may_run if (pod.namespace, pod.group) == self._view.key]
            count = census.counted.expected(self._view.key, pods)
        expected = count if isinstance(count, Expected) else None
        self._had_members |= bool(group.leases)
        exists = self._had_members or (setting.auto and expected is not None)
        if exists and not group.leases:
            state = await namespace_state(self._cluster, scope.namespace)
            exists = state not in (NamespaceState.MISSING, NamespaceState.TERMINATING)
        verdict = judge(self._conditions, group, lineup, expected, exists=exists)
        if warning := scope.selector_warning(each.group for each in verdict.result.members):
            verdict.problems.append(warning)
        if verdict.problems and not exists:
            self._why_empty = self._why_empty or await why_empty(self._cluster, scope)
            verdict.problems.append(self._why_empty)
        elif verdict.problems and isinstance(count, NoExpected):
            verdict.problems.append(count.why)
        return verdict

    async def _rest(self) -> None:
        await sleep_until(self._rested_at)

    async def _list(self) -> Census:
        await self._rest()
        views, began_at = self._reflector.views, monotonic()
        before, usual = views.progress.as_of, max(self._period(), self._round_seconds)
        try:
            census = await self._taker.take()
            await self._list_leases()  # Last, so that the verdict is as recent as possible.
        except ApiError:
            views.progress.list_failed(monotonic())
            raise
        size = max(len(census), len(self._view.store.leases))
        self._rested_at = monotonic() + min(_LONGEST_REST_SECONDS, _REST_SECONDS_PER_OBJECT * size)
        self._round_seconds = self._rested_at - began_at
        # An outage that is short in our intervals can be long enough to make a faster member stale.
        long = max(timing.API_QUIET * self._view.store.shortest_interval, 3 * usual)
        uses_silence = self._conditions.counts or self._conditions.assume_gone_after is not None
        if uses_silence and long < views.progress.as_of - before < math.inf:
            views.note_gap(self._reflector.clock.instant())
        return census

    async def _list_leases(self) -> None:
        try:
            await self._reflector.list_once()
        except ApiError as error:
            raise ApiError(f"cannot list the Leases: {error}", error.status) from None


def _lines(obstacles: list[str]) -> list[str]:
    """One line for all if that is short, and otherwise one for each."""
    if len(line := some_of(obstacles, separator="; ")) <= _LONGEST_LINE:
        return [line]
    return some_of(obstacles, separator="\n").split("\n")


def _timeout(verdict: Verdict, timeout: float) -> WaitTimeout:
    when = f" after {format_duration(timeout)}" if timeout else ""
    message = "\n  ".join([f"the conditions do not hold{when}:", *verdict.obstacles])
    return WaitTimeout(message, [each.member for each in verdict.blockers])
