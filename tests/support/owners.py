"""Processes that own keys, and what their own records show."""

import json
import re
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tests.support.instance import Instance
from tests.support.waiting import wait_until

KEYS = frozenset(map(str, range(60)))
_UNBROKEN_SECONDS = 0.3  # After a longer gap between two records, the process was frozen.


def shards_of(example: Instance) -> list[int]:
    """What examples/share_work.py printed last, or [-1] if it has printed nothing."""
    lines = re.findall(r"my shards: (\[.*\])", example.output)
    return json.loads(lines[-1]) if lines else [-1]


class Record(NamedTuple):
    before: float
    after: float
    keys: frozenset[str]


class Owners:
    def __init__(self, api, launcher, interval: float) -> None:
        self._api, self._launcher, self._interval = api, launcher, interval
        self._read: dict[Instance, list[Record]] = {}

    def start(self, namespace: str | None = None, **env) -> Instance:
        program = Path(__file__).with_name("owner.py")
        namespace = namespace or self._api.namespace
        command = [sys.executable, "-P", program, namespace, self._interval, len(KEYS)]
        owner = self._launcher.spawn(command, {"KUBECONFIG": self._api.plane.kubeconfig} | env)
        self._read[owner] = []
        return owner

    def records(self, owner: Instance) -> list[Record]:
        records = self._read[owner]
        for line in owner.output.split("\n")[len(records) : -1]:
            before, after, *keys = line.split()
            records.append(Record(float(before), float(after), frozenset(keys)))
        return records

    def wait_until_shared_by(self, *owners: Instance, timeout: float = 30) -> list[frozenset[str]]:
        """Return the keys of each, as soon as records made after this call cover all keys."""
        began_at = time.monotonic()

        def shares():
            latest = [record for each in owners for record in self.records(each)[-1:]]
            return [record.keys for record in latest if record.before > began_at]

        def is_complete(found):
            return len(found) == len(owners) and frozenset().union(*found) == KEYS

        return wait_until(shares, timeout, satisfies=is_complete, what="an owner for every key")

    def overlaps(self) -> list[tuple[str, float]]:
        """Each key that certainly had two owners, and from when."""
        spans = defaultdict(list)
        for owner in self._read:
            previous = Record(0, 0, frozenset())
            for record in self.records(owner):
                unbroken = record.after - previous.before < _UNBROKEN_SECONDS
                for key in record.keys:
                    if unbroken and key in previous.keys:
                        spans[key][-1][1] = record.before
                    else:
                        spans[key].append([record.after, record.before])
                previous = record
        found = []
        for key, times in spans.items():
            owned_until = 0
            for start, end in sorted(times):
                found += [(key, start)] if start < owned_until else []
                owned_until = max(owned_until, end)
        return found
