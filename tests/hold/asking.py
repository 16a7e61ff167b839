"""Running one probe."""

import asyncio

from lease_identity.hold.probe import Probe
from lease_identity.hold.settings import HolderSettings


def make_check(url, **settings):
    patient = {"renew_interval": 60, "probe_timeout": 60}
    return Probe(HolderSettings(probe=url, **patient, **settings).probe_target).check


def checker(url, insecure=False, **files):
    """Each call runs in a new event loop, not in the one that created the check."""
    files = {f"probe_{name}": path for name, path in files.items()}
    check = make_check(url, probe_insecure=insecure, **files)
    return lambda: asyncio.run(asyncio.wait_for(check(), 30))


def probe(url, **tls):
    return checker(url, **tls)()
