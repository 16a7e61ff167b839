"""Threads of the operating system in a program that gevent has patched.

gevent turns a `Thread` into a greenlet. A busy program would stop that, a forked child would go on
running it, and asyncio would take its event loop for the program's own.

Each thread has a hub, which is gevent's event loop. A lock wakes its waiters through the hub of its
holder. So our threads never end, and they wait only in ways that keep their hub running.
"""

import atexit
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from importlib import import_module
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_FREEZE_SECONDS = 0.5
_POLL_SECONDS = 0.005

# By process id, because a forked child has none of its parent's threads.
_hubs: defaultdict[int, set[Any]] = defaultdict(set)
_idle_hubs: defaultdict[int, list[Any]] = defaultdict(list)
_main_hub: Any = None


def is_patched() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and monkey.is_module_patched("threading")


def start_thread(main: Callable[[], object]) -> None:
    """It uses an idle thread again if there is one."""
    global _main_hub
    gevent, idle = sys.modules["gevent"], _idle_hubs[os.getpid()]
    # This comes first, because two threads deadlock if both create the process's first hub.
    if (hub := gevent.get_hub()).loop.default:
        _main_hub = hub

    def work() -> None:
        try:
            main()
        finally:
            idle.append(gevent.get_hub())

    def run() -> None:
        _hubs[os.getpid()].add(gevent.get_hub())
        gevent.spawn(work)
        while True:
            gevent.sleep(3600)

    try:
        idle.pop().loop.run_callback_threadsafe(gevent.spawn, work)
    except IndexError:
        _original("_thread", "start_new_thread")(run, ())


def start_in_main_thread(main: Callable[[], object]) -> None:
    gevent = sys.modules["gevent"]
    (_main_hub or gevent.get_hub()).loop.run_callback_threadsafe(gevent.spawn, main)


class Mailbox(Generic[T]):
    """A `SimpleQueue` that any thread may fill, and that one of our threads empties."""

    def __init__(self) -> None:
        self._items = _original("queue", "SimpleQueue")()
        self._wake: Callable[[], object] = lambda: None

    def qsize(self) -> int:
        return int(self._items.qsize())

    def put(self, item: T) -> None:
        self._items.put(item)
        self._wake()

    def get(self) -> T:
        hub = sys.modules["gevent"].get_hub()
        arrived = import_module("gevent.event").Event()
        self._wake = lambda: hub.loop.run_callback_threadsafe(arrived.set)
        while self._items.empty():
            arrived.wait()
            arrived.clear()
        self._wake = lambda: None  # While a write is blocked, the hub would collect the calls.
        item: T = self._items.get()
        return item


def _original(module: str, name: str) -> Any:
    return sys.modules["gevent.monkey"].get_original(module, name)


def _freeze_threads() -> None:
    """greenlet can crash the process if a thread is at work when Python shuts down."""
    awake = _hubs[os.getpid()].copy()

    def freeze(hub: Any) -> None:
        awake.discard(hub)
        _original("queue", "SimpleQueue")().get()

    for hub in awake.copy():
        hub.loop.run_callback_threadsafe(freeze, hub)
    until, waiting = time.monotonic() + _FREEZE_SECONDS, bool(awake)
    while waiting:
        waiting = bool(awake) and time.monotonic() < until
        _original("time", "sleep")(_POLL_SECONDS)


class _LastAtExit:
    """`atexit` frees its arguments after its last function, which may still release a Lease."""

    def __del__(self) -> None:
        _freeze_threads()


atexit.register(id, _LastAtExit())
