"""A real Prometheus finds the members through `/v1/targets`, with the documented configuration."""

import socket

import yaml

from tests.monitoring import sources
from tests.monitoring.prometheus import running
from tests.support.members_api import MembersApi
from tests.support.ports import free_port
from tests.support.programs import not_tested
from tests.support.waiting import wait_for_value, wait_until

VERSION = '1.2.3+abc, "x"\n'


def documented_config(address):
    blocks = sources.code_blocks(sources.ROOT / "docs/local-api.md", "yaml")
    (text,) = (block for block in blocks if "http_sd_configs" in block)
    config = yaml.safe_load(text.replace("127.0.0.1:8082", address))
    config["global"] = {"scrape_interval": "500ms"}
    config["scrape_configs"][0]["http_sd_configs"][0]["refresh_interval"] = "500ms"
    return yaml.safe_dump(config)


def test_it_scrapes_the_members_and_keeps_them_through_an_outage(api, start, tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError as error:
        not_tested(f"this test needs the IPv6 loopback address: {error}")
    members = MembersApi()
    start("observe", members_listen=members.address).wait_ready()
    assert members.get("/v1/targets") == (200, [])
    addresses = [f"{host}:{free_port()}" for host in ("127.0.0.1", "[::1]")]
    holders = [
        start("hold", listen=each, address=each, pod=f"web-{n}", data={"version": VERSION})
        for n, each in enumerate(addresses)
    ]
    start("hold")  # It has no address.

    with running(documented_config(members.address), tmp_path) as prometheus:

        def scraped():
            targets = prometheus.get("targets")["activeTargets"]
            labels = [each["labels"] for each in targets if each["health"] == "up"]
            return sorted((each["pod"], each["instance"], each["version"]) for each in labels)

        def failed_refreshes():
            lines = prometheus.request("/metrics")[1].splitlines()
            (line,) = (each for each in lines if each.startswith("prometheus_sd_http_failures"))
            return float(line.split()[-1])

        both = [(f"web-{n}", each, VERSION) for n, each in enumerate(addresses)]
        wait_for_value(scraped, both)

        api.plane.stop_apiserver()
        try:
            wait_for_value(lambda: members.get("/v1/targets")[0], 503)
            status, document = members.get("/v1/members")
            assert (status, "is not current" in document["error"]) == (503, True)
            before = failed_refreshes()
            wait_until(lambda: failed_refreshes() >= before + 3)
            wait_for_value(scraped, both)
        finally:
            api.plane.start_apiserver()

        def status_of_a_whole_answer():
            status, targets = members.get("/v1/targets")
            assert status == 503 or len(targets) == 2
            return status

        wait_for_value(status_of_a_whole_answer, 200)
        holders[0].kill()
        wait_for_value(lambda: len(prometheus.get("targets")["activeTargets"]), 1)
        wait_for_value(scraped, both[1:])
