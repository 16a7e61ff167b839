"""What a member says about itself: its settings, its annotations, and junk in those."""

import json
from datetime import UTC, datetime
from uuid import UUID

import pytest
from google.protobuf.field_mask_pb2 import FieldMask
from hypothesis import given
from hypothesis import strategies as st

from lease_identity import Pod, SettingError
from lease_identity.hold.rules import make_own_lease
from lease_identity.hold.settings import HolderSettings, with_data
from lease_identity.lease.lease import read_lease
from lease_identity.lease.stats import LinuxStats, Stats, WindowsStats
from lease_identity.runtime.settings import read_data
from lease_identity.serve.members_grpc import member_message
from lease_identity.status.documents import member_document, target_document
from lease_identity.view.rules.member import describe
from lease_identity.view.rules.state import observe
from tests.support.values import EPOCH, at, lease, make_profile, seeded
from tests.support.views import current, new_view

NOW = datetime.fromtimestamp(EPOCH, UTC)
EVERYTHING = {
    "pod": "shop/web-0",
    "pod_uid": "0b5c-77",
    "container": "identity",
    "server_container": "server",
    "address": "[fd00::5]:8000",
    "data": {"version": "1.2.3+abc", "empty": ""},
}
STATS = Stats(scope="container", linux=LinuxStats(cpu_seconds=1.5, page_faults=0))


def written(before=None, *, process=1, stats=None, stable_id=None, **profile):
    settings = HolderSettings(hostname="node", namespace="ns", stable_id=stable_id, **profile)
    body = make_own_lease(settings, UUID(int=process)).renewal(before, NOW, stats=stats)
    body["metadata"] |= {"uid": "u", "resourceVersion": "7"}
    return body


def member_of(body):
    return describe(observe(read_lease(body), None, at(0), 10), 0)


def with_annotations(annotations):
    body = written()
    body["metadata"]["annotations"] |= annotations
    return body


def test_format_2_only_adds_annotations():
    plain, full = written(), written(stats=STATS, **EVERYTHING)
    assert full["metadata"].pop("annotations") == plain["metadata"].pop("annotations") | {
        "lease-identity/pod": "shop/web-0",
        "lease-identity/pod-uid": "0b5c-77",
        "lease-identity/container": "identity",
        "lease-identity/server-container": "server",
        "lease-identity/address": "[fd00::5]:8000",
        "data.lease-identity/version": "1.2.3+abc",
        "data.lease-identity/empty": "",
        "lease-identity/stats": '{"scope":"container","linux":{"cpuSeconds":1.5,"pageFaults":0}}',
    }
    assert full == plain


def test_what_is_written_is_read():
    member = member_of(written(stats=STATS, **EVERYTHING))
    assert member.pod == Pod(namespace="shop", name="web-0", uid="0b5c-77")
    assert (member.address, member.data) == (EVERYTHING["address"], EVERYTHING["data"])
    assert (member.stats, member.namespace, member.group) == (STATS, "ns", "kube-apiserver")
    assert member_of(written(pod="web-0")).pod == Pod(namespace="ns", name="web-0")
    windows = Stats(scope="process", windows=WindowsStats(commit_bytes=7))
    assert member_of(written(stats=windows)).stats == windows


@seeded
@given(st.dictionaries(st.sampled_from(["a", "B.c-d_e", "9"]), st.text(max_size=300)))
def test_data_is_any_text(data):
    assert member_of(written(data=data)).data == data
    assert read_data("data", [f"{key}={value}" for key, value in data.items()]) == data
    assert read_data("data", [json.dumps(data)]) == data


def test_a_successor_leaves_nothing_of_its_predecessor():
    before = written(stable_id="vm", stats=STATS, **EVERYTHING)
    before["metadata"]["annotations"] |= {"lease-identity/down": "{}", "example.com/note": "stays"}
    after = written(before, process=2, stable_id="vm")["metadata"]["annotations"]
    assert after == written()["metadata"]["annotations"] | {"example.com/note": "stays"}


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("10.0.0.5:8000", "10.0.0.5:8000"),
        ("[10.0.0.5]:8000", "10.0.0.5:8000"),
        (" web-0.web.svc.:080\r\n", "web-0.web.svc.:80"),
        ("[FD00:0::5]:1", "[fd00::5]:1"),
    ],
)
def test_an_address_gets_its_usual_form(typed, stored):
    assert make_profile("ns", address=typed).address == stored


