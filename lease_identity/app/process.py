"""An instance as a process: its servers, its first log line, its signals and its exit status."""

import asyncio
import contextlib
import gc
import os
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version

from lease_identity.app.interrupts import exit_within
from lease_identity.app.supervisor import LoopDied, supervised
from lease_identity.core.durations import format_duration
from lease_identity.core.errors import SettingError
from lease_identity.core.listen import Address
from lease_identity.loops.loop import log
from lease_identity.loops.parts import Parts

_EXIT_SECONDS = 4.0


@dataclass(frozen=True, kw_only=True)
class Serving:
    listen: Address | None = None
    grpc_listen: Address | None = None
    socket: str | None = None
    expected: int | None = None


def run_process(wire: Callable[[], Parts], server: str, serving: Serving) -> int:
    """Run until a signal, and return the exit status."""
    try:
        asyncio.run(_run(wire, server, serving))
    except LoopDied:
        log.critical("a bug has ended the process", exc_info=True, extra={"event": "bug"})
        return 1
    finally:
        gc.freeze()  # The collection at exit is slow on a starved CPU, and no timer cuts it short.
    return 0


async def _run(wire: Callable[[], Parts], server: str, serving: Serving) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    parts = wire()
    async with contextlib.AsyncExitStack() as stack:
        # The servers come first, so that a busy port is reported before anything is written.
        addresses = await _start_servers(stack, parts, serving)
        _log_start(parts, server, addresses)
        supervisor = await stack.enter_async_context(supervised(parts.loops))
        status = 1
        try:
            await supervisor.guard(stop.wait())
            status = 0
        finally:
            exit_within(_EXIT_SECONDS, status)
    # A second signal must not turn a clean exit into a death by signal.
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)


async def _start_servers(
    stack: contextlib.AsyncExitStack, parts: Parts, serving: Serving
) -> list[str]:
    """Each is imported only where it is asked for, which keeps a plain `hold` small."""
    addresses = []
    if serving.listen is not None:
        from lease_identity.serve.http import serve_http

        http = serve_http(serving.listen, parts, serving.expected)
        addresses.append(await stack.enter_async_context(http))
    if serving.grpc_listen is not None:
        with _importing_grpc("grpc_listen"):
            from lease_identity.serve.grpc_health import serve_grpc_health

        health = serve_grpc_health(serving.grpc_listen, parts)
        addresses.append(await stack.enter_async_context(health))
    if serving.socket is not None:
        with _importing_grpc("socket"):
            from lease_identity.serve.members_socket import serve_members

        addresses.append(await stack.enter_async_context(serve_members(serving.socket, parts)))
    return addresses


@contextlib.contextmanager
def _importing_grpc(setting: str) -> Iterator[None]:
    # Its C core reads these as it loads. It writes to stderr past our log, and would try to pause
    # its threads whenever a kubeconfig's exec plugin is forked.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        yield
    except ModuleNotFoundError:
        raise SettingError(
            setting, "this needs the extra 'grpc'; in a clone, run pip install '.[grpc]'"
        ) from None


def _log_start(parts: Parts, server: str, addresses: list[str]) -> None:
    facts, extra = [f"cluster {server}"], {"event": "started"}
    if parts.heartbeat is not None:
        claim = parts.heartbeat.claim
        extra["lease"] = claim.name
        facts += [
            f"namespace {claim.settings.namespace}",
            f"Lease {claim.name}",
            f"renew interval {format_duration(parts.interval)}",
            f"lease duration {format_duration(claim.settings.lease_duration)}",
        ]
    elif parts.viewer is not None:
        facts += [
            f"namespace {parts.viewer.scope.namespace}",
            f"renew interval {format_duration(parts.interval)}",
        ]
    if parts.viewer is not None:
        facts.append(f"watching {parts.viewer.scope.description or 'every Lease'}")
    if parts.collectors:
        facts.append(f"collection {next(iter(parts.collectors.values())).mode}")
    facts += [f"serving {address}" for address in addresses]
    log.info(
        "lease-identity %s started: %s", version("lease-identity"), ", ".join(facts), extra=extra
    )
