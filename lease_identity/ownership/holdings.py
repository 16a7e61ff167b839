"""The keys that one `Group` holds. The program's threads take them, and the keeper reports them."""

import math
import os
import threading
from collections.abc import Callable, Collection, Container
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from lease_identity.lease.key_report import MOST_HELD_KEYS
from lease_identity.ownership.rules.share import NO_SHARE, Ranking, Share
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.threads import Bell

_GRACE_STEP_SECONDS = 0.125


@dataclass(eq=False)
class Hold:
    """An open claim."""

    key: str
    token: int
    on_lost: Callable[[], None]  # Called in any thread.
    changed: Bell = field(default_factory=Bell)
    deadline: float = math.inf
    promised_until: float = -math.inf  # Even if it is lost, it holds its key until then.
    must_stop: bool = False  # Its owner has asked for that, although the key may stay.
    lost: bool = False
    released: bool = False


class _State(NamedTuple):
    share: Share
    # Until when each key is held for `owns()`. None stands for the keys that did not fit.
    answers: dict[str | None, float]


class Holdings:
    def __init__(
        self,
        grace: float,
        margin: float,
        is_leaving: Callable[[], bool],
        wake: Callable[[], None],
        siblings: Collection["Holdings"] = (),
    ) -> None:
        """A lost claim keeps its key from moving for `margin`, so that its work can stop."""
        self.grace = grace
        self.margin = margin
        self.is_leaving = is_leaving
        self.takes_keys = False
        self.is_closed = False
        self.changed = Bell()
        self.revision = 0  # Changes whenever the answer for some key may have changed.
        self.lost_claims = 0
        self.stray_threads: dict[str, Future[object]] = {}  # Of a `run_per_key` that has ended.
        self._wake = wake
        self._siblings = siblings  # Of the same holder.
        self._was_leaving = False
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._state = _State(NO_SHARE, {})
        self._holds: dict[str, list[Hold]] = {}
        self._lost: dict[Hold, float] = {}  # Until when each still holds its key.
        self._graced: dict[str | None, float] = {}
        self._pruned_at = -math.inf
        self._moving: set[str] = set()  # Held, and not assigned to us.
        self._moving_claims = 0
        self._unknown_until = -math.inf  # Until then, keys that we did not note may be moving.

    # For any thread

    @property
    def share(self) -> Share:
        return self._state.share

    @property
    def is_inherited(self) -> bool:
        """In a forked child, the keys are the parent's, and the lock may be held forever."""
        return self._pid != os.getpid()

    def take_keys(self) -> None:
        """Take part from now on."""
        self.takes_keys = True
        self._wake()

    def owns(self, key: str) -> bool:
        """It takes no lock. It notes its answer first, and then checks that `apply` will see it."""
        while True:
            share, answers = state = self._state
            is_claimed = key in self._holds and self._is_claimed(key)
            if not (is_claimed or share.includes(key)):
                return False
            # What can end at any moment is checked last.
            if self.is_leaving() or (now := monotonic()) > share.until:
                return False
            fits = is_claimed or len(answers) < MOST_HELD_KEYS
            answers[key if fits else None] = now + self.grace
            if state is self._state:
                return True

    def has(self, key: str) -> bool:
        """Whether the key is ours. Unlike `owns`, this does not keep it from moving."""
        return self._is_claimed(key) or self.may_take(key)

    def may_take(self, key: str) -> bool:
        share = self.share
        return share.includes(key) and not self.is_leaving() and monotonic() <= share.until

    def take(self, key: str, on_lost: Callable[[], None], inside: Container[Hold]) -> Hold | None:
        """`inside` a claim on the key, we get it even if it should move, or we would deadlock."""
        if self.is_inherited:
            return None
        with self._lock:
            share, others = self.share, self._holds.get(key, [])
            is_nested = any(each in inside and not self.is_lost(each) for each in others)
            if not (is_nested or self.may_take(key)):
                return None
            if not others and len(self._holds) >= MOST_HELD_KEYS:
                raise RuntimeError(
                    f"this Group has claims on {MOST_HELD_KEYS:,} keys, which is the limit; "
                    "let one key stand for many pieces of work"
                )
            # With a higher token, a store would refuse the writes of our other claims.
            tokens = (v.token for each in (self, *self._siblings) for v in each._holds.get(key, ()))
            hold = Hold(key, next(tokens, share.epoch), on_lost)
            hold.deadline = others[0].deadline if others else math.inf
            self._holds[key] = [*others, hold]
            return hold

    def release(self, hold: Hold) -> None:
        self.is_lost(hold)
        if not self.is_inherited:
            with self._lock:
                hold.released = True
                self.lost_claims += self._forget(hold) and hold.lost
                if self._lost.pop(hold, None) or hold.key in self._moving or self.is_leaving():
                    self._wake()
            hold.changed.ring()

    def is_lost(self, hold: Hold) -> bool:
        """After the process was frozen, the program may well run before the keeper."""
        if not (hold.lost or hold.released):
            is_late = monotonic() > min(self.share.until, hold.deadline)
            hold.lost |= is_late or self.is_inherited
        return hold.lost

    def is_wanted(self, hold: Hold) -> bool:
        must_move = hold.key in self._moving or self.is_leaving()
        return must_move or hold.must_stop or hold.released or self.is_lost(hold)

    def safe_until(self, hold: Hold) -> float:
        """No other member owns the key before this, whatever happens, if we promise it."""
        return -math.inf if self.is_lost(hold) else min(self.share.until, hold.deadline)

    def revoke(self, hold: Hold) -> None:
        with self._lock:
            self._lose([hold])
        self._wake()

    def _is_claimed(self, key: str) -> bool:
        return any(not self.is_lost(each) for each in self._holds.get(key, ()))

    # For the keeper

    def count_claims(self) -> dict[str, int]:
        with self._lock:
            wanted = len(self._moving & self._holds.keys())
            return {"held": len(self._holds) - wanted, "wanted": wanted}

    def is_busy(self, now: float) -> bool:
        with self._lock:
            return bool(self._holds) or any(now < until for until in self._lost.values())

    def has_promises(self, now: float) -> bool:
        with self._lock:
            return any(now < each.promised_until for each in (*self._all_holds(), *self._lost))

    def apply(self, share: Share) -> set[str] | None:
        """Return the keys that we hold although they should move. None if that is not known."""
        if is_leaving := self.is_leaving():
            share = share._replace(ranking=share.ranking._replace(takes=False))
        with self._lock:
            (before, answers), self._state = self._state, _State(share, {})
            now = monotonic()  # Only now, so that we see each loss that `is_lost` has seen.
            has_lapsed = before.term != 0 and (share.term != before.term or now > before.until)
            if has_lapsed:
                self._lose(self._all_holds())
            self._note(answers.copy(), now, keep=share.ranking.takes)
            self._lose([each for each in self._moving_holds() if now > each.deadline])
            self._lost = {hold: until for hold, until in self._lost.items() if now < until}
            if (share.ranking, share.deadlines) != (before.ranking, before.deadlines):
                self._find_moving(share, before.ranking)
            lost = {hold.key for hold in self._lost}
            self._moving = {
                key
                for key in self._moving
                if key in self._holds or key in lost or self._grace_ends_at(key) > now
            }
            is_same = (share.ranking, share.obstacles) == (before.ranking, before.obstacles)
            was_claimed, self._moving_claims = self._moving_claims, len(self._moving_holds())
            if has_lapsed or not is_same or self._moving_claims != was_claimed:
                self.revision += 1
                self.changed.ring()
            elif is_leaving != self._was_leaving:
                self.changed.ring()
            self._was_leaving = is_leaving
            return None if share.ranking.takes and now < self._unknown_until else self._moving

    def next_change_at(self, now: float) -> float:
        with self._lock:
            moments = [self._unknown_until, *self._lost.values()]
            moments += [at for _, at in self.share.deadlines]
            moments += [self._grace_ends_at(key) for key in self._moving]
        return min((moment for moment in moments if moment > now), default=math.inf)

    def revoke_all(self) -> None:
        with self._lock:
            self._lose(self._all_holds())

    def close(self) -> None:
        self.is_closed = True
        self.apply(NO_SHARE)
        self.changed.ring()

    def _grace_ends_at(self, key: str) -> float:
        """Rounded up, because each report that frees some keys goes to every member."""
        step = min(_GRACE_STEP_SECONDS, self.grace)
        ends_at = self._graced.get(key, 0)
        return math.ceil(ends_at / step) * step if step else ends_at

    def _note(self, answers: dict[str | None, float], now: float, *, keep: bool) -> None:
        self._graced = graced = self._graced if keep else {}
        graced.update(answers if keep else ())
        if now - self._pruned_at > self.grace or len(graced) > 2 * MOST_HELD_KEYS:
            self._graced, self._pruned_at = {k: v for k, v in graced.items() if v > now}, now
        if len(self._graced) > 2 * MOST_HELD_KEYS:
            self._graced = {key: graced[key] for key in self._moving if key in graced}
            self._graced[None] = max(graced.values())

    def _find_moving(self, share: Share, earlier: Ranking) -> None:
        graced = (key for key in self._graced if key is not None)
        keys, ranking = {*self._holds, *graced, *(hold.key for hold in self._lost)}, share.ranking
        # A key that was not moving outranks the earlier rivals.
        newcomers = ranking._replace(rivals=ranking.rivals - earlier.rivals)
        before = self._moving
        self._moving = {k for k in keys if not (ranking if k in before else newcomers).assigns(k)}
        self._unknown_until = self._graced.get(None, -math.inf)
        for key in before | self._moving:
            for hold in self._holds.get(key, ()):
                hold.deadline = share.deadline_of(key) if share.deadlines else math.inf
                hold.changed.ring()

    def _all_holds(self) -> list[Hold]:
        return [hold for holds in self._holds.values() for hold in holds]

    def _moving_holds(self) -> list[Hold]:
        return [hold for key in self._moving for hold in self._holds.get(key, ())]

    def _lose(self, holds: list[Hold]) -> None:
        for hold in holds:
            if self._forget(hold):
                hold.lost = True
                self._lost[hold] = max(monotonic() + self.margin, hold.promised_until)
                self.lost_claims += 1
                hold.changed.ring()
                hold.on_lost()

    def _forget(self, hold: Hold) -> bool:
        """Return whether it was open. The list is replaced, because `owns` reads it unlocked."""
        holds = self._holds.get(hold.key, [])
        if rest := [each for each in holds if each is not hold]:
            self._holds[hold.key] = rest
        else:
            self._holds.pop(hold.key, None)
        return len(rest) != len(holds)
