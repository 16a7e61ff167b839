"""Waits for the key, runs the command under a guardian, and starts it again after a lost claim."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future

from lease_identity.ownership.command import guardian, orphans
from lease_identity.ownership.holdings import Hold
from lease_identity.ownership.taker import KeyTaker
from lease_identity.runtime import timing
from lease_identity.runtime.clock import CLOCK_ID, Inbox, monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.text import quoted
from lease_identity.runtime.threads import latch

TOKEN_VARIABLE = b"LEASE_FENCING_TOKEN"


class _Run:
    """One run of the command."""

    def __init__(
        self, command: Sequence[str], token: int, stop_at: float, kill_after: float
    ) -> None:
        self.was_stopped = False
        self._program, self._stop_at, self._began_at = command[0], stop_at, monotonic()
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            theirs.set_inheritable(True)
            settings = map(str, (theirs.fileno(), CLOCK_ID, kill_after, stop_at))
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, *settings, *command],
                env=guardian.given_environment() | {TOKEN_VARIABLE: b"%d" % token},
                close_fds=False,  # The command gets every file that we were given.
                start_new_session=True,  # What kills or stops our whole group must not reach it.
            )
        self.status = asyncio.create_task(self._wait())

    def stop_at(self, moment: float) -> None:
        if moment != self._stop_at:
            self._stop_at = moment
            self.send(f"stop_at {moment}")
        self._process.send_signal(signal.SIGCONT)  # A guardian that is frozen guards nothing.

    def send(self, line: str) -> None:
        with contextlib.suppress(OSError):  # It has ended.
            self._socket.send(f"{line}\n".encode())

    async def _wait(self) -> int:
        said = b""
        with self._socket, contextlib.suppress(ConnectionError):
            while received := await asyncio.get_running_loop().sock_recv(self._socket, 1024):
                said += received
        facts = dict(line.split() for line in said.decode().splitlines())
        returncode = await asyncio.to_thread(self._process.wait)
        self.was_stopped = "stopped" in facts
        if "failed" in facts:
            program, cause = quoted(self._program), os.strerror(int(facts["failed"]))
            log.error("cannot run %s: %s", program, cause, extra={"event": "command_failed"})
        if "ended" in facts:
            return int(facts["ended"])
        line = "the process that guards the command has died, so the command is killed"
        log.error(line, extra={"event": "command_failed"})
        if "started" in facts:
            with contextlib.suppress(OSError):
                os.killpg(int(facts["started"]), signal.SIGKILL)
        await orphans.kill_all(self._began_at)
        return guardian.exit_status(returncode or -signal.SIGKILL)


class CommandRunner(Runnable):
    name = "command"

    def __init__(self, taker: KeyTaker, key: str, command: Sequence[str]) -> None:
        super().__init__(taker.interval)
        self.status: Future[int] = latch()  # With which `exec` should exit.
        self.signals: Inbox[int] = Inbox()
        self._taker, self._holdings = taker, taker.holdings
        self._key, self._command = key, command
        self._run: _Run | None = None
        self._must_exit = False

    def describe(self) -> list[str]:
        return [f"key {quoted(self._key)}"]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._pass_signals_on())
            await self._run_until_done()

    async def close(self) -> None:
        """After a refusal or a bug, the command may still run."""
        if self._run is not None:
            self._run.stop_at(monotonic())
            await self._run.status

    async def _run_until_done(self) -> None:
        key = quoted(self._key)
        log.info("waiting for the key %s", key, extra={"event": "command_waiting"})
        while not self.status.done():
            self.mark_alive()
            if (hold := self._holdings.take(self._key, lambda: None, ())) is None:
                await self._taker.keeper.stepped.wait()
                continue
            run = await self._run_under(hold)
            if self._must_exit or not run.was_stopped:
                self.status.set_result(run.status.result())
            else:
                line = "the command was stopped, because the key %s may move (%s); waiting for it"
                cause = self._taker.why_no_share() or "its claim was not kept on time"
                log.warning(line, key, cause, extra={"event": "command_stopped"})
                await asyncio.sleep(timing.FIRST_RETRY * self.interval)

    async def _run_under(self, hold: Hold) -> _Run:
        line = "starting the command with the key %s and the token %d"
        log.info(line, quoted(hold.key), hold.token, extra={"event": "command_started"})
        kill_after, stepped = timing.KILL * self.interval, self._taker.keeper.stepped
        run = self._run = _Run(self._command, hold.token, self._promise(hold), kill_after)
        run.status.add_done_callback(lambda _: stepped.notify())
        while not run.status.done():
            self.mark_alive()
            run.stop_at(self._promise(hold))
            await stepped.wait()
        self._run = None
        self._holdings.release(hold)
        return run

    def _promise(self, hold: Hold) -> float:
        """Return when the command must get SIGTERM. The key stays until it is dead for certain."""
        holdings = self._holdings
        if holdings.is_lost(hold):
            return min(monotonic(), hold.promised_until - holdings.margin)
        stop_at = min(holdings.share.until, hold.deadline - holdings.margin)
        hold.promised_until = stop_at + holdings.margin
        return stop_at

    async def _pass_signals_on(self) -> None:
        while True:
            for number in await self.signals.take():
                self._must_exit |= number in guardian.STOPS
                if self._run is not None:
                    self._run.send(f"signal {number}")
                elif (self._must_exit or number == signal.SIGHUP) and not self.status.done():
                    self.status.set_result(guardian.KILLED_BY + number)
