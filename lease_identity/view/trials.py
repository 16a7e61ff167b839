"""Sends the dry-run renewals that `rules/trials.py` asks for."""

import asyncio
import contextlib
from collections import defaultdict
from datetime import UTC, datetime

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, is_changed_or_gone
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.resources import page_deadline
from lease_identity.kube.rules import retry_delay
from lease_identity.lease.lease import micro_time
from lease_identity.runtime import timing
from lease_identity.runtime.clock import chance, monotonic
from lease_identity.runtime.manager import Runnable
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.trials import Trials, needs_trial
from lease_identity.view.rules.view import View

# A webhook may hang until the deadline. So one namespace, and all that fail, get only a part.
_CONCURRENCY, _PART = 6, 2
_MANY_FAILURES = 10  # Enough for the longest wait, which a second failure already gets.
_SHORTEST_PAUSE_SECONDS = 0.05


async def passes_trial(
    leases: LeaseClient, reflector: Reflector, view: View, observed: ObservedLease
) -> bool:
    """Send a trial if the Lease needs one, and tell its view."""
    if (trials := view.trials) is None or not needs_trial(observed):
        return True
    # A Role for one namespace need not allow `patch`.
    send = leases.patch_on_trial if reflector.scope.all_namespaces else leases.update_on_trial
    try:
        await send(observed.lease, micro_time(datetime.now(UTC)))
    except ApiError as error:
        failures = _MANY_FAILURES if trials.refusal else 1
        wait = retry_delay(failures, reflector.interval, error.retry_after, chance())
        problem = None if is_changed_or_gone(error) else str(error)
        trials.failed(observed, problem, monotonic(), wait)
        return False
    else:
        trials.passed(observed, monotonic())
        return True
    finally:
        reflector.views.update(view, reflector.clock.instant())
        reflector.changed.notify()


class TrialRenewals(Runnable):
    name = "trial renewals"

    def __init__(self, cluster: Cluster, reflector: Reflector) -> None:
        super().__init__(reflector.interval)
        self._reflector = reflector
        self._views = reflector.views
        self._leases = LeaseClient(cluster, None, page_deadline(self.interval), _CONCURRENCY)
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._slots_of_failing = asyncio.Semaphore(_PART)
        self._slots_in: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_PART))
        self._failing: set[str] = set()  # Namespaces.
        self._busy: set[View] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                now = self.mark_alive()
                next_at = now + timing.TRIAL_POLL * self.interval
                if not self._busy:
                    self._slots_in.clear()
                    self._failing.clear()
                for view in self._views if self._views.ready_for_trials(now) else ():
                    if (trials := view.trials) is None or view in self._busy:
                        continue
                    if due := trials.due(now):
                        self._busy.add(view)
                        tasks.create_task(self._try_all(view, trials, due))
                    else:
                        next_at = min(next_at, trials.next_at)
                await self._reflector.listed.wait(max(next_at, now + _SHORTEST_PAUSE_SECONDS))

    async def close(self) -> None:
        await self._leases.api.close()

    async def _try_all(self, view: View, trials: Trials, due: list[ObservedLease]) -> None:
        namespace = view.key.namespace
        for name in [each.lease.name for each in due]:
            async with self._slots_in[namespace], self._lane(namespace, trials), self._slots:
                now, observed = monotonic(), view.store.leases.get(name)
                if not self._views.ready_for_trials(now):
                    break
                if observed is None or trials.due_at(observed) > now:
                    continue
                if not await passes_trial(self._leases, self._reflector, view, observed):
                    self._failing.add(namespace)
        self._busy.remove(view)

    def _lane(self, namespace: str, trials: Trials) -> contextlib.AbstractAsyncContextManager[None]:
        failing = trials.refusal is not None or namespace in self._failing
        return self._slots_of_failing if failing else contextlib.nullcontext()
