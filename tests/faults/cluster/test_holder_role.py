"""The API server enforces manifests/components/holder-role, for tokens that are bound to pods."""

import copy
import json
import re
import time
import uuid
from functools import partial

import pytest

from lease_identity import Group, Identity
from tests.support.api import HOLD_VERBS, RUN_VERBS, AdminApi, kubeconfig_token
from tests.support.collection import outlast_a_collection
from tests.support.conda_forge import find_program
from tests.support.holders import BIND, BoundPod, bind_the_role, holder_role, kubectl, run
from tests.support.launcher import INTERVAL
from tests.support.leases import GROUP_LABEL, OURS, SLOW, lease_document
from tests.support.manifests import MANIFESTS
from tests.support.notes import note_of
from tests.support.records import COMMITTED, PENDING, record_of, write_record
from tests.support.releases import RELEASED, install_release
from tests.support.sidecars import Sidecar, stable_name
from tests.support.waiting import wait_for_value, wait_until

WRITER = "lease-identity/writer"
NOT_OURS = "a holder may write only its own Lease"
ANOTHER_PODS = "the Lease belongs to another pod"
WRONG_POD = "the Lease must name the pod that writes it"
WRONG_LABELS = "the labels of the Lease must agree with its name"
NOT_OUR_ROSTER = "only the workload or ServiceAccount that made a roster may update it"
REQUIREMENTS = "a holder may not change requirements"


@pytest.fixture(scope="module", autouse=True)
def component(control_plane):
    with holder_role(AdminApi(control_plane, "default")):
        yield


@pytest.fixture
def pod(api, team, tmp_path):
    """`pod(NAME, ACCOUNT)` is a new pod in a namespace that has bound the role."""
    bind_the_role(api, tmp_path)
    return partial(BoundPod, api, tmp_path)


def with_metadata(lease: dict, **changes: dict) -> dict:
    """None removes a key."""
    lease = copy.deepcopy(lease)
    for field, values in changes.items():
        merged = lease["metadata"].get(field, {}) | values
        lease["metadata"][field] = {key: v for key, v in merged.items() if v is not None}
    return lease


def pod_of(api, name: str) -> str | None:
    metadata = (api.get_lease(name) or {}).get("metadata", {})
    return metadata.get("annotations", {}).get("lease-identity/pod-uid")


# What a pod can do


def test_a_sidecar_holds_repairs_and_releases_through_a_crash_and_its_pods_deletion(
    api, pod, start
):
    web = pod("web-5568b64cf7-s5zcg", "web")
    crashed = start("hold", **web.flags).wait_ready()
    crashed.kill()
    sidecar = start("hold", **web.flags).wait_ready()
    name = sidecar.lease_name

    for patch in (
        {"metadata": {"labels": None, "annotations": None}, "spec": {"holderIdentity": "x"}},
        {"metadata": {"labels": {GROUP_LABEL: "mail"}, "annotations": {"lease-identity/pod": "x"}}},
    ):
        api.patch_lease(name, patch)
        wait_until(lambda: name in api.lease_names("web"))
        assert api.get_lease(name)["metadata"]["annotations"]["lease-identity/pod"] == web.name
    api.delete_lease(name)
    sidecar.wait_for_log("our Lease was gone; created it again")

    web.delete(grace=30)
    assert sidecar.terminate() == 0
    assert api.lease_names() == {crashed.lease_name}
    assert "Forbidden" not in sidecar.log


def test_a_stable_id_passes_through_restarts_new_pods_and_a_rollback(api, pod, start, tmp_path):
    (folder := tmp_path / "release").mkdir()
    earlier, name = install_release(RELEASED, folder), stable_name("a")

    def hold(member, prefix=(), **flags):
        holder = start("hold", prefix=prefix, stable_id="a", **member.flags | flags).wait_ready(60)
        assert "Forbidden" not in holder.log
        return holder

    first = pod("web-0", "web")
    assert hold(first).terminate() == 0
    assert note_of(api, name)["reason"] == "Stopped"
    hold(first).kill()
    first.delete()
    again = pod("web-0", "renamed")
    hold(again).kill()
    assert pod_of(api, name) == again.uid

    rolled_back = pod("web-1", "web")
    assert hold(rolled_back, earlier).terminate() == 0
    assert pod_of(api, name) == rolled_back.uid
    hold(pod("web-2"), earlier, pod=None, pod_uid=None, hostname="web-2").kill()
    assert hold(pod("web-3"), release=True).terminate() == 0
    assert api.lease_names() == set()


