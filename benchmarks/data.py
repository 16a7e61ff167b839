"""The memory of `run` with 10,000 Leases that each carry 4 KiB of data, while it serves them."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import yaml

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.serve.calls import Client, Event, read_until
from tests.support.leases import seconds_ago
from tests.support.members_api import MembersApi

LEASES = 10_000
DEPLOYMENT = Path(__file__).parents[1] / "manifests/base/deployment.yaml"
# Both are costly as Python strings: one emoji makes every character take four bytes.
SHAPES = {
    "one value": {"a": "😀" + "x" * 4091},
    "128 keys": {f"k{number:03}": "😀" + "x" * 24 for number in range(128)},
}


def measure(plane: ControlPlane) -> list[Row]:
    (container,) = yaml.safe_load(DEPLOYMENT.read_text())["spec"]["template"]["spec"]["containers"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Mi"))
    rows = []
    for shape, data in SHAPES.items():
        peak, seconds, failures = _cost(plane, data)
        rows += [
            Row(f"Peak memory, 4 KiB in {shape}", f"{peak:.0f} MB", f"{limit} MB", peak < limit),
            Row("/v1/members", f"{seconds:.1f} s"),
            Row("Failed renewals", f"{failures:.0f}", "0", failures == 0),
        ]
    return rows


def _cost(plane: ControlPlane, data: dict[str, str]) -> tuple[float, float, float]:
    annotations = {f"data.lease-identity/{key}": text for key, text in data.items()}
    annotations["lease-identity/address"] = "10.0.0.5:8000"
    annotations["lease-identity/renew-interval"] = "10m"
    members = MembersApi()
    with rig.namespace(plane) as (api, launcher), tempfile.TemporaryDirectory() as folder:
        leases = rig.seed(api, LEASES, annotations)
        flags = {"members_listen": members.address, "socket": f"{folder}/socket", "pods": True}
        instance = launcher.start(renew_interval="10s", lease_duration="1h", **flags)
        instance.wait_ready(120)
        with grpc.insecure_channel(f"unix:{folder}/socket") as channel:
            assert len(read_until(Client(channel).wait_synced().watch(), Event.SYNCED)) > LEASES
            for lease in leases:
                lease["spec"]["renewTime"] = seconds_ago(0)
            path = api.leases_path
            rig.send_all(plane, (("PUT", f"{path}/{e['metadata']['name']}", e) for e in leases))
        instance.wait_ready(120)
        began = time.monotonic()
        last = members.get("/v1/members")[1]["members"]
        seconds = time.monotonic() - began
        assert sum(each["data"] == data for each in last) == LEASES
        with ThreadPoolExecutor() as pool:
            answers = pool.map(members.get, ["/v1/members", "/v1/targets"])
            assert [status for status, _ in answers] == [200, 200]
        failures = instance.metric("renewals_total", result="failure")
        return rig.memory_mb(instance, "VmHWM"), seconds, failures
