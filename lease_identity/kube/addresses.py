"""Taking turns among the addresses of the API's host name, which may be several apiservers."""

import socket

from aiohttp.abc import AbstractResolver, ResolveResult


class RotatingResolver(AbstractResolver):
    """aiohttp uses the first address that accepts a connection, however badly it then answers."""

    def __init__(self, resolver: AbstractResolver, failures: int) -> None:
        self._resolver = resolver
        self._failures = failures

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await self._resolver.resolve(host, port, family)
        if not (found and self._failures):
            return found
        # Sorted, or a DNS server that rotates its answers too could undo each of our turns.
        found = sorted(found, key=lambda address: address["host"])
        first = self._failures % len(found)
        return found[first:] + found[:first]

    async def close(self) -> None:
        await self._resolver.close()
