"""A client of `--members-listen`, on a port of its own."""

import contextlib
import http.client
import json
from typing import Any

from tests.support.ports import free_port


class MembersApi:
    def __init__(self) -> None:
        self.address = f"127.0.0.1:{free_port()}"

    def get(self, path: str) -> tuple[int, Any]:
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=30)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, json.load(reply)

    def member(self, name: str) -> dict | None:
        """None also while the view is not current."""
        members = self.get("/v1/members")[1].get("members", ())
        return next((each for each in members if each["name"] == name), None)

    def verdict(self, name: str) -> tuple[str, str | None, bool] | None:
        member = self.member(name)
        return member and (member["state"], member["reason"], member["ended"])