def test_exec_passes_its_key_on_in_a_rolling_restart_with_no_flag_for_its_pod(api, pod, start):
    def run_in(name):
        command = ["--", "sh", "-c", "echo leading; exec sleep 600"]
        return start("exec", *command, key="leader", group="web", kubeconfig=pod(name).kubeconfig)

    old = run_in("web-5568b64cf7-s5zcg")
    wait_until(lambda: old.output)
    new = run_in("web-7d9f8c6b54-6qrr2").wait_ready()
    old.terminate()
    wait_until(lambda: new.output)
    assert api.lease_names() == {new.lease_name, "web.owners"}
    assert "Forbidden" not in old.log + new.log


def test_the_library_and_a_sidecar_of_one_account_share_keys(api, pod, launcher):
    where = {"kubeconfig": pod("web-0", "web").kubeconfig, "namespace": api.namespace}
    with (
        Identity(**where, group="web", renew_interval=INTERVAL) as me,
        Group(identity=me) as group,
    ):
        keys = [*map(str, range(40))]
        wait_until(lambda: all(map(group.owns, keys)))
        canary = Sidecar(launcher, **pod("canary-x7k2p", "web").flags)
        wait_until(lambda: any(map(canary.claim, keys)))
        roster = api.get_lease("web.owners")
        assert roster["metadata"]["annotations"][WRITER] == "web:web-0"
    assert api.lease_names("web") == {canary.name}


def test_a_sidecar_clears_what_a_dead_require_left_and_obeys_the_rest(api, pod, start):
    write_record(api, {"version": "1"}, pending=({"version": "3"}, time.time() - 5))
    api.patch_lease("web.requirements", {"metadata": {"labels": None}})
    start("hold", data={"version": "2"}, **pod("web-0").flags).wait_ready()
    assert record_of(api) == ({"version": "1"}, [])

    old = start("hold", data={"version": "0"}, **pod("web-1").flags)
    assert old.wait_exit() != 0
    assert len(api.lease_names("web")) == 1


def test_a_pod_of_another_namespace_holds_only_its_own_lease(api, pod, team, start, tmp_path):
    mail = team("mail")
    group = f"--group=system:serviceaccounts:{mail.namespace}"
    run(api, f"create rolebinding guests --clusterrole=lease-identity-holder {group}")
    guest = BoundPod(mail, tmp_path, "web-0", "web")
    start("hold", **guest.flags | {"pod": f"{mail.namespace}/web-0"}).wait_ready()

    guest.api = guest.api.in_namespace(api.namespace)
    namesakes = api.create_lease(stable_name("a"), group="web", annotations={WRITER: "web:web-0"})
    assert guest.refusal("PUT", namesakes) == guest.refusal("DELETE", namesakes) == ANOTHER_PODS


# What it cannot do


def test_a_pod_cannot_change_the_lease_of_another_pod_or_of_other_software(api, pod, start):
    ours, sibling = pod("web-0", "web"), pod("web-1", "web")
    claim = ours.marks | {"lease-identity/pod": ours.name, "lease-identity/pod-uid": ours.uid}
    slow = {"renew_interval": "10m", "lease_duration": "1h"}  # No renewal may land after the kill.
    holders = [start("hold", stable_id=each, **slow, **sibling.flags) for each in (None, "a")]
    for holder in holders:
        holder.wait_ready().kill()
    plain, stable = (api.get_lease(each.lease_name) for each in holders)
    assert ours.refusal("PUT", with_metadata(stable, annotations=claim)) is None
    note = with_metadata(stable, annotations={"lease-identity/down": "{}"})
    assert ours.refusal("PUT", note) == WRONG_POD

    lock = api.create_lease("lock", group=None)
    lookalike = api.create_lease(stable_name("b"), group="web")
    for lease, why in ((plain, ANOTHER_PODS), (lock, NOT_OURS), (lookalike, ANOTHER_PODS)):
        relabelled = with_metadata(lease, annotations=claim, labels={GROUP_LABEL: "web"})
        assert ours.refusal("PUT", lease) == ours.refusal("PUT", relabelled) == why
        assert ours.refusal("DELETE", lease) == why
    assert ours.refusal("DELETE", stable) == ANOTHER_PODS
    assert ours.api.request("DELETE", api.leases_path)[0] == 403
    assert ours.api.request("PATCH", f"{api.leases_path}/lock", {})[0] == 403


