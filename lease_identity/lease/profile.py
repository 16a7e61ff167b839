"""What a member says about itself, and how that is stored in the annotations of its Lease."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from typing import NamedTuple

from lease_identity.lease import naming

MOST_DATA_BYTES = 4096  # The keys and the values together, in UTF-8.

_SEPARATOR = b"\xff"  # UTF-8 never uses this byte.
_HOST_NAME = re.compile(r"(?![0-9.]+$)\w[-\w]*(?:\.\w[-\w]*)*\.?", re.ASCII)
_PORT = re.compile(r"[0-9]{1,5}")
_LONGEST_HOST = 253


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    """The pod that a member says it runs in."""

    namespace: str
    name: str
    uid: str | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def seen_from(self, namespace: str) -> str:
        return naming.seen_from(namespace, self.namespace, self.name)


class Profile(NamedTuple):
    pod: Pod | None = None
    container: str | None = None
    server_container: str | None = None
    address: str | None = None
    # As a dict, 4 KiB of short keys would take 200 kB, and a view holds thousands of Leases.
    packed_data: bytes = b""
    draining: bool = False
    takes_keys: bool = False
    key_report: str | None = None  # Not parsed yet, because few readers need it.

    @property
    def claims_keys(self) -> bool:
        return self.takes_keys and not self.draining

    @property
    def data(self) -> dict[str, str]:
        parts = [part.decode() for part in self.packed_data.split(_SEPARATOR)]
        return dict(zip(parts[::2], parts[1::2], strict=False))

    def value_of(self, key: str) -> str | None:
        """Faster than `data`, for a scan of a whole group."""
        wanted = key.encode()
        parts = self.packed_data.split(_SEPARATOR) if wanted in self.packed_data else []
        keys = parts[::2]
        return parts[2 * keys.index(wanted) + 1].decode() if wanted in keys else None


NO_PROFILE = Profile()


def pack_data(data: Mapping[str, str]) -> bytes:
    """A value that does not fit is left out, because a part of it would be a wrong value."""
    parts: list[bytes] = []
    room = MOST_DATA_BYTES
    for key, value in sorted(data.items()):
        pair = key.encode(errors="replace"), value.encode(errors="replace")
        if (size := len(pair[0]) + len(pair[1])) <= room:
            parts += pair
            room -= size
    return _SEPARATOR.join(parts)


def parse_pod(text: str, default_namespace: str, uid: str | None) -> Pod | None:
    """Parse `[NAMESPACE/]NAME`. Return None for any other text."""
    namespace, slash, name = text.rpartition("/")
    if not naming.is_object_name(name) or (slash and not naming.is_namespace(namespace)):
        return None
    return Pod(namespace=sys.intern(namespace or default_namespace), name=name, uid=uid)


def parse_peer_address(text: str) -> str | None:
    """Parse a `HOST:PORT` that a peer can connect to, and return its usual form, or None.

    An IPv4 address may be in brackets too, so that `[$(POD_IP)]:8000` works in every cluster.
    """
    written, _, port = text.rpartition(":")
    host = written[1:-1] if written[:1] + written[-1:] == "[]" else written
    if not (_PORT.fullmatch(port) and 0 < int(port) <= 65535 and len(host) <= _LONGEST_HOST):
        return None
    if _HOST_NAME.fullmatch(host):
        return f"{host}:{int(port)}"
    try:
        ip = ip_address(host)
    except ValueError:
        return None
    # Without brackets, an IPv6 address with no port would be misread. A zone is not a peer's.
    if ip.is_unspecified or "%" in host or (ip.version == 6 and host == written):
        return None
    return f"[{ip}]:{int(port)}" if ip.version == 6 else f"{ip}:{int(port)}"


def read_profile(annotations: Mapping[str, str], namespace: str, holder: str) -> Profile:
    """Anyone may have written the annotations. Those that are not valid are ignored."""
    prefix = naming.DATA_PREFIX
    data = {key[len(prefix) :]: text for key, text in annotations.items() if key.startswith(prefix)}
    if not data and naming.PROFILE_ANNOTATIONS.isdisjoint(annotations):
        return NO_PROFILE
    uid = annotations.get(naming.POD_UID_ANNOTATION, "")
    pod = annotations.get(naming.POD_ANNOTATION, "")
    is_reporter = annotations.get(naming.KEY_REPORTER_ANNOTATION) == holder
    return Profile(
        pod=parse_pod(pod, namespace, uid if naming.is_uid(uid) else None),
        container=_read_container(annotations.get(naming.CONTAINER_ANNOTATION)),
        server_container=_read_container(annotations.get(naming.SERVER_CONTAINER_ANNOTATION)),
        address=parse_peer_address(annotations.get(naming.ADDRESS_ANNOTATION, "")),
        packed_data=pack_data(data),
        draining=annotations.get(naming.DRAINING_ANNOTATION) == "true",
        takes_keys=annotations.get(naming.TAKES_KEYS_ANNOTATION) == "true",
        key_report=annotations.get(naming.KEY_REPORT_ANNOTATION) if is_reporter else None,
    )


def _read_container(name: str | None) -> str | None:
    # A name that is not valid is kept, and matches no container. Without it, another might match.
    return sys.intern(name[:64]) if name else None


def profile_annotations(profile: Profile, namespace: str) -> dict[str, str]:
    pod = profile.pod
    annotations = {
        naming.POD_ANNOTATION: pod.seen_from(namespace) if pod else None,
        naming.POD_UID_ANNOTATION: pod.uid if pod else None,
        naming.CONTAINER_ANNOTATION: profile.container,
        naming.SERVER_CONTAINER_ANNOTATION: profile.server_container,
        naming.ADDRESS_ANNOTATION: profile.address,
        naming.DRAINING_ANNOTATION: "true" if profile.draining else None,
        naming.TAKES_KEYS_ANNOTATION: "true" if profile.takes_keys else None,
        naming.KEY_REPORT_ANNOTATION: profile.key_report,
    }
    return {key: text for key, text in annotations.items() if text} | {
        naming.DATA_PREFIX + key: text for key, text in profile.data.items()
    }
