"""Only the owner may use kopf's record of an object: its progress, its last state, its finalizer.

For each event, kopf runs one *cycle*. It fetches the last state, fetches the progress, calls the
handlers, stores both, and calls `touch` just before it sends its patch. The storages here wrap the
operator's own. To any other replica, they say that every handler is delayed, and store nothing.
"""

import asyncio
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime

import kopf

from lease_identity.operator.sharding.replica import Replica, key_of
from lease_identity.operator.sharding.rules import without_overdue_time
from lease_identity.ownership.claim import Claim

_DELAYED = kopf.ProgressRecord(delayed="9000-01-01T00:00:00+00:00")
# An idle worker still counts against `worker_limit`, and each replica gets every object's events.
_LONGEST_IDLE_SECONDS = 0.002
# A daemon that needs more turns of the event loop than kopf allows delays a deletion by a minute.
_MORE_TURNS_TO_EXIT = 30

current_cycle: ContextVar["Cycle"] = ContextVar("lease_identity_cycle")


class Cycle:
    def __init__(self, replica: Replica, body: kopf.Body) -> None:
        self.claim: Claim | None = None
        self.has_run_a_handler = False
        self.deletion_handlers: set[str] = set()
        self._replica, self._body = replica, body
        self._is_ours: bool | None = None
        self._is_put_off = False

    @property
    def is_ours(self) -> bool:
        if self._is_ours is None:
            self._is_ours = self._replica.may_change(self._body)
        return self._is_ours

    @property
    def is_lost(self) -> bool:
        return self.claim is not None and self.claim.lost

    def keep(self) -> Claim | None:
        """Keep the key until kopf has sent its patch. None if the key is not ours."""
        if self.is_ours and self.claim is None and self._replica.may_change(self._body):
            self.claim = self._replica.claim(key_of(self._body))
            if self.claim is not None and (worker := asyncio.current_task()):
                worker.add_done_callback(self.end)
        self._is_ours = self.is_ours and self.claim is not None and not self.is_lost
        return self.claim if self._is_ours else None

    def may_write(self) -> bool:
        """If not, the work is left for the owner."""
        if self.keep() is None:
            self.put_off()
        return self.is_ours

    def put_off(self) -> None:
        self._is_ours = False
        if not self._is_put_off:
            self._is_put_off = True
            self._replica.touch_when_ours(self._body)

    def end(self, _: object = None) -> None:
        """The patch has been sent when the next cycle begins, or when kopf's worker ends."""
        if self.claim is not None:
            self._replica.release(self.claim)
            if worker := asyncio.current_task():
                worker.remove_done_callback(self.end)


class OwnersDiffBase(kopf.DiffBaseStorage):
    def __init__(self, inner: kopf.DiffBaseStorage, replica: Replica) -> None:
        super().__init__()
        self.inner, self._replica = inner, replica

    def fetch(self, *, body: kopf.Body) -> kopf.BodyEssence | None:
        check_storages(self._replica.settings)
        if earlier := current_cycle.get(None):
            earlier.end()
        self._replica.begin_cycle(body)
        current_cycle.set(Cycle(self._replica, body))
        return self.inner.fetch(body=body)

    def build(
        self, *, body: kopf.Body, extra_fields: Iterable[kopf.FieldSpec] | None = None
    ) -> kopf.BodyEssence:
        return self.inner.build(body=body, extra_fields=extra_fields)

    def store(self, *, body: kopf.Body, patch: kopf.Patch, essence: kopf.BodyEssence) -> None:
        if current_cycle.get().may_write():
            self.inner.store(body=body, patch=patch, essence=essence)


