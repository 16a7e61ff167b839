"""`install()` in an operator of the user's, under stock `kopf run`."""

import asyncio
import inspect
import json
import logging
import re
import socket
import sys
import textwrap
import urllib.error
import urllib.request
from itertools import pairwise
from pathlib import Path

import kopf
import kopf.testing
import pytest

from lease_identity import Group, SettingError
from lease_identity.cli.run import run
from lease_identity.operator import install
from tests.support.api import AdminApi
from tests.support.collection import outlast_a_collection
from tests.support.ports import free_port
from tests.support.records import write_record
from tests.support.waiting import wait_for_value, wait_until

INTERVAL = 1.0
EXAMPLE = Path(__file__).parents[2] / "examples/kopf_operator.py"
SPLITTING_EXAMPLE = EXAMPLE.with_name("kopf_split_objects.py")


@pytest.fixture
def kopf_run(api, launcher):
    def kopf_run(file, *flags, port=None):
        words = [sys.executable, "-m", "kopf", "run", file, "--standalone", "-n", api.namespace]
        return launcher.spawn([*words, *flags], {"KUBECONFIG": api.plane.kubeconfig}, port)

    return kopf_run


@pytest.fixture
def operator_file(api, tmp_path):
    def operator_file(rest="", **keywords):
        keywords = {"namespace": api.namespace, "renew_interval": INTERVAL} | keywords
        file = tmp_path / "my_operator.py"
        file.write_text(
            "import kopf, lease_identity.operator\n"
            f"membership = lease_identity.operator.install(**{keywords!r})\n"
            + textwrap.dedent(rest)
        )
        return file

    return operator_file


def liveness(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz", timeout=10) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def test_a_handler_that_blocks_delays_no_renewal_and_sigterm_releases(api, kopf_run, operator_file):
    blocking = f"""
        import time

        @kopf.on.event("configmaps", labels={{"block": "yes"}})
        async def block(**_):
            print(time.time(), flush=True)
            time.sleep({7 * INTERVAL})
            print(time.time(), flush=True)
    """
    port = free_port()
    operator = kopf_run(operator_file(blocking, listen=f"127.0.0.1:{port}"), port=port).wait_ready()
    assert api.lease_names() == {operator.lease_name}
    config_map = {"metadata": {"name": "a", "labels": {"block": "yes"}}}
    api.call("POST", f"/api/v1/namespaces/{api.namespace}/configmaps", config_map)

    wait_until(lambda: operator.output)
    assert operator.metric("leases", state="live") == 1
    outlast_a_collection(api)
    wait_until(lambda: len(operator.output.split()) == 2)
    began, ended = map(float, operator.output.split())
    renewals = [each.received.timestamp() for each in api.audit(verb="update", resource="leases")]
    times = [began, *(each for each in renewals if began < each < ended), ended]
    assert ended - began >= 7 * INTERVAL
    assert max(later - earlier for earlier, later in pairwise(times)) < 2 * INTERVAL
    assert len(times) - 2 >= 6

    assert operator.terminate() == 0
    assert api.lease_names() == set()


def test_the_example(api, kopf_run):
    default = AdminApi(api.plane, "kube-apiserver-lease")
    api.call("POST", f"/api/v1/namespaces/{api.namespace}/configmaps", {"metadata": {"name": "a"}})
    port = free_port()
    operator = kopf_run(EXAMPLE, f"--liveness=http://127.0.0.1:{port}/healthz")
    operator.wait_for_log(f"{operator.lease_name} says hello to a")
    wait_for_value(lambda: default.lease_names("greeter"), {operator.lease_name})
    report = wait_until(lambda: liveness(port))["lease-identity/greeter"]
    assert report.keys() == {"lease", "state", "ready", "problems"}
    assert report["lease"] == operator.lease_name
    assert "serving" not in operator.log
    assert operator.terminate() == 0
    assert default.lease_names("greeter") == set()


def test_replicas_of_the_example_split_the_objects_and_pick_up_those_of_a_crashed_one(
    api, kopf_run
):
    names = {f"map-{number}" for number in range(30)}
    for name in names:
        path = f"/api/v1/namespaces/{api.namespace}/configmaps"
        api.call("POST", path, {"metadata": {"name": name, "labels": {"split": ""}}})
    replicas = crashed, survivor = [kopf_run(SPLITTING_EXAMPLE) for _ in range(2)]

    def reconciled(replica, data):
        return set(re.findall(rf"reconciled (\S+): {data}", replica.log))

    for replica in replicas:
        replica.wait_for_log("owns its keys now")
    # Both have read the same roster, so the first no longer serves the keys of the second.
    ours = api.in_namespace("kube-apiserver-lease").leases_path
    ours += "?labelSelector=k8s.io/component=splitter"
    wait_for_value(lambda: len({*re.findall(r'"epoch":\d+', str(api.call("GET", ours)))}), 1)
    for name in names:
        api.call("PATCH", f"{path}/{name}", {"data": {"n": "2"}})
    wait_for_value(lambda: reconciled(crashed, "{'n'") | reconciled(survivor, "{'n'"), names)
    assert reconciled(crashed, "{'n'") == names - reconciled(survivor, "{'n'") != set()

    crashed.kill()
    for name in names:
        api.call("PATCH", f"{path}/{name}", {"data": {"n": "3"}})

    wait_for_value(lambda: reconciled(survivor, "{'n': '3'"), names)
    assert survivor.terminate() == 0
    assert "Traceback" not in survivor.log


def test_a_replica_takes_keys_only_if_the_operator_uses_them(api):
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace, "renew_interval": 1}
    lazy, eager = (
        install(**where, takes_keys=each, registry=kopf.OperatorRegistry())
        for each in (False, True)
    )
    assert (isinstance(lazy.group, Group), lazy.group.members) == (True, None)
    with pytest.raises(RuntimeError, match="the operator enters this Group"), lazy.group:
        pass

    def takers():
        return {each["metadata"]["name"] for each in api.list_leases() if "takes-keys" in str(each)}

    try:
        for each in (lazy, eager):
            asyncio.run(each.start())
            wait_until(lambda each=each: each.group.members)
        wait_for_value(takers, {eager.identity.name})
        assert "has not asked for keys" in lazy.group.not_owning_reason
        wait_until(lambda: eager.group.owns("a"))  # Several intervals later.
        assert takers() == {eager.identity.name}, "reading a property changes nothing"
        assert not lazy.group.owns("a")
        wait_for_value(takers, {eager.identity.name, lazy.identity.name})
    finally:
        for each in (lazy, eager):
            asyncio.run(each.stop())


