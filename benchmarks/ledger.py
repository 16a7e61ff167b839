"""Who owned which key and when, from the records of the processes."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise


@dataclass
class Span:
    member: str
    start: float
    token: int | None
    end: float = math.inf


def final_owners(keys: Iterable[str], members: Iterable[str]) -> dict[str, str]:
    """The documented hash, computed without the product's code."""
    names = list(members)
    return {
        key: max(names, key=lambda name: blake2b(f"{name}/{key}".encode()).digest()) for key in keys
    }


class Ledger:
    def __init__(self, keys: Iterable[str]) -> None:
        self.spans: dict[str, list[Span]] = {key: [] for key in keys}
        self._open: dict[str, dict[str, Span]] = defaultdict(dict)

    def start(self, at: float, member: str, key: str, token: int | None = None) -> None:
        self.spans[key].append(span := Span(member, at, token))
        self._open[member][key] = span

    def end(self, at: float, member: str, key: str) -> None:
        if span := self._open[member].pop(key, None):
            span.end = max(at, span.start)

    def end_all(self, at: float, member: str) -> None:
        for key in list(self._open[member]):
            self.end(at, member, key)

    def holds(self, member: str, key: str | None = None) -> bool:
        """Whether it has this key now, or any key."""
        return key in self._open[member] if key else bool(self._open[member])

    def is_served_by(self, owners: dict[str, str]) -> bool:
        return all(self.holds(member, key) for key, member in owners.items())

    def is_served(self) -> bool:
        return len(set().union(*self._open.values())) == len(self.spans)

    def last_start(self) -> float:
        return max(span.start for spans in self._open.values() for span in spans.values())

    def longest_gap(self, since: float, until: float) -> float:
        """The longest time, between these two, for which one key had no owner."""
        longest = 0.0
        for spans in self._in_order():
            served_until = since
            for span in spans:
                longest = max(longest, min(span.start, until) - served_until)
                served_until = max(served_until, span.end)
            longest = max(longest, until - served_until)
        return longest

    def overlaps(self) -> int:
        """How often a key got an owner while it still had one."""
        count = 0
        for spans in self._in_order():
            served_until = 0.0
            for span in spans:
                count += span.start < served_until
                served_until = max(served_until, span.end)
        return count

    def bad_tokens(self) -> int:
        """How often a token fell, or did not rise for a new owner."""
        return sum(
            after.token < before.token + (after.member != before.member)
            for spans in self._in_order()
            for before, after in pairwise(span for span in spans if span.token is not None)
        )

    def _in_order(self) -> list[list[Span]]:
        return [sorted(spans, key=lambda span: span.start) for spans in self.spans.values()]
