"""The program's log handlers get our records, but cannot block the heartbeat."""

import asyncio
import contextlib
import gc
import logging
import threading

import kopf
import pytest

from lease_identity import Identity
from lease_identity.operator import install
from tests.support.waiting import wait_until


class Blocked(logging.Handler):
    def __init__(self):
        super().__init__()
        self.opened = threading.Event()
        self.records = []

    def emit(self, record):
        self.opened.wait()
        self.records.append(record)

    @property
    def events(self):
        return [record.event for record in self.records if hasattr(record, "event")]


@pytest.fixture(autouse=True)
def no_garbage():
    """A failed task of an earlier test logs when it is collected, in whichever thread runs then."""
    gc.collect()


@pytest.fixture
def handler(caplog):
    """At debug level, asyncio also logs from our thread, before its event loop exists."""
    caplog.set_level("DEBUG")
    handler = Blocked()
    handler.addFilter(lambda record: record.thread != threading.main_thread().ident)
    logging.root.addHandler(handler)
    yield handler
    handler.opened.set()
    logging.root.removeHandler(handler)


@contextlib.contextmanager
def installed(**where):
    membership = install(**where, registry=kopf.OperatorRegistry())
    asyncio.run(asyncio.wait_for(membership.start(), 10))
    yield membership.identity
    asyncio.run(membership.stop())


@pytest.mark.parametrize("holding", [Identity, installed])
def test_a_blocked_handler_delays_no_renewal_and_gets_its_records_later(
    api, where, handler, holding
):
    with holding(**where) as me:
        wait_until(api.lease_names)
        api.delete_lease(me.name)
        wait_until(api.lease_names)
        renewals = len(api.audit(verb="update"))
        wait_until(lambda: len(api.audit(verb="update")) >= renewals + 2)
    assert api.lease_names() == set()
    assert handler.records == []

    handler.opened.set()
    wait_until(lambda: "released" in handler.events)
    assert handler.events.index("recreated") < handler.events.index("released")
    assert {record.threadName for record in handler.records} == {"lease-identity"}
    assert "asyncio" in {record.name for record in handler.records}


def test_a_handler_that_raises_stops_nothing_and_the_loss_is_reported(api, where, handler):
    handler.opened.set()
    handler.addFilter(lambda record: getattr(record, "event", "") != "recreated" or 1 / 0)
    with Identity(**where) as me:
        api.delete_lease(me.name)
        wait_until(lambda: api.lease_names() and api.audit(verb="update")[-1].status == 200)
    wait_until(lambda: "log_dropped" in handler.events)
    assert handler.records[-1].getMessage().startswith("dropped 1 log line, ")


def test_the_programs_own_records_are_not_queued(where, caplog):
    handled_in = []
    caplog.handler.addFilter(note := lambda _: handled_in.append(threading.current_thread()))
    with Identity(**where):
        logging.getLogger("asyncio").error("from the program")
    caplog.handler.removeFilter(note)
    assert handled_in[0] is threading.current_thread()