@pytest.mark.parametrize(
    "address",
    [
        *("", "web", ":80", "web:0", "web:65536", "0.0.0.0:80", "[::]:80", "10.0.0.256:80"),
        *("fd00::5", "fd00::5:80", "[fe80::1%eth0]:80", "http://web:80", "$(POD_IP):80", "a b:80"),
        8000,
    ],
)
def test_an_address_that_no_peer_can_use_is_refused(address):
    with pytest.raises(SettingError, match=r"^address: .* is not a valid address; use a HOST:PORT"):
        make_profile("ns", address=address)


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"pod": "a/b/c"}, "pod: 'a/b/c' is not a valid pod"),
        ({"pod": "/b"}, "pod: '/b' is not a valid pod"),
        ({"pod": "$(POD_NAME)"}, "is not a valid pod"),
        ({"pod_uid": "1"}, "pod_uid: there is no pod"),
        ({"container": "c"}, "container: there is no pod"),
        ({"server_container": "c"}, "server_container: there is no pod"),
        ({"pod": "p", "pod_uid": "$(UID)"}, "is not a valid uid"),
        ({"pod": "p", "container": "Web"}, "is not a valid container name"),
        ({"pod": "p", "container": "c", "server_container": "c"}, "the holder's own container"),
        ({"data": "a=b"}, "use a mapping"),
        ({"data": {"a/b": ""}}, "'a/b' is not a valid key"),
        ({"data": {"": ""}}, "'' is not a valid key"),
        ({"data": {"a": 2}}, "the value of a must be text, not int"),
        ({"data": {"a": "\udcff"}}, "the value of a is not valid UTF-8"),
        ({"data": {"a": "é" * 2048}}, "take 4,097 bytes; the limit is 4,096"),
    ],
)
def test_a_wrong_setting_is_refused(keywords, said):
    with pytest.raises(SettingError) as raised:
        make_profile("ns", **keywords)
    assert said in str(raised.value)


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (["a"], "has no '='"),
        (["a=1", "a=2"], "two values"),
        (['{"a": "1", "a": "2"}'], "two values"),
        (["{a: 1}"], "is not valid JSON"),
    ],
)
def test_a_wrong_data_flag_is_refused(texts, said):
    with pytest.raises(SettingError, match=said):
        read_data("data", texts)


def test_an_update_replaces_and_removes_keys_within_the_limit():
    full = make_profile("ns", data={"a": "x" * 4093, "b": "1"})
    assert member_of(written(data=full.data)).data == full.data
    assert with_data(full, {"b": None, "c": "2", "never": None}).data.keys() == {"a", "c"}
    with pytest.raises(SettingError, match="4,097 bytes"):
        with_data(full, {"c": ""})


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("\ud800"),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(
            st.sampled_from(["linux", "scope", "cpuSeconds", "pageFaults", "reason", "ended"]),
            inner,
        )
    ),
    max_leaves=8,
)
_VALID_TIME = {"renewTime": written()["spec"]["renewTime"]}
_JUNK = (
    st.text()
    | st.sampled_from(["x" * 2**20, "[" * 4000, "[" * 2**20, "1" * 4000 + ":1", "😀" * 2000])
    | _JSON.map(lambda value: json.dumps(value | _VALID_TIME if isinstance(value, dict) else value))
)
_NAMES = ["pod", "pod-uid", "container", "server-container", "address", "draining", "stats", "down"]
_KEYS = st.sampled_from([*(f"lease-identity/{name}" for name in _NAMES), "data.lease-identity/a"])


@seeded
@given(st.dictionaries(_KEYS, _JUNK, min_size=4))
def test_junk_is_ignored_or_cut_and_every_output_takes_the_rest(annotations):
    member = member_of(with_annotations(annotations))
    for document in (member_document(member), target_document(member)):
        assert len(json.dumps(document, ensure_ascii=False, allow_nan=False).encode()) < 8000
    assert member_message(member, None, FieldMask()).ByteSize() < 8000


@pytest.mark.parametrize(
    "stats",
    [
        '{"linux":{"cpuSeconds":NaN,"pageFaults":-1,"rssBytes":1.5,"processCount":true}}',
        '{"linux":{"cpuSeconds":"1","usageBytes":99999999999999999999}}',
        '{"linux":[1],"scope":[]}',
        '{"linux":{"rssBytes":1},"padding":"%s"}' % ("x" * 400),
    ],
)
def test_stats_with_no_true_number_are_absent(stats):
    assert member_of(with_annotations({"lease-identity/stats": stats})).stats is None


def test_data_over_the_limit_loses_whole_values():
    data = {"a": "x" * 2**20, "b": "x" * 4000, "c": "x" * 100, "version": "2"}
    body = with_annotations({f"data.lease-identity/{key}": text for key, text in data.items()})
    assert member_of(body).data == {"b": data["b"], "version": "2"}


def test_data_is_a_change_and_stats_are_not():
    view, feed = new_view()
    feed.list(0, 1, lease(stats='{"linux":{"rssBytes":1}}'))
    revision, members = view.store.revision, current(view).members()
    feed.event(1, lease(renewed=1, version=2, stats='{"linux":{"rssBytes":2}}'))
    assert (view.store.revision, current(view).members()) == (revision, members)
    assert current(view).members()[0].stats.linux.rss_bytes == 2
    feed.event(2, lease(renewed=2, version=3, profile=make_profile("ns", data={"a": "1"})))
    assert view.store.revision > revision
    assert current(view).members() != members


def test_the_time_since_joining_does_not_depend_on_the_holders_clock():
    acquired = datetime.fromtimestamp(EPOCH + 7200 - 100, UTC).isoformat()
    observed = observe(lease(skew=7200, acquire_time=acquired), None, at(0), 10)
    assert describe(observed, 5).joined_seconds == 105


def test_discovery_labels_have_valid_names_and_whole_values():
    data = {"a.b": "dot", "a_b": "exact", "a-b": "dash", "c.d": 'x",\n}'}
    assert target_document(member_of(written(address="web:80", data=data))) == {
        "targets": ["web:80"],
        "labels": {
            "__meta_lease_identity_namespace": "ns",
            "__meta_lease_identity_group": "kube-apiserver",
            "__meta_lease_identity_name": written()["metadata"]["name"],
            "__meta_lease_identity_hostname": "node",
            "__meta_lease_identity_draining": "false",
            "__meta_lease_identity_data_a_b": "exact",
            "__meta_lease_identity_data_c_d": 'x",\n}',
        },
    }
