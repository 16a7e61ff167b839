"""What the proxy can do to requests."""

import asyncio
import contextlib
import json
import threading
import time
from email.utils import formatdate

from aiohttp import web

from tests.faults.proxy import Exchange, Fault


def error_event(code: int) -> dict:
    return {"type": "ERROR", "object": _status(code)}


def refuse(code: int, retry_after: int | None = None) -> Fault:
    async def fault(exchange: Exchange):
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        return web.json_response(_status(code), status=code, headers=headers)

    return fault


def end_in_error(code: int) -> Fault:
    """A watch that opens normally, and then ends with an error event."""

    async def fault(exchange: Exchange):
        return web.json_response(text=json.dumps(error_event(code)) + "\n")

    return fault


def delay_reply(seconds: float) -> Fault:
    async def fault(exchange: Exchange):
        reply = await exchange.forward()
        await asyncio.sleep(seconds)
        return await exchange.answer(reply)

    return fault


def hold_until(delivered: threading.Event) -> Fault:
    """The request arrives late, whether or not its sender is still waiting."""

    async def fault(exchange: Exchange):
        while not delivered.is_set():
            await asyncio.sleep(0.02)
        return await exchange.answer(await exchange.forward())

    return fault


def wrong_date(how: float | str) -> Fault:
    """The Date header is this many seconds ahead, or "frozen", or "missing"."""
    frozen_at = time.time()

    async def fault(exchange: Exchange):
        reply = await exchange.forward()
        if how == "missing":  # It is empty, because aiohttp adds one if there is none.
            return await exchange.answer(reply, Date="")
        date = frozen_at if how == "frozen" else time.time() + how
        return await exchange.answer(reply, Date=formatdate(date, usegmt=True))

    return fault


async def pass_on(exchange: Exchange):
    """No fault: this only records the requests."""
    return await exchange.answer(await exchange.forward())


async def maintenance_page(exchange: Exchange):
    return web.Response(text="<html>maintenance</html>", content_type="text/html")


async def quote_the_token(exchange: Exchange):
    """A gateway that repeats the credential in its refusal."""
    message = f"cannot verify {exchange.request.headers['Authorization']}"
    return web.json_response(_status(502) | {"message": message}, status=502)


async def lose_reply(exchange: Exchange):
    """The request succeeds, but the connection breaks before the reply is sent."""
    reply = await exchange.forward()
    return exchange.hang_up() if reply.ok else await exchange.answer(reply)


async def swallow(exchange: Exchange):
    await asyncio.Event().wait()


@contextlib.contextmanager
def cut_off(proxy):
    with proxy.injecting(swallow):
        proxy.silence_connections()
        yield


def _status(code: int) -> dict:
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "message": "injected by the proxy",
        "code": code,
    }
