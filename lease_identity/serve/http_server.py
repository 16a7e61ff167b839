"""An HTTP listener that serves one request on each connection, and limits its connections."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterable

from aiohttp import web

from lease_identity.core.errors import SettingError
from lease_identity.core.listen import Address
from lease_identity.manager.descriptors import most_connections
from lease_identity.serve.acceptor import Acceptor
from lease_identity.serve.listening import cannot_listen, listen_on

# aiohttp would log a traceback for each client that does not speak HTTP, and quote its headers.
_SILENT = logging.Logger("lease_identity.http", logging.CRITICAL + 1)


@contextlib.asynccontextmanager
async def http_server(
    setting: str, address: Address, routes: Iterable[web.RouteDef], share: float, lifetime: float
) -> AsyncIterator[str]:
    """Listen, and yield the URL. Raises `SettingError` for `setting` if the port cannot be used."""
    app = web.Application()
    app.add_routes(routes)
    app.on_response_prepare.append(_close_afterwards)
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=0.1)
    await runner.setup()
    assert runner.server is not None
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        try:
            listeners = await listen_on(address, stack)
        except (OSError, UnicodeError) as error:
            raise SettingError(setting, cannot_listen(address, error)) from None
        url = f"http://{Address(address.host, listeners[0].getsockname()[1])}"
        acceptor = Acceptor(runner.server, most_connections(share), lifetime, url)
        async with acceptor.accepting(listeners):
            yield url


async def _close_afterwards(_: web.Request, response: web.StreamResponse) -> None:
    """Then no client keeps an idle connection, or reuses one just as we close it."""
    response.force_close()
    response.headers["Connection"] = "close"
