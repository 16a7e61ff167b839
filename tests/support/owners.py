"""Processes that own keys, and what their own records show."""

import itertools
import json
import re
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Literal

from tests.support.instance import Instance
from tests.support.waiting import wait_until

KEYS = frozenset(map(str, range(80)))  # So many that each of a few members gets some.
_UNBROKEN_SECONDS = 0.2  # A key cannot go away and come back between two answers this close.

# How a process owns: with `owns()`; with `run_per_key`, in tasks or in threads; with `claim()`; or
# with claims that it keeps although they are wanted.
Style = Literal["owns", "tasks", "threads", "claims", "stubborn"]


def shards_of(example: Instance) -> list[int]:
    """What examples/share_work.py printed last, or [-1] if it has printed nothing."""
    lines = re.findall(r"my shards: (\[.*\])", example.output)
    return json.loads(lines[-1]) if lines else [-1]


def keys_that_were(word: Literal["wanted", "lost"], owner: Instance) -> set[str]:
    return set(re.findall(rf"(?m)^{word} (\d+)$", owner.output))


def shares_of(*owners: Instance) -> list[set[str]]:
    """The keys that the documented hash gives to each."""
    shares = {owner.lease_name: set() for owner in owners}
    for key in KEYS:
        shares[max(shares, key=lambda name: blake2b(f"{name}/{key}".encode()).digest())].add(key)
    return [*shares.values()]


@dataclass
class Span:
    """A process owned a key without a break, from `start` or earlier, until `end` or later.

    If it has only one record, `end` is before `start`.
    """

    owner: Instance
    key: str
    token: int | None
    start: float
    end: float


class _Records:
    def __init__(self, owner: Instance, file: Path) -> None:
        self.spans: list[Span] = []
        self.latest: dict[str, Span] = {}
        self.latest_at = 0.0
        self._owner, self._file, self._offset = owner, file, 0

    def updated(self) -> "_Records":
        with self._file.open("rb") as file:
            file.seek(self._offset)
            for line in file.read().split(b"\n")[:-1]:
                self._offset += len(line) + 1
                before, after, *words = line.decode().split()
                self._add(float(before), float(after), words)
        return self

    def _add(self, before: float, after: float, words: list[str]) -> None:
        previous, self.latest = self.latest, {}
        is_unbroken = after - self.latest_at < _UNBROKEN_SECONDS
        for word in words:
            key, _, digits = word.partition("=")
            token, span = int(digits) if digits else None, previous.get(key)
            # A lost claim stays lost. So one that is still there has lasted, even through a freeze.
            if not (span and span.token == token and (digits or is_unbroken)):
                self.spans.append(span := Span(self._owner, key, token, after, before))
            span.end, self.latest[key] = before, span
        self.latest_at = before


class Owners:
    def __init__(self, api, launcher, folder: Path, interval: float) -> None:
        self.interval = interval
        self._api, self._launcher, self._folder = api, launcher, folder
        self._records: dict[Instance, _Records] = {}

    def start(self, style: Style, *, python=sys.executable, env=None, **settings) -> Instance:
        """`settings` are keywords of `Identity`."""
        settings = {
            "group": "web",
            "namespace": self._api.namespace,
            "kubeconfig": self._api.plane.kubeconfig,
            "renew_interval": self.interval,
        } | settings
        (file := self._folder / f"records-{len(self._records) + 1}").touch()
        program = Path(__file__).with_name("owner.py")
        command = [python, "-P", program, style, len(KEYS), file, json.dumps(settings, default=str)]
        owner = self._launcher.spawn(command, env or {})
        self._records[owner] = _Records(owner, file)
        return owner

    def keys_of(self, owner: Instance, since: float = 0) -> set[str] | None:
        """In its latest record. None if it has made none since then."""
        records = self._records[owner].updated()
        return set(records.latest) if records.latest_at > since else None

    def spans(self, *owners: Instance) -> list[Span]:
        """Of these processes, or of all."""
        return [
            span for each in owners or self._records for span in self._records[each].updated().spans
        ]

    def wait_until_shared_by(self, *owners: Instance) -> None:
        """Until records made after this call show that each has exactly the keys of the hash."""
        self._wait_for(owners, shares_of(*owners), "every key at its owner")

    def wait_until_idle(self, *owners: Instance) -> None:
        self._wait_for(owners, [set()] * len(owners), "no keys")

    def overlaps(self) -> list[tuple[Span, Span]]:
        """Each time that a key certainly had two owners."""
        return [(one, other) for one, other in self._in_order() if other.start < one.end]

    def falling_tokens(self) -> list[tuple[Span, Span]]:
        """A process may get its own token again. Every other process must get a higher one."""
        return [
            (earlier, later)
            for earlier, later in self._in_order()
            if None not in (earlier.token, later.token)
            and later.token < earlier.token + (later.owner is not earlier.owner)
        ]

    def check(self) -> None:
        assert self.spans(), "nobody has owned a key"
        self._check_overlaps()
        assert not (found := self.falling_tokens()), f"a token does not rise: {found[0]}"
        for each in self._records:
            assert "Traceback" not in each.log, each.log

    def _check_overlaps(self) -> None:
        assert not (found := self.overlaps()), f"a key has two owners: {found[0]}"

    def _in_order(self) -> list[tuple[Span, Span]]:
        """Pairs for one key, where the first certainly began before the second ended."""
        by_key = defaultdict(list)
        for span in self.spans():
            by_key[span.key].append(span)
        pairs = (pair for spans in by_key.values() for pair in itertools.permutations(spans, 2))
        return [(one, other) for one, other in pairs if one.start < other.end]

    def _wait_for(self, owners, expected: list[set[str]], what: str) -> None:
        began_at = time.monotonic()

        def wrong_keys():
            assert all(each.running for each in owners), owners
            found = (self.keys_of(each, began_at) for each in owners)
            pairs = zip(found, expected, strict=True)
            return [None if keys is None else len(keys ^ right) for keys, right in pairs]

        try:
            wait_until(wrong_keys, 45, satisfies=lambda counts: set(counts) == {0}, what=what)
        finally:
            self._check_overlaps()
