"""What a running control plane offers."""

import asyncio
import json
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from lease_identity.local import ControlPlane, ControlPlaneError
from lease_identity.local.workspace import Workspace
from tests.support.plane import hostname_prefix
from tests.support.waiting import wait_for_value

IDENTITY_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


def kubectl_get(plane, kubeconfig, path):
    command = [plane.kubectl, "--kubeconfig", kubeconfig, "get", "--raw", path]
    return subprocess.run(command, capture_output=True, text=True)


def read(plane, path, kubeconfig=None):
    result = kubectl_get(plane, kubeconfig or plane.kubeconfig, path)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_only_the_owner_can_read_the_credentials(control_plane):
    assert control_plane.kubeconfig.stat().st_mode & 0o777 == 0o600
    assert control_plane.kubeconfig.parent.stat().st_mode & 0o777 == 0o700


def test_a_service_account_logs_in_without_permissions(control_plane, namespace):
    for _ in ("made", "found"):
        kubeconfig = control_plane.kubeconfig_for_service_account(namespace, "nobody")
        refusal = kubectl_get(control_plane, kubeconfig, IDENTITY_LEASES).stderr
        assert f'User "system:serviceaccount:{namespace}:nobody" cannot list' in refusal


def test_an_unknown_user_or_namespace_is_named(control_plane):
    with pytest.raises(ControlPlaneError, match="no user 'erin'"):
        control_plane.kubeconfig_for_user("erin")
    with pytest.raises(ControlPlaneError, match='namespaces "nowhere" not found'):
        control_plane.kubeconfig_for_service_account("nowhere", "nobody")


def test_extra_users_have_the_permissions_of_their_groups(control_plane):
    carol, dave = map(control_plane.kubeconfig_for_user, ("carol", "dave"))
    assert read(control_plane, IDENTITY_LEASES, carol)["kind"]
    assert 'User "dave" cannot list' in kubectl_get(control_plane, dave, IDENTITY_LEASES).stderr


def test_a_restart_keeps_port_certificate_and_data():
    with ControlPlane() as plane:
        kubeconfig, pid = plane.kubeconfig.read_text(), plane.apiserver_pid
        before = read(plane, "/api/v1/namespaces/default")

        plane.stop_apiserver()
        assert "refused" in kubectl_get(plane, plane.kubeconfig, "/readyz").stderr
        with pytest.raises(ControlPlaneError, match="not running"):
            _ = plane.apiserver_pid
        with (
            socket.create_server(("127.0.0.1", plane.apiserver.port)) as squatter,
            pytest.raises(ControlPlaneError, match=f"port {squatter.getsockname()[1]} is in use"),
        ):
            plane.start_apiserver()
        plane.start_apiserver()

        assert plane.apiserver_pid != pid
        assert plane.kubeconfig.read_text() == kubeconfig
        assert read(plane, "/api/v1/namespaces/default") == before


def test_two_apiservers_share_one_etcd_under_their_own_hostnames():
    with ControlPlane(apiserver_prefix=hostname_prefix("first")) as plane:
        second = plane.add_apiserver(prefix=hostname_prefix("second"))

        def hostnames():
            leases = read(plane, IDENTITY_LEASES, second.kubeconfig)["items"]
            return {lease["metadata"]["labels"]["kubernetes.io/hostname"] for lease in leases}

        plane.stop_apiserver()
        wait_for_value(hostnames, {"first", "second"})


def test_ports_lost_to_another_control_plane_are_replaced(control_plane, namespace, monkeypatch):
    # Real servers take these ports. Their healthy answers must not be mistaken for ours.
    lost = [urlsplit(control_plane.etcd_url).port, None, control_plane.apiserver.port, None]
    reserve = Workspace.reserve_port
    monkeypatch.setattr(Workspace, "reserve_port", lambda self: lost.pop(0) or reserve(self))

    # To save a start, this also shows that it works inside an event loop, and how it ends.
    async def use():
        with ControlPlane() as plane:
            assert lost == []
            assert plane.apiserver.request("GET", f"/api/v1/namespaces/{namespace}")[0] == 404
        return plane

    plane = asyncio.run(use())
    with pytest.raises(ControlPlaneError, match="not running"):
        _ = plane.url


@pytest.mark.parametrize("option", ["etcd_flags", "apiserver_flags"])
def test_a_wrong_flag_is_reported_with_the_servers_log(option):
    with (
        pytest.raises(ControlPlaneError, match=r"(?s)exited with status.*no-such-flag"),
        ControlPlane(**{option: ["--no-such-flag"]}),
    ):
        pass