def test_the_cleanup_waits_for_an_open_claim(api):
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace, "renew_interval": 1}
    membership = install(**where, registry=kopf.OperatorRegistry())

    async def operate():
        await membership.start()
        try:
            async with membership.group.claim("a", timeout=30) as claim:
                stopping = asyncio.create_task(membership.stop())
                await claim.until_wanted()
                await asyncio.sleep(0.3)
                assert (stopping.done(), claim.lost) == (False, False)
                assert api.get_lease(membership.identity.name)
        finally:
            await membership.stop()

    asyncio.run(operate())
    assert api.lease_names() == {"kube-apiserver.owners"}


def test_those_who_wait_for_changes_are_woken_if_the_operator_cannot_start(api):
    async def fail(membership):
        changes = membership.group.ownership_changes()
        await anext(changes)
        waiting = asyncio.ensure_future(anext(changes))
        with pytest.raises(SettingError):
            await membership.start()
        await asyncio.wait_for(waiting, 30)
        assert [each async for each in changes] == []

    with socket.create_server(("127.0.0.1", 0)) as busy:
        keywords = {"listen": f"127.0.0.1:{busy.getsockname()[1]}", "namespace": api.namespace}
        registry = kopf.OperatorRegistry()
        asyncio.run(fail(install(kubeconfig=api.plane.kubeconfig, registry=registry, **keywords)))


def test_the_operators_settings_login_and_logging_stay_as_they_are(kopf_run, operator_file):
    report = """
        import logging, re

        @kopf.on.cleanup()
        def report(settings, **_):
            loggers = map(logging.getLogger, ("", "kopf", "asyncio", "aiohttp", "lease_identity"))
            logs = [(each.level, each.propagate, len(each.handlers)) for each in loggers]
            print(re.sub("0x[0-9a-f]+", "", repr([settings, logs])))
    """
    file = operator_file(report)
    plain = file.with_name("plain.py")
    plain.write_text(re.sub("membership = .*", "", file.read_text()))
    operators = kopf_run(file), kopf_run(plain)
    logins = [each.wait_for_log(r"Activity '(login\w+)' succeeded")[1] for each in operators]
    assert [each.terminate() for each in operators] == [0, 0]
    assert logins[0] == logins[1]
    assert operators[0].output == operators[1].output != ""


