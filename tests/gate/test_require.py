"""`require`, and the readers of its record. tests/faults/test_require.py has the races."""

import asyncio
import json

import pytest

from lease_identity import ApiError, Group, Identity, Requirements, list_members, require
from tests.support.command import run_cli
from tests.support.leases import SLOW
from tests.support.members_api import MembersApi
from tests.support.records import plant_roster, record_of, write_record
from tests.support.waiting import wait_for_value, wait_until


def plant(api, name=None, **data):
    annotations = {f"data.lease-identity/{key}": value for key, value in data.items()}
    api.create_lease(name, group="web", annotations=SLOW | annotations)


def test_it_waits_records_prints_and_lifts(api, start, cli):
    plant(api, version="2.1", codecs="gzip,zstd")
    plant(api, "old", version="1")
    account = api.create_account(["list", "get", "create", "update"])
    gate = start(
        "require",
        "web",
        at_least={"version": "2"},
        supports={"codecs": "zstd"},
        kubeconfig=account.kubeconfig,
    )
    gate.wait_for_log("waiting: old has version=1, below 2 and has no codecs")
    assert record_of(api) is None

    api.delete_lease("old")

    both = "at-least version=2\nsupports codecs=zstd\n"
    assert (gate.wait_exit(), gate.output, record_of(api)) == (0, both, ({"version": "2"}, []))
    lower = cli("require", "web", at_least={"version": "1"})
    assert (lower.returncode, lower.stdout) == (0, both)
    assert "version must stay at least 2" in lower.stderr
    assert cli("require", "web", env={"LEASE_IDENTITY_EXPECTED": "auto"}).stdout == both
    lifted = cli("require", "web", lift=["version", "verison"])
    assert lifted.stdout == "supports codecs=zstd\n"
    assert lifted.stderr == "warning: there was no requirement for verison\n"


def test_a_timeout_writes_nothing(api, cli):
    plant(api, version="1")
    assert cli("require", "web", "--timeout=0", at_least={"version": "2"}).returncode == 1
    assert record_of(api) is None


def test_a_role_that_may_not_write_is_told_as_soon_as_the_gate_is_open(api, cli):
    plant(api, version="2")
    reader = api.create_account(["list", "get"]).kubeconfig
    result = cli("require", "web", at_least={"version": "2"}, kubeconfig=reader)
    assert result.returncode == 3
    assert "cannot write the Lease web.requirements: the verb 'create'" in result.stderr


def test_calls_at_once_lose_no_entry(api, where):
    keys = dict.fromkeys("abcd", "2")
    plant(api, **keys)

    async def together():
        await asyncio.gather(*(require(group="web", at_least={key: "2"}, **where) for key in keys))

    asyncio.run(together())
    assert record_of(api) == (keys, [])


@pytest.mark.parametrize("keywords", [{}, {"lift": "version"}, {"at_least": {"version": "2"}}])
def test_a_record_that_is_not_readable_is_named_at_once_and_never_overwritten(api, where, keywords):
    plant(api, version="2")
    stored = write_record(api, text='{"version": 2}')
    with pytest.raises(ApiError, match=f"{api.namespace}/web.requirements .* newer release"):
        asyncio.run(require(group="web", timeout=None, **keywords, **where))
    assert api.get_lease("web.requirements") == stored


def test_a_record_that_would_be_too_large_is_refused_at_once(api, where):
    with pytest.raises(ApiError, match="over its limit of 16,384"):
        asyncio.run(require(group="web", supports={"a": "b" * 20_000}, timeout=None, **where))
    assert record_of(api) is None


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["--at-least=version=latest"], "--at-least: 'latest' is not a version number"),
        (["--at-least=a=1", "--lift=b"], "--lift: lift first"),
        (["--expected=auto"], "--expected: there is nothing to wait for"),
        (["--lift=a", "--leases-only"], "--leases-only: there is nothing to wait for"),
    ],
)
def test_a_wrong_setting(words, error):
    result = run_cli("require", "web", *words)
    assert (result.returncode, result.stderr.startswith(f"error: {error}")) == (2, True)


def test_a_running_program_follows_the_requirements(api, where):
    with Identity(group="web", data={"version": "2"}, **where) as me, Group(identity=me) as group:
        wait_for_value(lambda: group.requirements, Requirements())
        recorded = asyncio.run(require(group="web", at_least={"version": "2"}, **where))
        wait_for_value(lambda: group.requirements, recorded)
        assert recorded.includes(at_least={"version": "1.5"})
        plant_roster(api, "shop")
        everything = asyncio.run(list_members(selector="", **where))
        assert [each.name for each in everything] == [me.name]

        write_record(api, text="{")
        wait_for_value(lambda: group.requirements, None)


def test_a_collector_looks_for_a_record_again_only_after_the_members_change(api, start):
    def lists(selector):
        return sum(selector in each.uri for each in api.audit(verb="list", resource="leases"))

    def after_lists_of_the_group(count):
        goal = lists("labelSelector") + count
        wait_until(lambda: lists("labelSelector") >= goal)
        return lists("fieldSelector")

    start(group="web", renew_interval="500ms").wait_ready()
    wait_until(lambda: lists("fieldSelector") >= 2)  # At its start, and after its own join.
    settled = after_lists_of_the_group(2)
    assert after_lists_of_the_group(2) == settled

    plant(api, "new", version="2")
    wait_until(lambda: lists("fieldSelector") > settled)


def test_a_member_that_did_not_check_is_marked_and_reported(api, start, cli):
    members = MembersApi()
    collector = start(group="collectors", watch_group="web", events=True).wait_ready()
    start("observe", group="web", members_listen=members.address).wait_ready()
    write_record(api, {"version": "2"})
    plant_roster(api)
    plant(api, "new", version="2")
    plant(api, "old", version="1")

    (event,) = wait_until(api.events)
    assert (event["reason"], event["type"]) == ("RequirementsNotMet", "Warning")
    assert event["note"].endswith(
        "old of group web does not meet the group's requirements: it has version=1, below 2"
    )
    wait_for_value(lambda: collector.metric("unmet_members", lease_group="web"), 1)
    wait_for_value(lambda: (members.member("old") or {}).get("unmet"), ["version"])
    header, new, old, line, _ = cli("status", "web").stdout.splitlines()
    assert [each.split()[-1] for each in (header, new, old)] == ["UNMET", "<none>", "version"]
    assert line == "requirements: at-least version=2 (not met by 1 member)"
    assert cli("status", all_groups=True).stdout.splitlines()[2].split()[-1] == "unmet"
    document = json.loads(cli("status", "web", output="json").stdout)
    assert document["requirements"] == {"atLeast": {"version": "2"}, "supports": {}}

    write_record(api, text="{")
    wait_for_value(lambda: collector.metric("requirements_readable", lease_group="web"), 0)
    assert collector.metric("unmet_members", lease_group="web") is None
    assert "warning: no member can join" in cli("status", "web").stderr
