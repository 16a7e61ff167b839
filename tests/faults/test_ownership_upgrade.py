"""Members of release 0.2, which knows no roster, share keys with members of the present code."""

import pytest

from tests.faults.injections import swallow
from tests.faults.member import INTERVAL
from tests.faults.outages import frozen
from tests.support.owners import keys_that_were, shares_of
from tests.support.releases import RELEASED, install_release
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    install_release(RELEASED, folder := tmp_path_factory.mktemp("release"))
    return folder


@pytest.fixture
def start_earlier(owners, release):
    def start(**settings):
        python = release / ".venv/bin/python"
        member = owners.start("owns", python=python, env={"PYTHONPATH": None}, **settings)
        assert member.wait_for_log(r"with (/.*)\n")[1].startswith(str(release))
        return member

    return start


@pytest.mark.parametrize("stable", [False, True], ids=["deployment", "stateful-set"])
def test_a_rolling_upgrade_and_a_rollback_give_no_key_two_owners(owners, start_earlier, stable):
    ids = ["web-0", "web-1"] if stable else [None, None]
    members = [start_earlier(stable_id=each) for each in ids]
    owners.wait_until_shared_by(*members)

    def replace(index, start, *style):
        """A Deployment starts the new pod first. A StatefulSet stops the old one first."""
        old = members[index]
        if stable:
            assert old.terminate() == 0
        members[index] = start(*style, stable_id=ids[index])
        if not stable:
            members[index].wait_for_log("Lease")
            assert old.terminate() == 0
        owners.wait_until_shared_by(*members)

    replace(0, owners.start, "tasks")
    replace(1, owners.start, "owns")
    replace(1, start_earlier)
    replace(0, start_earlier)


def test_an_open_claim_is_lost_before_an_earlier_release_owns_its_key(owners, start_earlier):
    present = owners.start("stubborn")
    owners.wait_until_shared_by(present)

    earlier = start_earlier()
    owners.wait_until_shared_by(present, earlier)

    moved = shares_of(present, earlier)[1]
    assert keys_that_were("wanted", present) == moved
    wait_until(lambda: keys_that_were("lost", present) >= moved)


def test_each_release_takes_the_keys_of_a_frozen_member_of_the_other(owners, start_earlier):
    present, earlier = owners.start("claims"), start_earlier()
    owners.wait_until_shared_by(present, earlier)

    for stopped, other in ((earlier, present), (present, earlier)):
        with frozen(stopped.pid):
            owners.wait_until_shared_by(other)
        owners.wait_until_shared_by(present, earlier)


def test_a_newcomer_waits_for_an_earlier_release_that_cannot_see_it(
    owners, start_earlier, hosts, proxy
):
    founder = owners.start("owns", renew_interval=INTERVAL / 2)
    owners.wait_until_shared_by(founder)
    assert founder.terminate() == 0  # With an empty roster, a newcomer could enter at once.
    hosts.use_host_name(proxy)
    blind = start_earlier(kubeconfig=hosts.where["kubeconfig"], renew_interval=1.5 * INTERVAL)
    owners.wait_until_shared_by(blind)

    with proxy.injecting(swallow, "list", "watch"):
        proxy.end_watches()
        owners.wait_until_shared_by(owners.start("tasks"))


def test_a_rollback_after_a_crash_gives_no_key_two_owners(owners, start_earlier):
    """Release 0.2 takes the Lease over, and keeps the annotations that it does not know."""
    staying, crashing = owners.start("tasks"), owners.start("owns", stable_id="web-1")
    owners.wait_until_shared_by(staying, crashing)

    crashing.kill()

    owners.wait_until_shared_by(staying, start_earlier(stable_id="web-1"))
