"""`wait`: lists a group again and again, until its members meet the conditions.

It does not watch. A verdict on one LIST was true at one moment, and a watch cannot promise that.
"""

import asyncio
import math
from collections.abc import Callable

from lease_identity.gate.rules import Verdict, WaitResult, WaitTimeout, judge
from lease_identity.gate.settings import Conditions
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.settings import DEADLINE
from lease_identity.lease.durations import format_duration
from lease_identity.pods.expected import ExpectedCounts
from lease_identity.pods.rules.expected import NoExpected
from lease_identity.pods.settings import Expected
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until
from lease_identity.runtime.text import some_of
from lease_identity.view.hints import NamespaceState, namespace_state, why_empty
from lease_identity.view.listing import NoCount, as_listed
from lease_identity.view.reflector import Reflector

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.2, 1.0


class Gate:
    def __init__(
        self, cluster: Cluster, conditions: Conditions, deadline: float = DEADLINE
    ) -> None:
        self._cluster = cluster
        self._conditions = conditions
        # The same view for every LIST, so that it can give members time to renew after an outage.
        self._reflector = Reflector(cluster, conditions.scope, deadline)
        self._view = self._reflector.main_view
        self._expected = ExpectedCounts(
            cluster, self._reflector.views, conditions.expectation, deadline=deadline
        )
        self._had_members = False
        self._why_empty: str | None = None

    async def wait(self, report: Callable[[str], None]) -> WaitResult:
        """`report` is told what we wait for, whenever that changes.

        At the timeout this raises `WaitTimeout`, or `ApiError` if the last check could not be made.
        """
        try:
            return await self._poll(report)
        finally:
            for runnable in (self._reflector, *self._expected.runnables):
                await runnable.close()

    async def _poll(self, report: Callable[[str], None]) -> WaitResult:
        timeout = self._conditions.timeout
        ends_at, reported = monotonic() + timeout, None
        while True:
            if (began_at := monotonic()) >= ends_at:
                self._why_empty = None  # Finding it is costly, but the final message must be true.
            try:
                verdict = await self._check_within(
                    ends_at + DEADLINE - began_at if timeout else None
                )
            except ApiError as error:
                # If the clocks disagree, even a single check needs more than one LIST.
                if monotonic() >= ends_at and (timeout or not self._is_in_doubt(error)):
                    raise
                obstacles = [str(error)]
            else:
                if not (obstacles := verdict.obstacles):
                    return verdict.result
                if monotonic() >= ends_at:
                    raise _timeout(verdict, timeout)
            if obstacles != reported:
                reported = obstacles
                report(some_of(obstacles, separator="; "))
            next_at = began_at + self._period()
            await sleep_until(min(next_at, ends_at) if timeout else next_at)

    def _period(self) -> float:
        seconds = timing.COMMAND_POLL * self._view.store.shortest_interval
        return min(_LONGEST_POLL_SECONDS, max(_SHORTEST_POLL_SECONDS, seconds))

    def _is_in_doubt(self, error: ApiError) -> bool:
        return isinstance(error, NoCount) and self._view.doubt is not None

    async def _check_within(self, seconds: float | None) -> Verdict:
        try:
            async with asyncio.timeout(seconds):
                return await self._cluster.login.patiently(self._check)
        except TimeoutError:
            raise ApiError("the API has not answered") from None

    async def _check(self) -> Verdict:
        view, scope, auto = self._view, self._reflector.scope, self._expected.setting.auto
        began_at = monotonic()
        await self._list()
        members = as_listed(view).members()
        # A `wait` that only counts must work with the permissions that release 0.2 asked for.
        count = self._expected.judge(view.key, began_at, trust_zero=True)
        expected = count if isinstance(count, Expected) else None
        self._had_members |= bool(members)
        exists = self._had_members or (auto and expected is not None)
        if exists and not members:
            state = await namespace_state(self._cluster, scope.namespace)
            exists = state not in (NamespaceState.MISSING, NamespaceState.TERMINATING)
        verdict = judge(self._conditions, members, expected, exists=exists)
        if warning := scope.selector_warning(each.group for each in members):
            verdict.problems.append(warning)
        if not exists:
            self._why_empty = self._why_empty or await why_empty(self._cluster, scope)
            verdict.problems.append(self._why_empty)
        elif isinstance(count, NoExpected):
            verdict.problems.append(count.why)
        return verdict

    async def _list(self) -> None:
        views, work = self._reflector.views, "read the workloads"
        before = views.progress.as_of
        try:
            if self._expected.reads_workloads:
                await self._expected.list_once()
                if self._expected.error is not None:
                    raise self._expected.error
            work = "list the Leases"
            await self._reflector.list_once()  # Last, so that the verdict is as recent as possible.
        except ApiError as error:
            views.progress.list_failed(monotonic())
            raise ApiError(f"cannot {work}: {error}", error.status) from None
        # An outage that is short in our intervals can be long enough to make a faster member stale.
        long = max(timing.API_QUIET * self._view.store.shortest_interval, 3 * self._period())
        if self._conditions.counts and long < views.progress.as_of - before < math.inf:
            views.note_gap(self._reflector.clock.instant())


def _timeout(verdict: Verdict, timeout: float) -> WaitTimeout:
    when = f" after {format_duration(timeout)}" if timeout else ""
    message = "\n  ".join([f"the conditions do not hold{when}:", *verdict.obstacles])
    return WaitTimeout(message, [each.member for each in verdict.blockers])