def test_a_busy_port_stops_the_operator_before_it_writes(api, kopf_run, operator_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        operator = kopf_run(operator_file(listen=f"127.0.0.1:{taken.getsockname()[1]}"))
        assert operator.wait_exit() != 0
    assert "is already in use" in operator.log
    assert api.audit(verb="create", resource="leases") == []


def test_a_bug_of_ours_releases_the_lease_and_fails_liveness(api, kopf_run, operator_file):
    bug = "from lease_identity.view.rules.snapshot import Current; Current.counts = None"
    port = free_port()
    operator = kopf_run(operator_file(bug), f"--liveness=http://127.0.0.1:{port}/healthz")
    operator.wait_for_log("released Lease")
    wait_for_value(lambda: liveness(port), 500)
    assert api.lease_names() == set()


@pytest.fixture
def restored_logging(monkeypatch):
    """`kopf run` configures the logging of its whole process, which later tests share."""
    for logger in (logging.root, logging.getLogger("asyncio")):
        monkeypatch.setattr(logger, "handlers", logger.handlers[:])
        monkeypatch.setattr(logger, "propagate", logger.propagate)
    level = logging.root.level
    yield
    logging.root.setLevel(level)


def test_kopf_can_run_twice_in_one_program(api, monkeypatch, restored_logging):
    monkeypatch.setenv("KUBECONFIG", str(api.plane.kubeconfig))
    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(kopf.login_with_kubeconfig)
    membership = install(namespace=api.namespace, registry=registry)
    names = set()
    for _ in range(2):
        with kopf.testing.KopfRunner(["run", "--standalone", "-A"], registry=registry):
            wait_until(api.lease_names)
            assert api.lease_names() == {membership.identity.name}
            names |= api.lease_names()
        assert api.lease_names() == set()
    assert len(names) == 2


def test_it_starts_again_after_a_start_that_failed(api):
    taken = socket.create_server(("127.0.0.1", 0))
    membership = install(
        namespace=api.namespace,
        kubeconfig=api.plane.kubeconfig,
        listen=f"127.0.0.1:{taken.getsockname()[1]}",
        registry=kopf.OperatorRegistry(),
    )
    with taken, pytest.raises(SettingError, match="already in use"):
        asyncio.run(membership.start())
    membership.thread.ended.result()
    asyncio.run(membership.start())
    wait_for_value(api.lease_names, {membership.identity.name})
    asyncio.run(membership.stop())
    assert api.lease_names() == set()


def test_its_identity_is_read_only_and_follows_each_run(api):
    where = {"namespace": api.namespace, "kubeconfig": api.plane.kubeconfig}
    membership = install(**where, registry=kopf.OperatorRegistry())
    me = membership.identity
    with pytest.raises(AttributeError, match=r"cannot set 'labels'.* install\(\)"):
        me.labels = {"zone": "b"}
    assert me.state == "starting"
    for _ in range(2):
        asyncio.run(membership.start())
        wait_for_value(lambda: me.state, "holding")
        assert api.lease_names() == {me.name}
        asyncio.run(membership.stop())
        assert me.state == "stopped"


def test_it_takes_the_flags_of_run_except_for_logging():
    flags = {parameter.name for parameter in run.params} - {"log_format", "log_level"}
    assert set(inspect.signature(install).parameters) == flags | {"registry", "takes_keys", "grace"}


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("group", "Not A Group"),
        ("renew_interval", "soon"),
        ("gc", "maybe"),
        ("takes_keys", "yes"),
        ("grace", "-1s"),
        ("gc_concurrency", 0),
        ("gc_concurrency", "16"),
        ("expected", -1),
        ("listen", 8080),
        ("watch_group", ["a", 1]),
        ("all_namespaces", "yes"),
        ("events", 1),
        ("kubeconfig", "/no/such/file"),
        ("kubeconfig", 3),
        ("socket", 3),
        ("probe_ca", b"ca.pem"),
    ],
)
def test_a_wrong_keyword_is_refused_at_once(keyword, value):
    with pytest.raises(SettingError) as raised:
        install(**{keyword: value}, registry=kopf.OperatorRegistry())
    assert raised.value.setting == keyword


def test_no_handler_runs_in_a_replica_that_is_refused(api, kopf_run, operator_file):
    handler = """
        @kopf.on.event("configmaps")
        def handle(**_):
            print("handled", flush=True)
    """
    api.call("POST", f"/api/v1/namespaces/{api.namespace}/configmaps", {"metadata": {"name": "a"}})
    write_record(api, text="{")
    operator = kopf_run(operator_file(handler, group="web", data={"version": "1"}))
    operator.wait_for_log("cannot join the group")

    write_record(api, {"version": "2"})

    assert (operator.wait_exit() != 0, operator.output) == (True, "")
    assert "this member has version=1, below 2" in operator.log


def test_a_replica_that_is_refused_later_stops(api, kopf_run, operator_file):
    operator = kopf_run(operator_file(group="web", data={"version": "1"}))
    operator.wait_for_log("Activity 'lease-identity/web' succeeded")
    write_record(api, {"version": "2"})
    api.delete_lease(operator.lease_name)
    operator.wait_exit()
    assert "this member has version=1, below 2" in operator.log