def test_a_pod_can_create_only_a_lease_that_says_what_it_is(api, pod):
    web = pod("web-0", "web")

    def create(name=None, annotations=None, **fields):
        fields = {"group": "web", "annotations": web.marks | (annotations or {})} | fields
        return web.refusal("POST", lease_document(name, **fields))

    assert create() is None
    assert create("lock") == create("web-lock") == NOT_OURS
    assert create("web.requirements") == REQUIREMENTS
    for key in (WRITER, "lease-identity/pod", "lease-identity/pod-uid"):
        assert create(annotations={key: "web:web-1"}) == WRONG_POD
    assert create(f"mail-{uuid.uuid4()}") == create(group=None) == WRONG_LABELS
    assert create("web.owners") == WRONG_LABELS
    for key in ("lease-identity/requirements-of", "lease-identity/owners-of"):
        assert create(labels={key: "web"}) == WRONG_LABELS
    assert web.refusal("POST", {"metadata": {"generateName": "lock-"}}) == NOT_OURS
    assert web.api.request("PUT", f"{api.leases_path}/lock", lease_document("lock"))[0] == 403

    unbound = api.plane.kubeconfig_for_service_account(api.namespace, "web")
    web.api = api.with_token(kubeconfig_token(unbound))
    assert create() == "the token is not bound to a pod"


def test_a_renewal_cannot_change_what_a_lease_says_it_is(api, pod):
    web = pod("web-0", "web")
    own = api.create_lease(group="web", annotations=web.marks)
    assert web.refusal("PUT", own) is None
    assert pod("web-1", "web").refusal("PUT", own) == ANOTHER_PODS
    assert web.refusal("PUT", with_metadata(own, labels={GROUP_LABEL: "mail"})) == WRONG_LABELS
    for key in (WRITER, "lease-identity/pod", "lease-identity/pod-uid"):
        assert web.refusal("PUT", with_metadata(own, annotations={key: "web:web-1"})) == WRONG_POD

    record = api.create_lease("web.requirements", group=None, annotations=web.marks)
    assert web.refusal("PUT", record) == REQUIREMENTS


def test_a_pod_cannot_change_a_requirement(api, pod):
    web = pod("web-0", "web")
    record = write_record(api, {"version": "2"}, pending=({"version": "3"}, time.time()))
    cleared = with_metadata(record, annotations={PENDING: None})
    assert web.refusal("PUT", cleared) is None
    owner = {"apiVersion": "v1", "kind": "Pod", "name": web.name, "uid": web.uid}
    for change in (
        with_metadata(record, annotations={PENDING: "{}"}),
        with_metadata(record, annotations={COMMITTED: None}),
        with_metadata(cleared, annotations={COMMITTED: '{"version": 1}'}),
        with_metadata(cleared, annotations=OURS),
        with_metadata(cleared, labels={GROUP_LABEL: "web"}),
        with_metadata(cleared, labels={"lease-identity/requirements-of": None}),
        cleared | {"spec": {"leaseDurationSeconds": 1}},
        cleared | {"metadata": cleared["metadata"] | {"ownerReferences": [owner]}},
        cleared | {"metadata": cleared["metadata"] | {"finalizers": ["example.com/a"]}},
    ):
        assert web.refusal("PUT", change) == REQUIREMENTS, change
    assert web.refusal("DELETE", record) == REQUIREMENTS


LONG = "a" * 50
# The account and pod that came first, another, and whether the policy takes them for one group.
PAIRS = [
    ("default:web-0", "default:web-12", True),
    ("default:web-5568b64cf7-s5zcg", "default:web-7d9f8c6b5-6qrr2", True),
    ("default:agent-x7k2p", "default:agent-24567", True),
    ("default:nightly-29612340-x7k2p", "default:nightly-29612400-6qrr2", True),
    (f"default:{LONG}-5568b64s5zcg", f"default:{LONG}-7d9f8c66qrr2", True),
    ("old:db-0", "new:db-1", True),
    ("web:blue-0", "web:green-0", True),
    ("default:blue-1", "default:green-1", False),
    ("web:shop-5568b64cf7-s5zcg", "web-admin:shop-admin-5568b64cf7-s5zcg", False),
    ("web-admin:cart-0", "web:cart-admin-0", False),
    ("default:shard-1-x7k2p", "default:shard-2-x7k2p", False),
]


def test_a_stable_id_and_a_roster_stay_in_their_group(api, pod):
    for number, (first, second, is_one_group) in enumerate(PAIRS):
        group, other = f"g{number}", pod(*reversed(second.split(":")))
        marks, labels = {WRITER: first}, {"lease-identity/owners-of": group}
        stable = api.create_lease(f"{group}-{'a' * 26}", group=group, annotations=marks)
        roster = api.create_lease(f"{group}.owners", group=None, labels=labels, annotations=marks)

        taken = other.refusal("PUT", with_metadata(stable, annotations=other.marks))
        expected = (None, None) if is_one_group else (ANOTHER_PODS, NOT_OUR_ROSTER)
        assert (taken, other.refusal("PUT", roster)) == expected, (first, second)
        assert other.refusal("PUT", with_metadata(roster, annotations=other.marks))
        assert other.refusal("DELETE", roster) == NOT_OUR_ROSTER


# The others in the namespace


