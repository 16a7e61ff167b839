"""What a program says about itself: the keywords, `from_env()` and `update()`."""

import asyncio
import inspect

import pytest

from lease_identity import Identity, Pod, SettingError, list_members
from lease_identity.cli.hold import hold
from lease_identity.library.settings import IdentitySettings
from lease_identity.runtime.flags import variable_for
from tests.support.waiting import wait_for_value

SLOW = {"renew_interval": "1m"}  # So no renewal comes by itself during a test.


def only_member(where):
    (member,) = asyncio.run(list_members(**where))
    return member


def test_an_update_is_sent_at_once_and_lasts_for_later_entries(api, where):
    def published():
        member = only_member(where)
        return member.address, member.data

    me = Identity(address="web:80", data={"version": "1", "gone": ""}, **where | SLOW)
    me.update(data={"early": "yes"})
    with me:
        assert published() == ("web:80", {"version": "1", "gone": "", "early": "yes"})
        with pytest.raises(SettingError, match="4 KiB"):
            me.update(address="never:1", data={"big": "x" * 4096})
        for number in range(1000):
            me.update(data={"version": str(number), "gone": None})
        wait_for_value(published, ("web:80", {"version": "999", "early": "yes"}))
        assert len(api.audit(verb="update")) < 20
    me.update(address=None)
    with me:
        assert published() == (None, {"version": "999", "early": "yes"})


def test_from_env_reads_the_variables_and_a_keyword_overrides_one(where, monkeypatch, caplog):
    variables = {
        "POD": "shop/web-0",
        "POD_UID": "0b5c",
        "DATA": "supports=v1,v2=x\n",
        "LABEL": "a=1, b=2",
        "STATS": "True",
        "ADDRESS": "not valid, but overridden",
        "STABLE_ID": "",
        "LISTEN": ":8080",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"LEASE_IDENTITY_{name}", value)
    with Identity.from_env(address="web:80", **where):
        member = only_member(where)
    assert member.pod == Pod(namespace="shop", name="web-0", uid="0b5c")
    assert (member.data, member.labels) == ({"supports": "v1,v2=x\n"}, {"a": "1", "b": "2"})
    assert member.address == "web:80"
    assert member.stats.linux.working_set_bytes > 2**20
    assert "LEASE_IDENTITY_LISTEN is not a setting of Identity, and is ignored" in caplog.text


@pytest.mark.parametrize("name", ["STATS", "PROBE_FAILURES", "DATA", "LABEL", "ADDRESS"])
def test_from_env_names_a_wrong_variable(monkeypatch, name):
    monkeypatch.setenv(f"LEASE_IDENTITY_{name}", "nonsense")
    with pytest.raises(SettingError, match=f"in LEASE_IDENTITY_{name}, 'nonsense'"):
        Identity.from_env()


def test_from_env_has_each_keyword_under_the_variable_of_hold():
    keywords = inspect.signature(Identity).parameters.keys() - {"timeout"}
    of_hold = {flag.name: flag.envvar for flag in hold.params if flag.name in keywords}
    assert of_hold == {keyword: variable_for(keyword) for keyword in IdentitySettings.declared}
    assert of_hold.keys() == keywords


def test_a_subclass_may_still_use_the_new_names(where):
    class Mine(Identity):
        pass

    me = Mine(**where)
    me.data = me.address = me.update = 1
    assert (me.data, me.address, me.update) == (1, 1, 1)
