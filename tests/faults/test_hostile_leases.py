"""Any Lease that the server accepts is counted, affects no other, and is eventually collected."""

import json

import pytest

from tests.support.collection import LONG_AGO, outlast_a_collection
from tests.support.leases import seconds_ago
from tests.support.waiting import wait_for_value, wait_until

NASTY = "\x1b[2J\x00\r\n2026-01-01T00:00:00.000Z ERROR forged [red]{}%s\u202e\u2028"
SHORT = {"duration": 4}
ODD_LEASES = {
    "empty": {"spec": {}},
    "no-duration": {"spec": {"renewTime": seconds_ago(0)}},
    "no-time": {"spec": {"leaseDurationSeconds": 2**31 - 1}},
    "year-0": {"renew_time": "0000-01-01T00:00:00.000000Z"},
    "year-1": {"renew_time": "0001-01-02T00:00:00.000000Z"},
    "year-9999": {"renew_time": "9999-12-31T23:59:59.999999Z", **SHORT},
    "huge-holder": {"holder": "x" * 2**20, **SHORT},
    "nasty": {"holder": NASTY, "annotations": {"lease-identity/hostname": NASTY * 999}, **SHORT},
    "many-labels": {"labels": {f"key-{n}": "value" for n in range(3000)}, **SHORT},
    "endless-interval": {"annotations": {"lease-identity/renew-interval": "999999h"}, **SHORT},
    "nasty-interval": {"annotations": {"lease-identity/renew-interval": NASTY}, **SHORT},
    "kopfs": {"annotations": {"kopf.zalando.org/last-handled-configuration": "{"}, **SHORT},
    "n" * 253: SHORT,
}


@pytest.mark.parametrize(("arrival", "log_format"), [("list", "text"), ("watch", "json")])
def test_odd_leases(api, start, arrival, log_format):
    def create():
        for name, fields in ODD_LEASES.items():
            api.create_lease(name, **fields)

    def counted(instance):
        return sum(
            each.value
            for each in instance.metrics()
            if each.name.endswith("_leases") and "state" in each.labels
        )

    if arrival == "list":
        create()
    observers = [
        start(command, log_format=log_format, **flags).wait_ready()
        for command, flags in (("run", {"gc": "off"}), ("observe", {}))
    ]
    if arrival == "watch":
        wait_until(lambda: len(api.audit(verb="watch")) == 2)
        create()
    for observer in observers:
        wait_for_value(lambda each=observer: counted(each), len(ODD_LEASES) + 1)
        assert observer.metric("leases", state="invalid") == 4

    collector = start(log_format=log_format).wait_ready()
    wait_for_value(api.lease_names, {observers[0].lease_name, collector.lease_name})
    assert len(api.audit(verb="watch")) == 3, "no watch broke"
    assert "\\x1b[2J" in observers[0].log
    for instance in (*observers, collector):
        for line in instance.log.split("\n")[:-1]:
            assert line.isprintable()
            assert len(line) < 1000
            assert not line.startswith("2026-01-01")
            assert log_format == "text" or json.loads(line)["level"] in ("info", "warning")


def test_a_lease_held_by_a_finalizer_gets_one_delete(api, start):
    finalizers = ["kopf.zalando.org/KopfFinalizerMarker"]  # Another operator's. We must keep it.
    instance = start().wait_ready()
    api.create_lease("held", age=LONG_AGO, finalizers=finalizers)
    wait_until(lambda: api.audit(verb="delete", name="held"))
    api.patch_lease("held", {"metadata": {"labels": {"edited": "yes"}}})
    outlast_a_collection(api)
    assert [each.verb for each in api.audit(name="held")] == ["delete"]
    assert api.get_lease("held")["metadata"]["finalizers"] == finalizers
    wait_for_value(lambda: instance.metric("leases", state="expired"), 1)


def test_leases_that_may_not_be_deleted_do_not_delay_others(api, start):
    admission = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
    name = {"name": api.namespace}
    rule = {
        "apiGroups": ["coordination.k8s.io"],
        "apiVersions": ["*"],
        "resources": ["leases"],
        "operations": ["DELETE"],
    }
    policy = {
        "matchConstraints": {
            "resourceRules": [rule],
            "objectSelector": {"matchLabels": {"kept-in": api.namespace}},
        },
        "validations": [{"expression": "false"}],
    }
    binding = {"policyName": api.namespace, "validationActions": ["Deny"]}
    api.call("POST", f"{admission}ies", {"metadata": name, "spec": policy})
    api.call("POST", f"{admission}ybindings", {"metadata": name, "spec": binding})
    kept = api.create_leases(20, age=LONG_AGO, labels={"kept-in": api.namespace})
    wait_until(lambda: api.request("DELETE", f"{api.leases_path}/{kept[0]}?dryRun=All")[0] >= 400)

    api.create_leases(20, age=LONG_AGO)
    instance = start().wait_ready()
    wait_for_value(api.lease_names, {*kept, instance.lease_name})
    assert instance.metric("gc_deletions_total", result="failed") > 0
    assert "cannot delete expired Leases" in instance.log


@pytest.mark.parametrize(
    "hostname", ["Zoë's MacBook.", "a" * 300, NASTY.replace("\0", ""), "\udcff"]
)
def test_the_server_accepts_the_label_of_any_hostname(api, start, hostname):
    instance = start("hold", hostname=hostname).wait_ready()
    annotations = api.get_lease(instance.lease_name)["metadata"]["annotations"]
    assert annotations["lease-identity/hostname"] == hostname.replace("\udcff", "\ufffd")
