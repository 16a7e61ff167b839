"""Asks the API whether Leases can be renewed in each namespace in which we see no renewal."""

import asyncio
import contextlib
import math
from datetime import UTC, datetime
from http import HTTPStatus

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.rules import retry_delay
from lease_identity.lease.lease import Lease, micro_time
from lease_identity.runtime import timing
from lease_identity.runtime.clock import chance, monotonic
from lease_identity.runtime.manager import Runnable
from lease_identity.view.reflector import Reflector

# A webhook may hang until the deadline. The namespaces that fail get only some of the connections.
_CONCURRENCY, _CONCURRENCY_OF_FAILING = 6, 2
_MOST_TRIES = 3
_MANY_FAILURES = 10  # Enough for the longest wait, which a second failure already gets.


class TrialRenewals(Runnable):
    name = "trial renewals"

    def __init__(self, cluster: Cluster, reflector: Reflector) -> None:
        super().__init__(reflector.interval)
        self._reflector = reflector
        self._views = reflector.views
        deadline = timing.REQUEST_DEADLINE * self.interval
        self._leases = LeaseClient(cluster, None, deadline, _CONCURRENCY)
        self._slots = asyncio.Semaphore(_CONCURRENCY)
        self._slots_of_failing = asyncio.Semaphore(_CONCURRENCY_OF_FAILING)
        self._in_flight: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                now, next_at = self.mark_alive(), math.inf
                for namespace, proof in self._views.proofs.items():
                    if (due_at := proof.trial_at()) > now:
                        next_at = min(next_at, due_at)
                    elif namespace not in self._in_flight:
                        self._in_flight.add(namespace)
                        tasks.create_task(self._test(namespace, failing=bool(proof.problem)))
                await asyncio.sleep(min(next_at - now, timing.TRIAL_POLL * self.interval))

    async def close(self) -> None:
        await self._leases.api.close()

    async def _test(self, namespace: str, *, failing: bool) -> None:
        async with self._slots_of_failing if failing else contextlib.nullcontext(), self._slots:
            proof = self._views.proofs.get(namespace)
            try:
                if proof is not None and proof.trial_at() <= monotonic():
                    await self._renew_one(namespace)
            except ApiError as error:
                failures = _MANY_FAILURES if failing else 1
                delay = retry_delay(failures, self.interval, error.retry_after, chance())
                if proof is not None:
                    proof.failed(str(error), monotonic() + delay)
            finally:
                self._in_flight.discard(namespace)

    async def _renew_one(self, namespace: str) -> None:
        if not (leases := self._candidates(namespace)):
            self._views.nothing_to_test(namespace, self._reflector.clock.instant())
            return
        for tries, lease in enumerate(leases, 1):
            sent_at = monotonic()
            try:
                await self._leases.renew_on_trial(lease, micro_time(datetime.now(UTC)))
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND or tries == len(leases):
                    raise
            else:
                self._views.trial_succeeded(namespace, sent_at, self._reflector.clock.instant())
                return

    def _candidates(self, namespace: str) -> list[Lease]:
        """More than one, because a Lease may be deleted just before we try it."""
        found: list[Lease] = []
        for view in self._views.views_in(namespace):
            for observed in view.store.leases.values() if view.store.annotated else ():
                if observed.lease.annotated:
                    found.append(observed.lease)
                if len(found) == _MOST_TRIES:
                    return found
        return found
