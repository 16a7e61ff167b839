"""The decorator, and how each kind of handler runs on the owner."""

import asyncio
import contextvars
import functools
import inspect
import logging
import weakref
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NoReturn

import kopf

from lease_identity.library.instance import Instance
from lease_identity.operator.quiet import hide_next_line
from lease_identity.operator.sharding import decorators
from lease_identity.operator.sharding.call import Call, Handler, StopFlag, innermost
from lease_identity.operator.sharding.cycle import (
    OwnersProgress,
    adapt_settings,
    check_storages,
    current_cycle,
    unwrap_storages,
)
from lease_identity.operator.sharding.pickup import Job
from lease_identity.operator.sharding.replica import Replica, key_of
from lease_identity.ownership.claim import Claim
from lease_identity.runtime.text import quoted

Kwargs = dict[str, Any]
ShardedHandler = Callable[..., Coroutine[Any, Any, Any]]


class Sharding:
    def __init__(self) -> None:
        self.is_used = False
        self._replica: Replica | None = None

    def decorate(self, function: Handler) -> ShardedHandler:
        if not (inspect.isfunction(inner := innermost(function)) or inspect.ismethod(inner)):
            raise TypeError(f"put @sharded on a function, not on {quoted(function)}")
        name = inner.__qualname__
        if cause := decorators.why_not_shardable(inner):
            raise TypeError(_refusal(name, cause))
        self.is_used = True
        events = _EventHandler(function)

        # Always async, so that a replica that only waits takes no thread.
        async def sharded(**kwargs: Any) -> Any:
            if "body" not in kwargs or "dryrun" in kwargs:
                _exit(name, decorators.WEBHOOK if "body" in kwargs else decorators.NO_OBJECT)
            if "stopped" in kwargs:
                return await _run_in_background(self._running(name), function, kwargs)
            if "event" in kwargs:
                return await events.handle(self._running(name), kwargs)
            if "reason" in kwargs:
                return await _handle_change(self._running(name), function, kwargs)
            _exit(name, decorators.INDEX)

        functools.update_wrapper(sharded, inner, updated=())
        del sharded.__wrapped__  # type: ignore[attr-defined]  # kopf would take it for sync.
        return sharded

    def start(self, instance: Instance, settings: kopf.OperatorSettings) -> None:
        if isinstance(storage := settings.persistence.progress_storage, OwnersProgress):
            if not storage.replica.is_closed:
                raise kopf.PermanentError("only one install() of an operator can shard handlers")
            unwrap_storages(settings)
        self._replica = Replica(instance, settings)
        adapt_settings(self._replica)

    async def stop(self) -> None:
        if (replica := self._replica) is not None and not replica.is_closed:
            await replica.close()

    def _running(self, name: str) -> Replica:
        if (replica := self._replica) is None:
            _exit(name, "it was added after the start, or to another registry")
        check_storages(replica.settings)
        return replica


def _refusal(name: str, cause: str) -> str:
    return f"the handler {name!r} cannot be sharded: {cause}"


def _exit(name: str, cause: str) -> NoReturn:
    """After any other error, kopf would go on, and could mark the object as handled."""
    raise SystemExit(_refusal(name, cause))


# on.create, on.update, on.delete, on.resume and on.field


async def _handle_change(replica: Replica, function: Handler, kwargs: Kwargs) -> Any:
    """kopf calls it only on the owner. But the key may have moved since, or may be lost."""
    result = await _call_in_cycle(replica, function, kwargs, kwargs["logger"])
    # Otherwise kopf would run the sub-handlers after we have returned.
    await _call_in_cycle(replica, kopf.execute, {}, kwargs["logger"])
    return result


async def _call_in_cycle(
    replica: Replica, function: Handler, kwargs: Kwargs, logger: kopf.Logger
) -> Any:
    cycle = current_cycle.get()
    if (claim := cycle.keep()) is not None:
        is_first, cycle.has_run_a_handler = not cycle.has_run_a_handler, True
        call = Call(replica, claim, function, kwargs)
        await call.wait(may_withdraw=is_first)
        for variable, value in call.context.items():  # kopf notes there that sub-handlers have run.
            variable.set(value)
        if not (call.was_cut_short or claim.lost):
            return call.outcome.result()
    cycle.put_off()  # So kopf stores nothing about this try.
    if not cycle.is_lost:
        hide_next_line(logger, logging.ERROR)
    raise kopf.TemporaryError("its claim was lost; the next owner runs it again", delay=0)


# on.event


