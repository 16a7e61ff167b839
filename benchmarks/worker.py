"""The program that owns keys: `python -P worker.py KIND NAMESPACE NUMBER KEYS KUBECONFIG...`.

It imports what it needs, says `ready`, and waits for a line on stdin. So the start of Python is in
no figure. Each record is one JSON list on stdout: what happened, when, and the details. The time is
on a clock that all processes share. Release 0.2 runs this file too, so it imports nothing else from
this repository.
"""

import asyncio
import contextlib
import json
import logging
import os
import signal
import sys
import time
from statistics import median

GROUP = "workers"
LOCK = "lock"  # The name of a peer's lock, which is also its only key.
POLL = 0.05  # Between two rounds of `owns()`.


def key_names(count: int, prefix: str = "order") -> list[str]:
    return [f"{prefix}-{number}" for number in range(count)]


def record(what: str, *details: object, at: float | None = None) -> None:
    line = json.dumps([what, at or time.monotonic(), *details])
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


def wait_for_the_signal() -> None:
    record("ready")
    if not sys.stdin.readline():
        sys.exit()
    record("began")


def claims(namespace: str, _: int, keys: list[str], *kubeconfigs: str) -> None:
    """One member for each kubeconfig. Its work ends as soon as the key is wanted."""
    from lease_identity import Group, Identity

    async def serve(me: Identity) -> None:
        async def work(key: str, claim) -> None:
            record("start", name, key, claim.token)
            try:
                await claim.until_wanted()
            finally:
                record("end", name, key)

        async with me, Group(identity=me) as group:
            record("member", name := me.name)
            await group.run_per_key(keys, work)

    async def main() -> None:
        members = [Identity(group=GROUP, namespace=namespace, kubeconfig=k) for k in kubeconfigs]
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: [me.drain() for me in members])
        await asyncio.gather(*map(serve, members))

    wait_for_the_signal()
    asyncio.run(main())


def owns(namespace: str, _: int, keys: list[str], kubeconfig: str) -> None:
    """A key counts as owned from the first true answer to the last."""
    from lease_identity import Group, Identity

    wait_for_the_signal()
    stops = []
    signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
    me = Identity(group=GROUP, namespace=namespace, kubeconfig=kubeconfig)
    with me, Group(identity=me) as group:
        record("member", me.name)
        owned, asked_at = set(), 0.0
        while owned or not stops:
            earlier, earlier_at, asked_at = owned, asked_at, time.monotonic()
            owned = set() if stops else set(filter(group.owns, keys))
            for key in earlier - owned:
                record("end", me.name, key, at=earlier_at)
            for key in owned - earlier:
                record("start", me.name, key, None)
            time.sleep(0 if stops else POLL)


def answers(namespace: str, _: int, keys: list[str], *kubeconfigs: str) -> None:
    """Members that call `owns()` only when a line on stdin asks for it."""
    from lease_identity import Group, Identity

    def shares(count: str) -> list[int]:
        return [sum(map(group.owns, key_names(int(count)))) for group in groups]

    def seconds(prefix: str) -> list[float]:
        """The median call for an owned key, and for another key."""
        times, ask, clock = {True: [], False: []}, groups[0].owns, time.perf_counter
        for key in key_names(len(keys), prefix):
            began_at = clock()
            answer = ask(key)
            ended_at = clock()
            times[answer].append(ended_at - began_at)
        return [median(each) if each else None for each in times.values()]

    wait_for_the_signal()
    with contextlib.ExitStack() as stack:
        groups = []
        for kubeconfig in kubeconfigs:
            me = Identity(group=GROUP, namespace=namespace, kubeconfig=kubeconfig)
            groups.append(stack.enter_context(Group(identity=stack.enter_context(me))))
            groups[-1].owns(keys[0])  # From now on it takes keys.
            record("member", me.name)
        for line in sys.stdin:
            question, argument = line.split()
            record("answer", {"shares": shares, "seconds": seconds}[question](argument))


def readers(namespace: str, _: int, __: list[str], *kubeconfigs: str) -> None:
    from lease_identity import Group

    wait_for_the_signal()
    with contextlib.ExitStack() as stack:
        for kubeconfig in kubeconfigs:
            stack.enter_context(Group(group=GROUP, namespace=namespace, kubeconfig=kubeconfig))
        sys.stdin.read()


def leaderelection(namespace: str, number: int, _: list[str], kubeconfig: str) -> None:
    """The package has no default timing, so this is the timing of its example."""
    from kubernetes import config
    from kubernetes.leaderelection.electionconfig import Config
    from kubernetes.leaderelection.leaderelection import LeaderElection
    from kubernetes.leaderelection.resourcelock.leaselock import LeaseLock

    wait_for_the_signal()
    config.load_kube_config(kubeconfig)
    record("member", name := f"peer-{number}")
    settings = Config(
        LeaseLock(LOCK, namespace, name),
        lease_duration=17,
        renew_deadline=15,
        retry_period=5,
        onstarted_leading=lambda: record("start", name, LOCK, None),
        onstopped_leading=lambda: record("end", name, LOCK),
    )
    LeaderElection(settings).run()


def peering(namespace: str, number: int, _: list[str], kubeconfig: str) -> None:
    """The oldest operator has the highest priority. That is the best case: a join moves nothing."""
    name = f"peer-{number}"
    os.environ.update(KUBECONFIG=kubeconfig, POD_ID=name)  # The import reads the first one.
    import kopf

    class Recorder(logging.Handler):
        def emit(self, line: logging.LogRecord) -> None:
            if line.getMessage().startswith("Resuming operations"):
                record("start", name, LOCK, None)
            elif line.getMessage().startswith("Pausing"):
                record("end", name, LOCK)

    logging.basicConfig(level=logging.INFO)
    logging.getLogger("kopf").addHandler(Recorder())
    wait_for_the_signal()
    record("member", name)
    kopf.run(namespaces=[namespace], peering_name=LOCK, priority=1_000_000 - number)


if __name__ == "__main__":
    kinds = (claims, owns, answers, readers, leaderelection, peering)
    kind, namespace, number, count, *kubeconfigs = sys.argv[1:]
    program = {each.__name__: each for each in kinds}[kind]
    program(namespace, int(number), key_names(int(count)), *kubeconfigs)
