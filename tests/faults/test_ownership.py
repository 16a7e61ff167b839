"""`Group` during faults. The processes themselves record what they own, and when."""

import contextlib
import json
import signal

import pytest
import yaml
from prometheus_client import CollectorRegistry

from lease_identity import Group, Identity
from tests.faults.hosts import GEVENT, said
from tests.faults.injections import refuse, swallow
from tests.faults.member import INTERVAL
from tests.faults.outages import frozen
from tests.support.clocks import faketime_variables
from tests.support.notes import write_false_note
from tests.support.owners import Owners
from tests.support.waiting import wait_for_value, wait_until


@pytest.fixture
def proxied(api, proxy, tmp_path):
    """A kubeconfig for a process that reaches the API through the proxy."""
    config = yaml.safe_load(api.plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {
        "server": proxy.url,
        "certificate-authority": str(proxy.ca_file),
    }
    (path := tmp_path / "proxied").write_text(json.dumps(config))
    return path


@contextlib.contextmanager
def cut_off(proxy):
    with proxy.injecting(swallow):
        proxy.silence_connections()
        yield


def test_no_key_ever_has_two_owners(api, launcher, proxy, proxied):
    owners = Owners(api, launcher, INTERVAL)
    far, steady = owners.start(KUBECONFIG=proxied), owners.start()
    ahead = owners.start(**faketime_variables(), FAKETIME="+7200")
    wait_until(lambda: all(map(owners.records, (far, ahead, steady))))
    owners.wait_until_shared_by(far, ahead, steady)

    with cut_off(proxy):
        owners.wait_until_shared_by(ahead, steady)
    late = owners.start()
    with frozen(ahead.pid):
        wait_until(lambda: owners.records(late))
        owners.wait_until_shared_by(far, late, steady)
    api.delete_lease(far.lease_name)
    wait_until(lambda: owners.records(ahead)[-1].keys == set())
    wait_until(lambda: owners.records(ahead)[-1].keys)
    owners.wait_until_shared_by(far, ahead, late, steady)

    late.kill()
    owners.wait_until_shared_by(far, ahead, steady)
    far.send_signal(signal.SIGUSR1)
    owners.wait_until_shared_by(ahead, steady)
    ahead.kill()
    write_false_note(api, ahead.lease_name)
    owners.wait_until_shared_by(steady)

    assert owners.overlaps() == []
    assert all(any(each.keys for each in owners.records(one)) for one in (far, ahead, late))


def test_the_records_show_two_owners_if_there_are(api, launcher):
    owners = Owners(api, launcher, INTERVAL / 2)
    for namespace in (api.namespace, f"{api.namespace}-2"):
        owners.start(namespace)
    wait_until(owners.overlaps)


def test_a_view_says_when_it_is_not_current(api, proxy, proxied):
    where = {"namespace": api.namespace, "renew_interval": INTERVAL}
    registry = CollectorRegistry()

    def exported():
        return {each.name: each.value for kind in registry.collect() for each in kind.samples}

    with Identity(**where, kubeconfig=proxied) as me, Group(identity=me) as group:
        registry.register(group.metrics())
        changes = group.changes()
        assert next(changes)
        with cut_off(proxy):
            while next(changes) is not None:
                pass
            assert (group.members, group.owns("a")) == (None, False)
            assert group.not_current_reason
            assert exported()["lease_identity_view_current"] == 0
            assert "lease_identity_leases" not in exported()
        assert [each.state for each in next(changes)] == ["live"]


def test_a_member_that_renews_but_cannot_list_gives_its_keys_up(api, launcher, proxy, proxied):
    owners = Owners(api, launcher, INTERVAL)
    blind, other = owners.start(KUBECONFIG=proxied), owners.start()
    wait_until(lambda: owners.records(blind) and owners.records(other))
    owners.wait_until_shared_by(blind, other)

    with proxy.injecting(refuse(403), "list"):
        owners.wait_until_shared_by(other)
    wait_until(lambda: owners.records(blind)[-1].keys)

    assert owners.overlaps() == []
    assert "this member owns no keys for now" in blind.log


def test_the_lease_is_released_even_if_the_drain_is_refused(api, proxy, proxied):
    me = Identity(namespace=api.namespace, renew_interval=INTERVAL, kubeconfig=proxied)
    with me, Group(identity=me):
        wait_until(lambda: "takes-keys" in str(api.get_lease(me.name)))
        with proxy.injecting(refuse(500), "update"):
            me.__exit__()
    wait_for_value(api.lease_names, set())


@pytest.mark.parametrize("patch", ["", GEVENT], ids=["plain", "gevent"])
def test_a_forked_child_owns_nothing_until_it_enters(hosts, patch):
    program = hosts.run(
        patch,
        """
        from lease_identity import Group, Identity

        me = Identity(**where, timeout=None)
        group = Group(identity=me)
        with me, group:
            next(_ for _ in group.ownership_changes() if group.owns("a"))
            if os.fork() == 0:
                say("child", group.owns("a"), group.members, *group.changes())
                with me, group:
                    say("entered", len(group.members), len([*group.metrics().collect()]) > 0)
                os._exit(0)
            os.wait()
            say("parent", any(group.owns("a") for _ in group.ownership_changes()))
        """,
    )
    assert said(program, "child") == [["False", "None", "None"]]
    assert said(program, "entered") == [["2", "True"]]
    assert said(program, "parent") == [["True"]]
    assert (program.wait_exit(), "Traceback" in program.log) == (0, False)
