"""`status` with all groups."""

import json

import pytest
import yaml

from tests.status.helpers import add_member, on_terminal, words
from tests.support.api import READ_VERBS
from tests.support.leases import OURS
from tests.support.small_limit import LIMIT, WITH_A_SMALL_LIMIT
from tests.support.waiting import wait_until
from tests.support.workloads import Workload

STALE = 3000


@pytest.fixture
def status(cli):
    return lambda *arguments, **flags: cli("status", *arguments, **{"namespace": None} | flags)


@pytest.fixture
def shop(team):
    shop = team("shop")
    add_member(shop, "a", group="web", labels={"version": "1"})
    add_member(shop, "b", group="web", labels={"version": "2"}, age=STALE)
    add_member(shop, "c", group="plain")
    return shop


def test_a_row_for_each_group_and_status_1_until_all_fit(shop, team, status):
    mail = team("mail")
    web, idle = Workload(shop, "web", 2), Workload(mail, "idle", 3)
    result = status("-A")
    assert words(result.stdout)[:4] == [
        ["NAMESPACE", "GROUP", "LIVE", "STALE", "EXPECTED", "VERSIONS", "STATUS"],
        [mail.namespace, "idle", "0", "0", "3", "<none>", "down"],
        [shop.namespace, "plain", "1", "0", "<none>", "<none>", "ok"],
        [shop.namespace, "web", "1", "1", "2", "1,2", "missing"],
    ]
    assert f"2 in trouble: {mail.namespace}/idle, {shop.namespace}/web" in result.stdout
    assert (result.returncode, result.stderr) == (1, "")

    web.scale(1)
    idle.scale(0)
    result = status("-A", "--no-headers")
    assert (result.returncode, [row[-1] for row in words(result.stdout)]) == (0, ["ok"] * 3)
    assert status("-A", "web", "-oname").stdout == f"{shop.namespace}/web\n"
    assert len(words(status("--all-groups", "-oname", namespace=shop.namespace).stdout)) == 2


def test_states_choose_the_members_and_the_counts_stay_whole(shop, status):
    table = words(status("-A", state="Stale, expired").stdout)
    assert table[1][:5] == [shop.namespace, "web", "b", "node", "stale"]
    assert " ".join(table[2]) == "2 groups: 2 live, 1 stale"

    _, web = json.loads(status("-A", state="stale", output="json", expected="1-5").stdout)["groups"]
    assert (web["group"], web["expected"], web["expectedMax"]) == ("web", 1, 5)
    assert (web["counts"]["live"], [each["name"] for each in web["members"]]) == (1, ["b"])
    one = yaml.safe_load(status(f"{shop.namespace}/web", state="live", output="yaml").stdout)
    assert (one["counts"], [each["name"] for each in one["members"]]) == (web["counts"], ["a"])


def test_with_nothing_to_show_it_names_the_groups_that_exist(api, shop, status):
    assert "(plain, web)" in status("wbe", namespace=shop.namespace).stderr
    for arguments in (["web"], ["--all-groups"]):
        assert f"{shop.namespace}/web" in status(*arguments, namespace=api.namespace).stderr
    assert f"{shop.namespace}/web" in status("-A", "wbe").stderr
    assert "--group" not in status("web", selector="zone=a", namespace=shop.namespace).stderr


def test_a_typed_flag_wins_over_the_variable_for_all_namespaces(shop, team, status):
    add_member(mail := team("mail"), "d", group="web")

    def names(*arguments):
        result = status("-oname", *arguments, env={"LEASE_IDENTITY_ALL_NAMESPACES": "true"})
        assert (result.returncode, "-A reads" in result.stderr) == (0, False)
        return result.stdout.split()

    assert f"{mail.namespace}/web" in names()
    assert names("-n", shop.namespace, "web") == ["a", "b"]
    assert names("-n", shop.namespace, "-l", "version=2") == ["b"]
    assert names("-n", mail.namespace, "--all-groups") == [f"{mail.namespace}/web"]


def test_a_label_that_no_holder_can_join_gets_a_warning(shop, status):
    labels = {"lease-identity/group": "Web_API"}
    shop.call("PATCH", Workload(shop, "web", 1).path, {"metadata": {"labels": labels}})
    assert f"no holder can join {shop.namespace}/Web_API" in status("-A").stderr


def test_a_check_that_cannot_be_made_does_not_pass(shop, status):
    flags = {"namespace": shop.namespace}
    unlabelled = status("web", expected="auto", **flags)
    assert unlabelled.returncode == 3
    assert "has the label lease-identity/group=web" in unlabelled.stderr
    anywhere = status("-A", "web", expected="auto")
    assert (anywhere.returncode, "has the label" in anywhere.stderr) == (3, True)
    for expected, exit_status in (("3", 1), ("0-3", 0), ("auto", 3), (None, 0)):
        assert status("-A", "wbe", expected=expected).returncode == exit_status

    flags["kubeconfig"] = shop.create_account(READ_VERBS).kubeconfig
    unasked = status("--all-groups", **flags)
    assert (unasked.returncode, words(unasked.stdout)[1][4]) == (3, "<unknown>")
    assert "the verb 'list' on deployments is not granted" in unasked.stderr
    assert "-A needs a ClusterRole" in status("-A", kubeconfig=flags["kubeconfig"]).stderr


def test_a_group_past_the_limit_has_no_count_and_the_others_have_theirs(shop, status):
    shop.create_leases(LIMIT + 1, group="big", annotations=OURS)
    result = status("-A", prefix=WITH_A_SMALL_LIMIT)
    assert [row[1:3] for row in words(result.stdout)[1:4]] == [
        ["big", "<unknown>"],
        ["plain", "1"],
        ["web", "1"],
    ]
    assert result.returncode == 3
    assert f"cannot count {shop.namespace}/big: the group has more Leases" in result.stderr


def test_watching_shows_groups_that_change_come_and_go(shop, start, control_plane, tmp_path):
    web = Workload(shop, "web", 1)
    watch = start("status", "-Aw", namespace=None, renew_interval="1s")
    flags = {"kubeconfig": control_plane.kubeconfig, "size": (24, 80)}
    with on_terminal(tmp_path, "status", "-Aw", **flags) as tty:
        tty.wait_for_frame("2 groups")
        wait_until(lambda: "2 groups" in watch.output)
        web.scale(5)
        shop.delete_lease("c")
        assert f"1 in trouble: {shop.namespace}/web" in tty.wait_for_frame("missing")
        assert "plain" not in tty.wait_for_frame("1 group:")
    wait_until(lambda: "gone" in watch.output and "missing" in watch.output)
