"""The library changes nothing that belongs to the program around it."""

import asyncio
import os
import random
import socket
import tempfile
from pathlib import Path

import kopf

from lease_identity.operator import install
from tests.support.collection import outlast_a_collection


def test_its_sockets_its_umask_and_its_random_numbers(api, where, monkeypatch):
    umasks, umask = [], os.umask
    monkeypatch.setattr(os, "umask", lambda mask: umasks.append(mask) or umask(mask))
    ours, peer = socket.socketpair()
    with ours, peer, tempfile.TemporaryDirectory() as folder:
        socket.setdefaulttimeout(30)
        try:
            random_state = random.getstate()
            membership = install(
                **where, socket=Path(folder, "s"), registry=kopf.OperatorRegistry()
            )
            asyncio.run(membership.start())
            outlast_a_collection(api)
            asyncio.run(membership.stop())
        finally:
            socket.setdefaulttimeout(None)
        assert os.get_blocking(ours.fileno())
    assert (umasks, random.getstate()) == ([], random_state)
