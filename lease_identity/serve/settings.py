"""Where an instance listens."""

import sys

from lease_identity.runtime.settings import (
    Address,
    SettingError,
    Settings,
    parse_address,
    setting,
    to_path,
)


class ServerSettings(Settings):
    listen: Address | None = setting(
        parse_address,
        "The address for /metrics, /startupz, /livez and /readyz. "
        ":8080 listens on every interface.",
        metavar="HOST:PORT|off",
        shown_default="off",
    )
    grpc_listen: Address | None = setting(
        parse_address, "The address for grpc.health.v1.", metavar="HOST:PORT"
    )
    members_listen: Address | None = setting(
        parse_address,
        "The address for /v1/members, /v1/targets, /v1/owner and /v1/claims. "
        "There is no authentication.",
        metavar="HOST:PORT",
    )
    socket: str | None = setting(
        to_path,
        "Serve the members and their keys to local programs, over gRPC on this Unix socket.",
        metavar="PATH",
    )

    @property
    def serves_members(self) -> bool:
        return self.socket is not None or self.members_listen is not None

    def _check_together(self) -> None:
        super()._check_together()
        if self.socket is not None and sys.platform == "win32":
            problem = "this needs Linux or macOS; on Windows, use --members-listen"
            raise SettingError("socket", problem)
