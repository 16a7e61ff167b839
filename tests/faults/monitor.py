"""Scrapes each member during a test, and compares the results with the correct counts.

The test states the correct counts when it changes them. They never come from the product.
"""

import contextlib
import http.client
import math
import re
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from tests.faults.member import INTERVAL, Member
from tests.support.waiting import wait_for_value

LAG = 3 * INTERVAL  # How out of date a count may be.
_LIVENESS_SECONDS = 5.0  # As long as the kubelet waits.
_PAUSE = INTERVAL / 3
_NUMBER = re.compile(
    r"^lease_identity_(leases|on_time_leases|max_overdue_seconds)"
    r'\{(?:.*state="(\w+)")?.*\} (\S+)$',
    re.MULTILINE,
)


class Counts(NamedTuple):
    live: int = 0
    stale: int = 0
    expired: int = 0
    invalid: int = 0


@dataclass(frozen=True)
class Scrape:
    began: float  # When the request for the metrics began.
    ended: float
    numbers: dict[str, float]  # Every series that describes the group.
    collecting: bool
    unready: str | None

    @property
    def counts(self) -> Counts | None:
        return _counts(self.numbers)


class Monitor:
    def __init__(self) -> None:
        self.scrapes: dict[Member, list[Scrape]] = {}
        self._began = time.monotonic()
        self._truths: list[tuple[float, set[Counts]]] = []
        self._faults: list[tuple[float, str]] = []
        self._paused: dict[Member, tuple[float, float]] = {}
        self._scrapers: dict[Member, tuple[threading.Thread, threading.Event]] = {}

    def follow(self, member: Member) -> None:
        stop = threading.Event()
        thread = threading.Thread(target=self._follow, args=(member, stop), daemon=True)
        self.scrapes.setdefault(member, [])
        self._scrapers[member] = thread, stop
        thread.start()

    def leave(self, *members: Member) -> None:
        """Stop scraping these members, or all members. Their earlier scrapes are still checked."""
        for member in members or list(self._scrapers):
            thread, stop = self._scrapers.pop(member)
            stop.set()
            thread.join()

    def expect(self, *counts: Counts) -> None:
        """From now on one of these is true. Call it just before the change."""
        self._truths.append((time.monotonic(), set(counts)))

    @contextlib.contextmanager
    def not_current(self, members: Iterable[Member] = ()) -> Iterator[None]:
        """In this block, these members (or all) have no current view, and must export no counts."""
        since = time.monotonic() + LAG + INTERVAL / 2  # A reply may have been on its way.
        yield
        for member in members or self._scrapers:
            for scrape in self._scrapes_since(member, since):
                if scrape.numbers or scrape.collecting or not scrape.unready:
                    self._note(
                        scrape.began,
                        f"{member} did not report that its view is not current: {scrape}",
                    )

    @contextlib.contextmanager
    def undisturbed(self, members: Iterable[Member] = ()) -> Iterator[None]:
        """In this block these members, or all, must stay ready and keep counting."""
        since = time.monotonic()
        yield
        for member in members or self._scrapers:
            for scrape in self._scrapes_since(member, since):
                if scrape.unready or not scrape.numbers:
                    self._note(scrape.began, f"{member} was disturbed: {scrape}")

    @contextlib.contextmanager
    def pausing(self, member: Member) -> Iterator[None]:
        """SIGSTOP it.

        A scrape waits during the pause, and gets its first answer after it resumes.
        """
        # Between two scrapes. A connection that it has accepted would time out in a long pause.
        self.leave(member)
        began = time.monotonic()
        self._paused[member] = began, math.inf
        member.instance.pause()
        wait_for_value(psutil.Process(member.instance.pid).status, psutil.STATUS_STOPPED)
        self.follow(member)
        try:
            yield
        finally:
            self._paused[member] = began, time.monotonic()
            member.instance.resume()

    def check(self) -> None:
        __tracebackhide__ = True
        for member, scrapes in self.scrapes.items():
            assert scrapes, f"{member} was never scraped"
            for scrape in list(scrapes):
                truths = self._true_between(scrape.began - LAG, scrape.ended)
                if scrape.counts is not None and scrape.counts not in truths:
                    self._note(scrape.began, f"{member} exported {scrape.counts}, not {truths}")
        lines = [f"{at - self._began:6.2f}s {text}" for at, text in sorted(set(self._faults))]
        assert not lines, f"{len(lines)} failed checks:\n" + "\n".join(lines[:12])

    def _true_between(self, start: float, end: float) -> set[Counts]:
        ends = [since for since, _ in self._truths[1:]] + [math.inf]
        return {
            counts
            for (since, truths), until in zip(self._truths, ends, strict=True)
            if since <= end and until >= start
            for counts in truths
        }

    def _scrapes_since(self, member: Member, since: float) -> list[Scrape]:
        scrapes = [scrape for scrape in self.scrapes[member] if scrape.began >= since]
        assert scrapes, f"the block was too short for a scrape of {member}"
        return scrapes

    def _note(self, at: float, text: str) -> None:
        self._faults.append((at, text))

    def _follow(self, member: Member, stop: threading.Event) -> None:
        while True:
            try:
                self._probe_liveness(member)
                self.scrapes[member].append(_scrape(member))
            except (OSError, http.client.HTTPException, AssertionError) as error:
                self._note(time.monotonic(), f"{member} did not answer: {error!r}")
            if stop.wait(_PAUSE):
                return

    def _probe_liveness(self, member: Member) -> None:
        began = time.monotonic()
        status, body = member.instance.get("/livez", timeout=60)
        ended = time.monotonic()
        paused, resumed = self._paused.get(member, (0, 0))
        took = ended - began - max(0, min(ended, resumed) - max(began, paused))
        if status != 200 or took > _LIVENESS_SECONDS:
            self._note(began, f"/livez of {member} gave {status} after {took:.1f}s: {body}")


def read_counts(member: Member) -> Counts | None:
    return _counts(_numbers(member.instance.get("/metrics")[1]))


def _numbers(metrics: str) -> dict[str, float]:
    return {state or name: float(value) for name, state, value in _NUMBER.findall(metrics)}


def _counts(numbers: dict[str, float]) -> Counts | None:
    return Counts(*(int(numbers.get(state, -1)) for state in Counts._fields)) if numbers else None


def _scrape(member: Member) -> Scrape:
    began = time.monotonic()
    status, text = member.instance.get("/metrics", timeout=60)
    ended = time.monotonic()
    assert status == 200, text
    readiness, why = member.instance.get("/readyz", timeout=60)
    return Scrape(
        began,
        ended,
        numbers=_numbers(text),
        collecting=bool(re.search(r"^lease_identity_gc_active\{.*\} 1", text, re.MULTILINE)),
        unready=None if readiness == 200 else why,
    )
