"""A holder's validated settings, from the flags of `hold` or from keywords with the same names."""

import socket
from collections.abc import Mapping
from typing import Any

from lease_identity.core.probe_settings import ProbeSettings, probe_settings
from lease_identity.core.profile_settings import make_profile
from lease_identity.core.settings import HolderSettings, check_namespace, to_seconds
from lease_identity.kube.cluster import to_path

_PROFILE = "pod", "pod_uid", "container", "server_container", "address", "data"


def read_holder(keywords: Mapping[str, Any]) -> tuple[HolderSettings, ProbeSettings | None]:
    check_namespace(keywords["namespace"])
    settings = HolderSettings(
        namespace=keywords["namespace"],
        group=keywords["group"],
        hostname=socket.gethostname() if keywords["hostname"] is None else keywords["hostname"],
        renew_interval=to_seconds("renew_interval", keywords["renew_interval"]),
        lease_duration=to_seconds("lease_duration", keywords["lease_duration"]),
        labels={} if keywords["labels"] is None else keywords["labels"],
        stable_id=keywords["stable_id"],
        release=keywords["release"],
        profile=make_profile(keywords["namespace"], **{key: keywords[key] for key in _PROFILE}),
        stats=keywords["stats"],
    )
    return settings, probe_settings(
        keywords["probe"],
        renew_interval=settings.renew_interval,
        timeout=keywords["probe_timeout"],
        insecure=keywords["probe_insecure"],
        failures=keywords["probe_failures"],
        **{key: to_path(f"probe_{key}", keywords[f"probe_{key}"]) for key in ("ca", "cert", "key")},
    )
