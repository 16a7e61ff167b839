"""`--members-listen`, on a sidecar."""

import json

from tests.status.helpers import add_member, words
from tests.support.api import RUN_VERBS
from tests.support.members_api import MembersApi
from tests.support.waiting import wait_for_value

TEXT = 'a,b=c\n"東京" []'


def test_a_sidecar_serves_what_its_group_publishes(api, start, cli):
    members = MembersApi()
    api.create_leases(60, annotations={"lease-identity/renew-interval": "10m"})
    add_member(api, "stale", age=3000)
    api.patch_lease("stale", {"metadata": {"annotations": {"lease-identity/address": "old:1"}}})
    holder = start(
        "hold",
        kubeconfig=api.create_account(RUN_VERBS).kubeconfig,
        members_listen=members.address,
        pod="web-0",
        address="[fd00::5]:8000",
        data={"version": "1.2.3+abc", "text": TEXT},
        stats=True,
    ).wait_ready()

    wait_for_value(lambda: members.get("/v1/members")[1]["counts"]["live"], 61)
    served, printed = members.get("/v1/members")[1], json.loads(cli("status", output="json").stdout)
    ours = next(each for each in served["members"] if each["name"] == holder.lease_name)
    assert ours["data"] == {"version": "1.2.3+abc", "text": TEXT}
    assert ours["pod"] == {"namespace": api.namespace, "name": "web-0", "uid": None}
    assert ours["stats"]["linux"]["cpuSeconds"] > 0
    for member in served["members"] + printed["members"]:
        member.update(ageSeconds=None, renewTime=None, stats=None)
    assert served == printed | {"missing": None}, "a sidecar does not read the pods"

    status, (target,) = members.get(f"/v1/targets?namespace={api.namespace}&group=kube-apiserver")
    assert (status, target["targets"]) == (200, ["[fd00::5]:8000"])
    assert target["labels"]["__meta_lease_identity_data_text"] == TEXT

    header, *rows, _ = words(cli("status", output="wide").stdout)
    assert header[9:] == ["POD", "VERSION", "ADDRESS", "JOINED", "RESTARTS", "MEMORY"]
    (row,) = (row for row in rows if row[0] == holder.lease_name)
    assert row[9:12] == ["web-0", "1.2.3+abc", "[fd00::5]:8000"]

    for path, status, said in [
        ("/v1/members?group=web", 404, "group 'web' is not watched here; ask for kube-apiserver"),
        ("/v1/targets?namespace=other", 404, "namespace 'other' is not watched here"),
        ("/v1/members?gruop=web", 400, "the parameter 'gruop' is not known"),
        ("/v1/members?group=a&group=b", 400, "the parameter 'group' is repeated"),
    ]:
        reply = members.get(path)
        assert (reply[0], reply[1]["error"][: len(said)]) == (status, said)
    assert holder.get("/v1/members")[0] == 404
    assert holder.metric("view_current") is None
