"""A mutating webhook changes the Leases that we write."""

import base64
import contextlib
import json
import ssl
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.faults.outages import webhook_on_leases
from tests.support.certificates import Authority, embedded
from tests.support.servers import in_background
from tests.support.waiting import wait_for_value, wait_until

RELABEL = {"op": "add", "path": "/metadata/labels/k8s.io~1component", "value": "other"}
STRIP = {"op": "remove", "path": "/metadata/annotations"}
DECORATE = {"op": "add", "path": "/metadata/labels/team"}


@pytest.fixture
def mutating(api, tmp_path):
    authority, tls = Authority("webhook"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "pem").write_text("".join(authority.issue("127.0.0.1")))
    tls.load_cert_chain(tmp_path / "pem")

    @contextlib.contextmanager
    def mutating(change):
        class Webhook(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                patch = base64.b64encode(
                    json.dumps([{"value": str(time.time())} | change]).encode()
                ).decode()
                response = {"allowed": True, "patchType": "JSONPatch", "patch": patch}
                review["response"] = response | {"uid": review.pop("request")["uid"]}
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(review).encode())

            def log_message(self, *_):
                pass

        with in_background(ThreadingHTTPServer(("127.0.0.1", 0), Webhook), tls) as server:
            url = f"https://127.0.0.1:{server.server_port}"
            with webhook_on_leases(api, "mutating", url=url, caBundle=embedded(authority.pem)):
                yield

    return mutating


def test_a_changed_group_label_gives_no_count_and_says_why(start, mutating):
    run, holder = start().wait_ready(), start("hold").wait_ready()
    wait_for_value(lambda: run.metric("leases", state="live"), 2)

    with mutating(RELABEL):
        run.wait_for_log("is not current: admission changes the group label")
        holder.wait_for_log("admission changes or removes the label k8s.io/component")
        assert (run.metric("leases", state="live"), run.metric("gc_active")) == (None, 0)
        for each in (run, holder):
            status, text = each.get("/readyz")
            assert (status, "admission changes" in text) == (503, True)

    assert wait_until(lambda: run.metric("leases", state="live")) == 2
    holder.wait_ready().wait_for_log("stored as we write it again")


def test_stripped_annotations_are_named_once(start, mutating):
    run = start(data={"version": "2"}).wait_ready()
    with mutating(STRIP):
        run.wait_for_log("admission changes or removes .*data.lease-identity/version")
        renewals = run.metric("renewals_total", result="success")
        wait_until(lambda: run.metric("renewals_total", result="success") > renewals + 2)
        wait_for_value(lambda: run.metric("leases", state="live"), 1)
    assert run.log.count("admission changes") == 1


def test_admission_may_add_a_label(api, start, mutating):
    run = start().wait_ready()
    with mutating(DECORATE):
        wait_until(lambda: "team" in api.get_lease(run.lease_name)["metadata"]["labels"])
        renewals = run.metric("renewals_total", result="success")
        wait_until(lambda: run.metric("renewals_total", result="success") > renewals + 2)
    assert "admission" not in run.log
