"""During an upgrade, an earlier release shares a namespace with the present code."""

import json

import pytest

from tests.support.api import RUN_VERBS
from tests.support.releases import FORMATS, install_release
from tests.support.waiting import wait_for_value, wait_until


@pytest.mark.parametrize("commit", FORMATS.values(), ids=[f"format-{each}" for each in FORMATS])
def test_each_counts_and_collects_the_leases_of_the_other(api, start, cli, tmp_path, commit):
    prefixes = {"earlier": install_release(commit, tmp_path), "present": ()}
    accounts = {name: api.create_account(RUN_VERBS, name) for name in prefixes}
    timings = {"renew_interval": "1s", "lease_duration": "5s"}

    def run(release, group, **flags):
        kubeconfig, prefix = accounts[release].kubeconfig, prefixes[release]
        return start(kubeconfig=kubeconfig, prefix=prefix, group=group, **timings, **flags)

    def members(release, group):
        document = json.loads(
            cli("status", prefix=prefixes[release], group=group, output="json").stdout
        )
        changing = {"ageSeconds": None, "renewTime": None}
        return [member | changing for member in document["members"]]

    # A group for each direction, named after the release that survives in it.
    others = {"earlier": "present", "present": "earlier"}
    survivors = {name: run(name, group=name) for name in others}
    victims = {name: run(other, group=name, label={"zone": "a"}) for name, other in others.items()}
    for instance in (*survivors.values(), *victims.values()):
        instance.wait_ready(60)
        wait_for_value(lambda instance=instance: instance.metric("leases", state="live"), 2)
    for group in others:
        assert members("earlier", group) == members("present", group) != []

    for victim in victims.values():
        victim.kill()
    wait_for_value(api.lease_names, {each.lease_name for each in survivors.values()})
    for name, victim in victims.items():
        (deletion,) = wait_until(lambda v=victim: api.audit(verb="delete", name=v.lease_name))
        assert (deletion.user, deletion.status) == (accounts[name].user, 200)
        assert not api.audit(verb="delete", name=survivors[name].lease_name)
