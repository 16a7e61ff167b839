"""Credentials that change under a running member. The old ones really stop working."""

from datetime import timedelta

import pytest

from tests.faults.fleet import LONG, let_it_last
from tests.faults.logins import (
    PLUGIN_TOKEN_SECONDS,
    Tokens,
    use_exec_plugin,
    use_pod_token,
    use_token_file,
)
from tests.faults.logs import wait_for_cause, wait_for_recovery
from tests.faults.member import DURATION, INTERVAL


@pytest.mark.parametrize(
    "log_in", [use_token_file, use_exec_plugin, use_pod_token], ids=["file", "plugin", "in-cluster"]
)
def test_a_token_is_replaced_and_then_refused(fleet, log_in):
    for member in fleet:
        log_in(fleet, member)
    first, second = Tokens(fleet), Tokens(fleet)
    first.hand_out()
    fleet.start()

    with fleet.monitor.undisturbed():
        second.hand_out()
        first.revoke()
        first.wait_until_refused()
        let_it_last(3 * INTERVAL)
    assert not any("401" in member.new_log.split() for member in fleet)

    # Revoking the second set would stop the members one by one, because each token is cached.
    first.hand_out()
    for member in fleet:
        wait_for_cause(member, "renew the Lease", "401 Unauthorized")
    with fleet.monitor.not_current():
        let_it_last(LONG)
    second.hand_out()

    fleet.recovers()
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", "401 Unauthorized")


def test_an_exec_plugin_with_a_short_expiry_fails_for_a_while(fleet):
    for member in fleet:
        use_exec_plugin(fleet, member)
    fleet.start()

    def runs() -> list[int]:
        return [len((member.folder / "runs").read_text().split()) for member in fleet]

    before = runs()
    with fleet.monitor.undisturbed():
        let_it_last(3 * PLUGIN_TOKEN_SECONDS)
    for earlier, later in zip(before, runs(), strict=True):
        assert 3 <= later - earlier <= 10, "once per expiry or a little more, not once per request"

    markers = [member.write("broken", "") for member in fleet]
    for member in fleet:
        wait_for_cause(member, "renew the Lease", "the credential plugin")
    with fleet.monitor.not_current():
        let_it_last(LONG)
    for marker in markers:
        marker.unlink()

    fleet.recovers()
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", "ended with status 1: login failed")


def test_a_client_certificate_is_replaced_on_disk(fleet, authority):
    def replace(seconds: float) -> None:
        for member in fleet:
            lifetime = timedelta(seconds=seconds)
            member.use_certificate(authority.issue(member.account.user, lifetime=lifetime))

    replace(3600)
    fleet.start()

    with fleet.monitor.undisturbed():
        replace(6)
        let_it_last(2)
        for member in fleet:  # A half-finished update: a new certificate with the old key.
            member.write("client.crt", authority.issue(member.account.user).certificate)
        let_it_last(2)
        replace(7)
        let_it_last(5)

    for member in fleet:
        wait_for_cause(member, "renew the Lease", "401 Unauthorized")
    with fleet.monitor.not_current():
        let_it_last(DURATION + INTERVAL)
    replace(3600)

    fleet.recovers()
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", "401 Unauthorized")
