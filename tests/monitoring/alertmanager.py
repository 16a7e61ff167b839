"""A real Alertmanager, configured as the Prometheus Operator does it, and its webhooks."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import yaml

from tests.monitoring.server import serving


class Webhook(HTTPServer):
    """Keeps every alert that it is sent."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.alerts: list[dict[str, Any]] = []

    def __enter__(self) -> "Webhook":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.alerts += json.loads(body)["alerts"]
        self.send_response(200)
        self.end_headers()


def operator_config(resources: list[dict[str, Any]]) -> dict[str, Any]:
    """Each AlertmanagerConfig becomes a first-level route that also matches its namespace."""
    routes, receivers = [], [{"name": "null"}]
    for resource in resources:
        namespace, route = resource["metadata"]["namespace"], resource["spec"]["route"]
        prefix = f"{namespace}/{resource['metadata']['name']}/"
        matchers = [f'{m["name"]}{m["matchType"]}"{m["value"]}"' for m in route["matchers"]]
        routes.append(
            {
                "receiver": prefix + route["receiver"],
                "group_by": route["groupBy"],
                "matchers": [*matchers, f'namespace="{namespace}"'],
                "continue": True,
            }
        )
        receivers += [
            {"name": prefix + each["name"], "webhook_configs": each["webhookConfigs"]}
            for each in resource["spec"]["receivers"]
        ]
    root = {"receiver": "null", "group_wait": "100ms", "group_interval": "1s", "routes": routes}
    return {"route": root, "receivers": receivers}


def running(config: dict[str, Any], folder: Path) -> contextlib.AbstractContextManager[str]:
    """Yields its address."""
    (folder / "alertmanager.yaml").write_text(yaml.safe_dump(config))
    return serving(
        "prometheus-alertmanager",
        f"--config.file={folder / 'alertmanager.yaml'}",
        f"--storage.path={folder / 'alertmanager'}",
        "--cluster.listen-address=",  # No clustering.
    )