class OwnersProgress(kopf.ProgressStorage):
    def __init__(self, inner: kopf.ProgressStorage, replica: Replica) -> None:
        super().__init__()
        self.inner, self.replica = inner, replica

    def fetch(self, *, key: kopf.HandlerId, body: kopf.Body) -> kopf.ProgressRecord | None:
        if not (cycle := current_cycle.get()).is_ours:
            return _DELAYED
        if (record := self.inner.fetch(key=key, body=body)) is None:
            return None
        if record.get("purpose") == kopf.Reason.DELETE:
            cycle.deletion_handlers.add(key)
        return without_overdue_time(record, datetime.now(UTC))

    def store(
        self,
        *,
        key: kopf.HandlerId,
        record: kopf.ProgressRecord,
        body: kopf.Body,
        patch: kopf.Patch,
    ) -> None:
        if not (cycle := current_cycle.get()).may_write():
            patch.fns.append(_change_nothing)
            return
        if record.get("purpose") == kopf.Reason.DELETE:
            cycle.deletion_handlers.add(key)
        self.inner.store(key=key, record=record, body=body, patch=patch)

    def purge(self, *, key: kopf.HandlerId, body: kopf.Body, patch: kopf.Patch) -> None:
        # Removing the finalizer can fail. The next owner must then see that the handler has run.
        cycle = current_cycle.get()
        if key not in cycle.deletion_handlers and cycle.may_write():
            self.inner.purge(key=key, body=body, patch=patch)

    def touch(self, *, body: kopf.Body, patch: kopf.Patch, value: str | None) -> None:
        cycle = current_cycle.get()
        if value is not None:  # After a delay. It only makes kopf look at the object again.
            self.inner.touch(body=body, patch=patch, value=value)
        elif cycle.is_lost:  # The new owner may already be further.
            patch.clear()
            patch.fns.append(_change_nothing)
            cycle.put_off()
        else:
            if patch.fns:
                self._check_transformations(patch, cycle)
            if len(patch) and cycle.claim and cycle.is_ours:  # It removes the last touch.
                self.inner.touch(body=body, patch=patch, value=None)

    def _check_transformations(self, patch: kopf.Patch, cycle: Cycle) -> None:
        """After a conflict, kopf repeats them in the next cycle, and calls no change handler there.

        If they then change nothing, no further event comes. We know them by our own function.
        """
        is_repeated, is_ours = _change_nothing in patch.fns, cycle.keep() is not None
        if is_repeated and not (is_ours and patch.as_json_patch()):
            cycle.put_off()
        if not is_ours:
            _protect_finalizer(patch, self.replica.settings.persistence.finalizer, cycle)
        patch.fns.append(_change_nothing)

    def clear(self, *, essence: kopf.BodyEssence) -> kopf.BodyEssence:
        check_storages(self.replica.settings)
        return self.inner.clear(essence=essence)

    def flush(self) -> None:
        self.inner.flush()


def _change_nothing(_: kopf.RawBody) -> None:
    """With this in its patch, kopf sends no request, and does not wait for a delayed handler."""


def _protect_finalizer(patch: kopf.Patch, finalizer: str, cycle: Cycle) -> None:
    """Undo only what kopf does to it. A handler that is not sharded may have other changes."""
    before: list[str] = []

    def remember(body: kopf.RawBody) -> None:
        before[:] = body["metadata"].get("finalizers", [])

    def restore(body: kopf.RawBody) -> None:
        after = body["metadata"].pop("finalizers", [])
        if (finalizer in before) != (finalizer in after):
            cycle.put_off()
            after = [each for each in after if each != finalizer]
            if finalizer in before:
                after.insert(before.index(finalizer), finalizer)
        if after:
            body["metadata"]["finalizers"] = after

    patch.fns[:] = [remember, *patch.fns, restore]


def adapt_settings(replica: Replica) -> None:
    persistence, queueing = replica.settings.persistence, replica.settings.queueing
    persistence.progress_storage = OwnersProgress(persistence.progress_storage, replica)
    persistence.diffbase_storage = OwnersDiffBase(persistence.diffbase_storage, replica)
    queueing.idle_timeout = min(queueing.idle_timeout, _LONGEST_IDLE_SECONDS)
    if (background := replica.settings.background).instant_exit_zero_time_cycles is not None:
        background.instant_exit_zero_time_cycles += _MORE_TURNS_TO_EXIT


def check_storages(settings: kopf.OperatorSettings) -> None:
    """kopf may try a startup handler again after ours has ended. Only an exit stores nothing."""
    progress, diffbase = (
        settings.persistence.progress_storage,
        settings.persistence.diffbase_storage,
    )
    if not (isinstance(progress, OwnersProgress) and isinstance(diffbase, OwnersDiffBase)):
        raise SystemExit(
            "handlers cannot be sharded: kopf's storage was replaced after the start; "
            "set it in a startup handler that succeeds at its first try"
        )


def unwrap_storages(settings: kopf.OperatorSettings) -> None:
    """A program may use the same settings for its next run."""
    persistence = settings.persistence
    if isinstance(persistence.progress_storage, OwnersProgress):
        persistence.progress_storage = persistence.progress_storage.inner
    if isinstance(persistence.diffbase_storage, OwnersDiffBase):
        persistence.diffbase_storage = persistence.diffbase_storage.inner