def test_the_refusal_reaches_the_log_with_a_command_that_ends_it(api, pod, start):
    start("hold", stable_id="a", **pod("web-0").flags).wait_ready().kill()
    stranger = start("hold", stable_id="a", **pod("mail-0", "mail").flags)
    run(api, stranger.wait_for_log(rf"{ANOTHER_PODS}; .* run `kubectl (.*?)`")[1])
    stranger.wait_ready()


@pytest.mark.parametrize(
    "verbs", [(*RUN_VERBS, "patch"), ("get", "create", "update")], ids=["kubebuilder", "minimal"]
)
def test_client_go_still_elects_a_leader(api, pod, launcher, tmp_path, verbs):
    api.create_account(verbs, "elector")
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(pod("elector-0", "elector").kubeconfig)},
        "leaderElection": {"resourceName": "lock", "resourceNamespace": api.namespace},
        "delayCacheUntilActive": True,
    }
    (path := tmp_path / "scheduler.json").write_text(json.dumps(settings))
    program = find_program("node", "kube-scheduler")
    elector = launcher.spawn([program, f"--config={path}", "--secure-port=0"], {})
    elector.wait_for_log(re.compile("successfully acquired lease", re.IGNORECASE))
    wait_until(lambda: [each for each in api.audit(verb="update") if each.status == 200])
    assert "ValidatingAdmissionPolicy" not in elector.log


def test_accounts_with_a_role_of_their_own_need_no_step(api, pod, start):
    sidecar = start("hold", kubeconfig=api.create_account(HOLD_VERBS).kubeconfig).wait_ready()
    start("run", kubeconfig=api.create_account(RUN_VERBS).kubeconfig).wait_ready()
    outlast_a_collection(api, annotations=OURS)
    assert sidecar.terminate() == 0
    assert api.get_lease(sidecar.lease_name) is None


def test_require_works_with_the_shipped_role_and_with_a_plain_one(api, pod, cli):
    run(api, "apply -f", MANIFESTS / "examples/migration/rbac.yaml")
    api.create_account(["get", "list", "create", "update"], "plain")
    member = api.create_lease(group="checkout", annotations=SLOW | {"data.lease-identity/v": "3"})
    shipped, plain = pod("migration-0", "migration"), pod("plain-0", "plain")
    for version, job in (("2", shipped), ("3", plain)):
        flags = {"at_least": {"v": version}, "leases_only": True, "kubeconfig": job.kubeconfig}
        assert cli("require", "checkout", **flags).returncode == 0
        assert record_of(api, "checkout") == ({"v": version}, [])
    assert shipped.refusal("DELETE", member) == ANOTHER_PODS


def test_a_role_for_one_name_frees_only_that_lease(api, pod):
    web = pod("web-0", "web")
    lock, other = (api.create_lease(name, group=None) for name in ("lock", "other"))
    run(api, "create role lock --verb=patch --resource=leases --resource-name=lock")
    run(api, f"create rolebinding lock --role=lock --serviceaccount={api.namespace}:web")
    wait_for_value(lambda: web.refusal("PUT", lock), None)
    assert web.refusal("PUT", other) == NOT_OURS


def test_the_role_cannot_reach_the_leases_of_kubernetes(api, pod):
    subject = "--group=system:serviceaccounts --dry-run=server"
    for namespace, command in (
        ("kube-system", BIND),
        ("kube-node-lease", BIND),
        ("default", BIND.replace("rolebinding", "clusterrolebinding")),
    ):
        refusal = kubectl(api.in_namespace(namespace), f"{command} {subject}").stderr
        assert "bind lease-identity-holder with a RoleBinding" in refusal
    run(api, f"create clusterrolebinding other --clusterrole=view {subject}")


def test_an_admin_can_bind_the_role_and_a_viewer_can_run_status(api, team, launcher, cli):
    program = find_program("node", "kube-controller-manager")
    flags = ["--controllers=clusterrole-aggregation", "--leader-elect=false", "--secure-port=0"]
    launcher.spawn([program, f"--kubeconfig={api.plane.kubeconfig}", *flags], {})
    admin, viewer = (api.create_account([], name) for name in ("admin", "view"))
    for each in (admin, viewer):
        run(api, f"create rolebinding is-{each.name} --clusterrole={each.name} --user={each.user}")
    bind = f"{BIND} --group=nobody --as={admin.user}"
    wait_for_value(lambda: kubectl(api, bind).stderr, "")

    name = api.create_lease(group="web", annotations=OURS)["metadata"]["name"]
    wait_for_value(lambda: api.with_token(viewer.token).request("GET", api.leases_path)[0], 200)
    status = cli("status", group="web", expected="auto", kubeconfig=viewer.kubeconfig)
    assert name in status.stdout
    assert "not granted" not in status.stdout + status.stderr
