"""The blocks of docs/recipes/ that take too long for tests/recipes/."""

from tests.monitoring.prometheus import Prometheus
from tests.recipes.page import Page, runs
from tests.support.programs import require_program
from tests.support.waiting import wait_for_value


@runs("curl-and-prometheus-discovery", "# prometheus.yaml", "--config.file")
def test_prometheus_scrapes_the_member(api, launcher, tmp_path):
    require_program("prometheus", package="prometheus")
    page = Page("curl-and-prometheus-discovery", api, launcher, tmp_path)
    member = page.start("lease-identity hold", port=11965).wait_ready()
    page.start("lease-identity observe").wait_for_log("live")
    page.save("prometheus.yaml")
    server = page.start("--config.file", port=9090)
    server.wait_for_log("Server is ready")

    def scraped():
        targets = Prometheus(server.address).get("targets")["activeTargets"]
        return [each["labels"] for each in targets if each["health"] == "up"]

    wait_for_value(scraped, [{"instance": member.address, "job": "checkout", "version": "1"}], 60)
