"""`run_per_key`: one task for each key that this member owns."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

from lease_identity.kube.rules import retry_delay
from lease_identity.lease.key_report import MOST_HELD_KEYS
from lease_identity.ownership.claim import Claim, KeyLost, check_key, hold_of
from lease_identity.ownership.holdings import Hold, Holdings
from lease_identity.ownership.rules.share import Ranking, Seed
from lease_identity.ownership.waits import until, wait_async
from lease_identity.runtime import timing
from lease_identity.runtime.clock import chance, monotonic, slices
from lease_identity.runtime.limits import RateLimit
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager_thread import wait_for, wait_for_async
from lease_identity.runtime.text import quoted
from lease_identity.runtime.threads import call_in_thread, latch, run_loop

Keys = Iterable[str] | Callable[[], Iterable[str] | Awaitable[Iterable[str]]]
Work = Callable[[str, Claim], object]

_LONGEST_POLL_SECONDS = 1.0
_LINES_AT_ONCE, _LINES_PER_SECOND = 20, 1  # A broken database fails every key at once.


def _failure_of(task: asyncio.Task[None], hold: Hold) -> BaseException | None:
    was_told = hold.must_stop or hold.lost
    if task.cancelled():
        return None if was_told else RuntimeError("the task raised CancelledError by itself")
    error = task.exception() if task.done() else None
    return None if was_told and isinstance(error, KeyLost) else error


class _Assignment:
    """The keys that a ranking gives us. A key is ranked again only if the result may differ."""

    def __init__(self) -> None:
        self.ours: set[str] = set()
        self._keys: frozenset[str] = frozenset()
        self._ranking = Ranking()
        self._beaten_by: dict[str, Seed] = {}

    async def update(self, keys: frozenset[str], ranking: Ranking) -> None:
        if not ranking.takes:
            self.ours, self._ranking = set(), ranking
            return
        before, beaten = self._ranking.rivals, self._beaten_by
        unknown: set[str] = set()
        if keys is not self._keys or not self._ranking.takes or before - ranking.rivals:
            beaten = {k: seed for k, seed in beaten.items() if seed in ranking.rivals and k in keys}
            self.ours &= keys
            unknown = {*keys} - beaten.keys() - self.ours
        newcomers = ranking._replace(rivals=ranking.rivals - before)
        async for some in slices([*unknown, *(self.ours if newcomers.rivals else ())]):
            for key in some:
                if seed := (ranking if key in unknown else newcomers).beaten_by(key):
                    beaten[key] = seed
                    self.ours.discard(key)
                else:
                    self.ours.add(key)
        self._keys, self._ranking, self._beaten_by = keys, ranking, beaten


class PerKeyRunner:
    def __init__(
        self, holdings: Holdings, keys: Keys, work: Work, finish_within: float, interval: float
    ) -> None:
        if isinstance(keys, str | bytes) or not (callable(keys) or isinstance(keys, Iterable)):
            raise TypeError(
                f"keys must be a collection of keys, or a function that returns one, "
                f"not {type(keys).__name__}"
            )
        if not callable(work):
            raise TypeError(f"work must be a function of a key and a claim, not {quoted(work)}")
        self._holdings = holdings
        self._source: Keys = [*keys] if isinstance(keys, Iterator) else keys
        self._work = work
        self._is_async = any(map(inspect.iscoroutinefunction, (work, type(work).__call__)))
        self._finish_within = finish_within
        self._interval = interval
        self._poll = min(_LONGEST_POLL_SECONDS, timing.POLL * interval)
        self._keys: frozenset[str] = frozenset()
        self._found: tuple[str, ...] = ()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._claims: dict[str, Claim] = {}
        self._lines = RateLimit(_LINES_PER_SECOND, _LINES_AT_ONCE)

    def start(self) -> Coroutine[Any, Any, None] | None:
        """Without asyncio, this runs until the end. Otherwise it returns what to await."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            is_blocking = not self._is_async
        else:
            is_blocking = False
        if not is_blocking:
            return self._run()
        self._block()
        return None

    def _block(self) -> None:
        """The loop has a thread of its own, because all greenlets of a thread would share it."""
        began, interrupted, ended = Future[None](), latch(), latch()

        async def run() -> None:
            if not began.set_running_or_notify_cancel():
                return
            task = asyncio.create_task(self._run())
            asyncio.wrap_future(interrupted).add_done_callback(lambda _: task.cancel())
            with contextlib.suppress(asyncio.CancelledError):
                await task

        in_context = partial(contextvars.copy_context().run, run_loop, run)
        try:
            wait_for(call_in_thread("run_per_key", in_context, ended), None)
        finally:
            interrupted.set_result(None)
            if not began.cancel():  # Ctrl-C may come before there is a thread.
                wait_for(ended, None)

    async def _run(self) -> None:
        reading = asyncio.create_task(self._read_keys())
        try:
            while not (reading.done() or self._holdings.is_leaving()):
                await asyncio.wait([reading], timeout=self._poll)
        finally:
            is_cut_short = reading.cancel()
        if is_cut_short:
            return
        self._keys = self._checked(reading.result())
        self._check_size()
        async with asyncio.TaskGroup() as group:  # If we are cancelled, so is each task.
            following = group.create_task(self._follow_keys())
            await self._keep_starting(group)
            following.cancel()

    async def _keep_starting(self, group: asyncio.TaskGroup) -> None:
        holdings, assignment, seen = self._holdings, _Assignment(), None
        while not holdings.is_leaving():
            with holdings.changed.listening() as rung:
                if seen != (seen := (self._keys, holdings.share.ranking)):
                    await assignment.update(*seen)
                obstacles = holdings.share.obstacles
                for key in assignment.ours - self._tasks.keys():
                    if not obstacles.block(key):
                        self._tasks[key] = group.create_task(self._serve(key))
                await wait_for_async(rung, self._poll)

    async def _follow_keys(self) -> None:
        """Apart from the starts, because the program's function may be slow."""
        while True:
            await asyncio.sleep(self._poll)
            try:
                if (keys := self._checked(await self._read_keys())) is not self._keys:
                    before, self._keys = self._keys, keys
                    for key in before - keys:
                        self._ask_to_stop(key)
                    self._holdings.changed.ring()
                    self._check_size()
            except Exception as error:
                self._log_failure("cannot use the keys of run_per_key; its tasks go on", error)

    async def _read_keys(self) -> Iterable[str]:
        while callable(self._source):
            try:
                found = self._source()
                return await found if isinstance(found, Awaitable) else found
            except Exception as error:
                self._log_failure("cannot read the keys of run_per_key; retrying", error)
                await asyncio.sleep(self._poll)
        return self._source

    def _checked(self, found: Iterable[str]) -> frozenset[str]:
        if isinstance(found, str):
            raise TypeError("keys must be a collection of keys, not one text")
        if (listed := tuple(found)) == self._found:  # Much faster than making a set.
            return self._keys
        for key in listed:
            check_key(key)
        self._found = listed
        return frozenset(listed)

    def _check_size(self) -> None:
        if len(self._keys) > MOST_HELD_KEYS:
            raise ValueError(
                f"there are {len(self._keys):,} keys, but a member that is alone can claim only "
                f"{MOST_HELD_KEYS:,}; let one key stand for many pieces of work"
            )

    def _ask_to_stop(self, key: str) -> None:
        if claim := self._claims.get(key):
            hold = hold_of(claim)
            hold.must_stop = True
            hold.changed.ring()

    # One key

    async def _serve(self, key: str) -> None:
        """Between two tries it holds no claim, so the key can move at once."""
        failures, holdings = 0, self._holdings
        try:
            while key in self._keys and holdings.may_take(key):
                if (stray := holdings.stray_threads.get(key)) and not stray.done():
                    await asyncio.sleep(self._poll)
                    continue
                began_at = monotonic()
                try:
                    if await self._run_once(key):
                        continue  # It was stopped. If the key is still ours, it has come back.
                    failures = 0
                except (asyncio.CancelledError, KeyboardInterrupt, SystemExit):
                    raise
                except BaseException as error:
                    has_lasted = monotonic() - began_at > timing.LONGEST_RETRY * self._interval
                    failures = 1 if has_lasted else failures + 1
                    self._log_failure("the task for the key %s failed; it starts again", error, key)
                pause = retry_delay(max(failures, 1), self._interval, None, chance())
                await wait_async(until(holdings.is_leaving, holdings.changed, pause))
        finally:
            del self._tasks[key]

    async def _run_once(self, key: str) -> bool:
        """Return whether the task was told to stop."""
        try:
            claim = self._claims[key] = Claim(self._holdings, key, timeout=0).__enter__()
        except TimeoutError:
            return False
        hold, task = hold_of(claim), asyncio.create_task(self._call(key, claim))
        task.add_done_callback(lambda _: self._holdings.release(hold))
        try:
            await claim.until_wanted()  # The release ends this too.
            await self._end(claim, task, self._finish_within)
        except asyncio.CancelledError:
            await self._end(claim, task, 0 if self._is_async else self._finish_within)
            if error := _failure_of(task, hold):
                self._log_failure("the task for the key %s failed while it stopped", error, key)
            raise
        finally:
            del self._claims[key]
            self._give_up(claim, task)
        # One key never has two tasks here, even if one cannot be stopped.
        while not (hold.released or self._holdings.is_leaving()):
            await wait_async(until(lambda: hold.released, hold.changed, self._poll))
        if error := _failure_of(task, hold):
            raise error
        return hold.must_stop or hold.lost

    async def _end(self, claim: Claim, task: asyncio.Task[None], seconds: float) -> None:
        """Tell the task, and then cancel it."""
        hold, holdings = hold_of(claim), self._holdings
        if task.done():
            return
        self._ask_to_stop(claim.key)
        await wait_async(until(lambda: hold.released or claim.lost, hold.changed, seconds))
        if self._is_async and task.cancel():
            await asyncio.wait([task], timeout=holdings.margin)  # For its `finally` blocks.

    def _give_up(self, claim: Claim, task: asyncio.Task[None]) -> None:
        if task.done():
            return
        if not claim.lost and self._lines.allows(monotonic()):
            line = "the task for the key %s has not stopped in time; its claim is lost now"
            log.warning(line, quoted(claim.key), extra={"event": "claims_cut_short"})
        self._holdings.revoke(hold_of(claim))
        task.cancel()

    async def _call(self, key: str, claim: Claim) -> None:
        call = partial(self._work, key, claim)
        result = call() if self._is_async else await self._in_thread(key, call)
        if inspect.isawaitable(result):
            self._is_async = True  # For example, a lambda around a coroutine function.
            await result

    async def _in_thread(self, key: str, call: Callable[[], object]) -> object:
        """A thread cannot be cancelled, so this lasts for as long as the thread does."""
        in_context = partial(contextvars.copy_context().run, call)
        outcome = call_in_thread("run_per_key", in_context, latch())
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            strays = self._holdings.stray_threads
            strays[key] = outcome
            outcome.add_done_callback(lambda _: strays.pop(key, None))
            await wait_for_async(outcome, None)
            raise

    def _log_failure(self, line: str, error: BaseException, *keys: str) -> None:
        if self._lines.allows(monotonic()):
            log.error(line, *map(quoted, keys), exc_info=error, extra={"event": "task_failed"})
