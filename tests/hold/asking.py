"""Running one probe."""

import asyncio


def checker(url, insecure=False, **files):
    """Each call runs in a new event loop, not in the one that created the check."""
    files = {name: str(path) for name, path in files.items()}
    check = make_check(probe_settings(url, renew_interval=10, insecure=insecure, **files))
    return lambda: asyncio.run(asyncio.wait_for(check(), 30))


def probe(url, **tls):
    return checker(url, **tls)()
