"""No credential reaches a log or an exception, whatever answers in place of the API."""

import asyncio
import base64
import re
import sys
import traceback

import pytest
from aiohttp import web

from lease_identity import ApiError, Identity, SettingError, list_members
from lease_identity.kube.cluster import load_cluster
from lease_identity.kube.connection import open_session
from tests.faults.fleet import let_it_last
from tests.faults.injections import maintenance_page, pass_on, quote_the_token
from tests.faults.member import INTERVAL
from tests.faults.proxy import Proxy
from tests.support.ports import free_port
from tests.support.waiting import wait_until

# Takes the place of `python -m lease_identity`. Every logger is on, and none goes through ours.
LOGGING_EVERYTHING = """
import asyncio, logging, sys
import lease_identity.runtime.logs
from lease_identity.cli.main import main
logging.basicConfig(level=logging.DEBUG)
lease_identity.runtime.logs.set_up_logs = lambda *_: None
asyncio.BaseEventLoop.set_exception_handler = lambda *_: None
del sys.argv[1:4]
main()
"""


async def hang_up(exchange):
    return exchange.hang_up()


async def not_http(exchange):
    exchange.request.transport.write(f"Bearer {exchange.token}\r\n\r\n".encode())
    return exchange.hang_up()


def everything_in(error):
    """What the most curious logger could print: all causes, even hidden ones, with their values."""
    text = ""
    while error is not None:
        text += f"{error!r} {vars(error)} {traceback.format_exception(error)}"
        error = error.__cause__ or error.__context__
    return text


@pytest.fixture
def member(fleet):
    fleet.use_proxy()
    return fleet.members[0]


def test_a_maintenance_page_in_place_of_the_api(fleet):
    fleet.use_proxy()
    with fleet.proxy.injecting(maintenance_page) as requests:
        fleet.start_into_a_fault()
        with fleet.monitor.not_current():
            let_it_last(6 * INTERVAL)
    assert sum(each.request.path == "/apis" for each in requests) > 3, "kopf was not restarted"

    fleet.wait_ready()
    fleet.note_leases()
    fleet.recovers()
    for member in fleet:
        warnings = re.findall(r"WARNING cannot (\w+).*not from a Kubernetes API", member.new_log)
        assert sorted(warnings) == ["list", "renew"]
        # At the end of the fault, all members ask the proxy at once, so a request can time out.
        assert len(re.findall("WARNING (?!.*no answer within)", member.new_log)) == 2


def test_kopf_giving_up_alone_is_one_warning_and_disturbs_nothing(fleet):
    fleet.use_proxy()
    fleet.most_repeats = 0

    async def discovery_is_broken(exchange):
        fault = pass_on if "/leases" in exchange.request.path else maintenance_page
        return await fault(exchange)

    with fleet.proxy.injecting(discovery_is_broken):
        fleet.start()
        with fleet.monitor.undisturbed():
            let_it_last(6 * INTERVAL)
    fleet.recovers()
    for member in fleet:
        (warning,) = re.findall("WARNING (.*)", member.instance.log)
        assert warning.startswith("kopf has stopped")


@pytest.mark.parametrize("fault", [maintenance_page, hang_up, not_http])
def test_the_errors_that_kopf_and_asyncio_print_hold_no_credential(fleet, member, start, fault):
    prefix = [sys.executable, "-c", LOGGING_EVERYTHING]
    with fleet.proxy.injecting(fault) as requests:
        instance = start(kubeconfig=member.write_kubeconfig(), prefix=prefix)
        wait_until(lambda: instance.log.count("Task exception was never retrieved") >= 2, 60)
        assert instance.terminate() == 0
    assert {each.token for each in requests} == {member.token}
    assert member.token[:40] not in instance.log


@pytest.mark.parametrize("fault", [maintenance_page, quote_the_token, hang_up, not_http])
def test_the_errors_and_logs_of_the_library_hold_no_credential(fleet, member, caplog, fault):
    caplog.set_level("DEBUG")
    where = {"kubeconfig": member.write_kubeconfig(), "namespace": fleet.api.namespace}
    with fleet.proxy.injecting(fault):
        with pytest.raises(ApiError) as listing:
            asyncio.run(list_members(**where))
        with pytest.raises(TimeoutError) as holding, Identity(**where, renew_interval=1, timeout=2):
            pass
    assert "cannot renew the Lease" in caplog.text
    printed = everything_in(listing.value) + everything_in(holding.value) + caplog.text
    assert member.token[:40] not in printed


def test_a_proxys_password_is_in_no_error(member):
    member.cluster["proxy-url"] = f"http://someone:proxy-secret@127.0.0.1:{free_port()}"
    with pytest.raises(ApiError, match="cannot reach the proxy") as raised:
        asyncio.run(list_members(kubeconfig=member.write_kubeconfig()))
    assert "proxy-secret" not in everything_in(raised.value)


@pytest.mark.parametrize("damage", [b'"unclosed', b"\xff"])
def test_the_error_for_a_broken_kubeconfig_holds_none_of_its_text(tmp_path, damage):
    (tmp_path / "config").write_bytes(b"users:\n- user:\n    token: [file-secret, " + damage)
    with pytest.raises(SettingError) as raised:
        Identity(kubeconfig=tmp_path / "config")
    assert "file-secret" not in everything_in(raised.value)


@pytest.mark.parametrize("setting", ["kubeconfig", "KUBECONFIG", "probe_key", "probe_cert"])
@pytest.mark.parametrize(
    "content",
    [
        '{"users": [{"user": {"token": "file-secret"}}]}',
        "users:\n- user:\n    token: file-secret\n",
        "-----BEGIN PRIVATE KEY----- file-secret -----END PRIVATE KEY-----",
        base64.b64encode(b"apiVersion: v1").decode() + "file-secret",
    ],
    ids=["json", "yaml", "pem", "base64"],
)
def test_a_files_content_in_place_of_its_path_is_in_no_error(monkeypatch, setting, content):
    monkeypatch.setenv("KUBECONFIG", content)
    keywords = {} if setting == "KUBECONFIG" else {setting: content}
    with pytest.raises(SettingError, match="content instead of a path") as raised:
        Identity(probe="https://127.0.0.1:1", **keywords)
    assert raised.value.setting == setting.lower()
    assert "file-secret" not in everything_in(raised.value)


def test_a_redirect_to_another_server_gets_no_credential(fleet, member, authority, tmp_path):
    async def follow():
        cluster = load_cluster(member.write_kubeconfig(), None)
        async with open_session(cluster, await cluster.login.current(), 1) as session:
            (await session.get(f"{cluster.server}/api")).release()

    async def redirect(exchange):
        return web.Response(status=302, headers={"Location": f"{other.url}/api"})

    (tmp_path / "other").mkdir()
    with (
        Proxy(fleet.api.plane, authority, tmp_path / "other") as other,
        other.injecting(maintenance_page) as redirected,
        fleet.proxy.injecting(redirect) as first,
    ):
        asyncio.run(follow())
    assert [each.token for each in first + redirected] == [member.token, ""]