class _EventHandler:
    """kopf keeps no record of these. So a new owner gets the last event of an object again."""

    def __init__(self, function: Handler) -> None:
        self._function = function
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()
        # The patch and the result of a repeated event.
        self._unsent: dict[str, tuple[kopf.Patch, Any]] = {}

    async def handle(self, replica: Replica, kwargs: Kwargs) -> Any:
        async with self._locks.setdefault(key := key_of(kwargs["body"]), asyncio.Lock()):
            patch, result = self._unsent.pop(key, (kopf.Patch(), None))
            if replica.may_take(key):
                _merge(patch, kwargs["patch"])
                kwargs["patch"].fns.extend(patch.fns)
            if call := await self._call(replica, key, kwargs):
                return result if call.outcome.result() is None else call.outcome.result()
        context = contextvars.copy_context()  # `kopf.adopt` and `kopf.info` find the object there.

        def repeat() -> asyncio.Task[bool]:
            return asyncio.create_task(self._repeat(replica, job, kwargs), context=context.copy())

        job = Job(replica.workers, repeat)
        replica.pickup.add(key, job, is_deleted=kwargs["type"] == "DELETED")
        hide_next_line(kwargs["logger"], logging.INFO)
        return None

    async def _repeat(self, replica: Replica, job: Job, kwargs: Kwargs) -> bool:
        """As after a restart, the type is None. Only kopf can send a patch, at the next event."""
        kind = "DELETED" if kwargs["type"] == "DELETED" else None
        kwargs = kwargs | {"type": kind, "event": {**kwargs["event"], "type": kind}}
        async with self._locks.setdefault(key := key_of(kwargs["body"]), asyncio.Lock()):
            if not replica.pickup.is_next(key, job):  # A newer event was faster.
                return False
            kwargs["patch"] = patch = kopf.Patch(body=kwargs["body"])
            if (call := await self._call(replica, key, kwargs)) is None:
                return False
            if error := call.outcome.exception():
                name = innermost(self._function).__qualname__
                kwargs["logger"].error("Handler %r failed: %s", name, error, exc_info=error)
            elif kind is None and (patch or call.outcome.result() is not None):
                self._unsent[key] = patch, call.outcome.result()
                replica.touch_when_ours(kwargs["body"])
        return True

    async def _call(self, replica: Replica, key: str, kwargs: Kwargs) -> Call | None:
        """None unless it has run to its end."""
        if (claim := replica.claim(key)) is None:
            return None
        try:
            await (call := Call(replica, claim, self._function, kwargs)).wait(may_withdraw=True)
        finally:
            replica.release(claim)
        return None if call.was_cut_short else call


def _merge(patch: Mapping[str, Any], into: dict[str, Any]) -> None:
    for field, value in patch.items():
        if isinstance(value, Mapping) and isinstance(into.get(field), dict):
            _merge(value, into[field])
        else:
            into.setdefault(field, value)


# Timers and daemons


async def _run_in_background(replica: Replica, function: Handler, kwargs: Kwargs) -> Any:
    """kopf never starts a daemon again after it has returned. So this returns only for good."""
    stopped, key = kwargs["stopped"], key_of(kwargs["body"])
    stopping = asyncio.ensure_future(stopped.wait())
    try:
        while claim := await _wait_for_claim(replica, key, stopping):
            stop = StopFlag(stopped)
            stopping.add_done_callback(pass_on := functools.partial(_set, stop))
            try:
                call = Call(replica, claim, function, kwargs | {"stopped": stop})
                await call.wait(may_withdraw=True, stop=stop)
            finally:
                stopping.remove_done_callback(pass_on)
                replica.release(claim)
            if not (call.was_cut_short or claim.lost or (stop.was_seen and not stopped)):
                return call.outcome.result()
            if not call.outcome.cancelled() and (error := call.outcome.exception()):
                kwargs["logger"].error("It failed while it stopped: %s", error, exc_info=error)
            kwargs["patch"].clear()  # kopf would send it much later.
    finally:
        stopping.cancel()
    hide_next_line(kwargs["logger"], logging.INFO)
    return None


def _set(stop: StopFlag, _: object) -> None:
    stop.set()


async def _wait_for_claim(
    replica: Replica, key: str, stopping: asyncio.Future[Any]
) -> Claim | None:
    """None if kopf stops the handler first."""
    while not stopping.done():
        if claim := replica.claim(key):
            return claim
        await asyncio.wait([stopping, replica.pickup.keys_changed], return_when="FIRST_COMPLETED")
    return None
