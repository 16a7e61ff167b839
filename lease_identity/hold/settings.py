"""Validated settings. Creating one with an invalid value raises `SettingError`."""

import re
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, urlsplit

from lease_identity.kube.cluster import to_path
from lease_identity.lease import naming
from lease_identity.lease.durations import format_duration
from lease_identity.lease.naming import (
    DEFAULT_GROUP,
    DEFAULT_NAMESPACE,
    NAME_RULE,
    SYSTEM_NAMESPACES,
)
from lease_identity.lease.profile import (
    MOST_DATA_BYTES,
    NO_PROFILE,
    Profile,
    pack_data,
    parse_peer_address,
    parse_pod,
)
from lease_identity.runtime import timing
from lease_identity.runtime.settings import (
    DEFAULT_RENEW_INTERVAL,
    LONGEST_DURATION,
    Address,
    Duration,
    SettingError,
    check_group,
    check_interval,
    check_namespace,
    check_switch,
    check_whole_number,
    to_seconds,
)
from lease_identity.runtime.text import hiding_causes, quoted

DEFAULT_LEASE_DURATION = 3600.0
_LONGEST_STABLE_ID = 2**16 - 1  # The hash stores the length in two bytes.
_RESERVED_LABELS = {
    naming.GROUP_LABEL: "set the group instead",
    naming.HOSTNAME_LABEL: "set the hostname instead",
    naming.APISERVER_LABEL: "Kubernetes would treat the Lease as a real apiserver's Lease",
}

_CONTAINER_FORM = "container name; use the name from the pod's spec"

_SCHEMES = ("http", "https", "tcp", "grpc", "grpcs")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.:%-]+")
_KUBELET_TIMEOUT = 1.0

_PROFILE = "pod", "pod_uid", "container", "server_container", "address", "data"


@dataclass(frozen=True, kw_only=True)
class HolderSettings:
    """What a holder writes, and how often."""

    hostname: str
    namespace: str = DEFAULT_NAMESPACE
    group: str = DEFAULT_GROUP
    renew_interval: float = DEFAULT_RENEW_INTERVAL
    lease_duration: float = DEFAULT_LEASE_DURATION
    labels: Mapping[str, str] = field(default_factory=dict)
    stable_id: str | None = None
    release: bool | None = None
    profile: Profile = NO_PROFILE  # At the start. A program may change it later.
    stats: bool = False

    def __post_init__(self) -> None:
        check_namespace(self.namespace)
        if self.namespace in SYSTEM_NAMESPACES:
            raise SettingError(
                "namespace",
                f"cannot hold a Lease in {self.namespace}, because Kubernetes acts on the Leases "
                f"there; use another namespace, such as {DEFAULT_NAMESPACE}",
            )
        check_group("group", self.group)
        check_interval(self.renew_interval)
        _check_lease_duration(self.lease_duration, self.renew_interval)
        _check_text("hostname", self.hostname)
        _check_labels(self.labels)
        object.__setattr__(self, "labels", dict(self.labels))  # The caller may change them later.
        if self.release is not None:
            check_switch("release", self.release)
        check_switch("stats", self.stats)
        if self.stable_id is not None:
            _check_text("stable_id", self.stable_id)
            if len(naming.to_bytes(self.stable_id)) > _LONGEST_STABLE_ID:
                raise SettingError(
                    "stable_id", f"it is too long; use at most {_LONGEST_STABLE_ID:,} bytes"
                )

    @property
    def releases(self) -> bool:
        return self.stable_id is None if self.release is None else self.release


def _check_lease_duration(duration: float, interval: float) -> None:
    if not 1 <= duration <= LONGEST_DURATION or duration != int(duration):
        raise SettingError(
            "lease_duration",
            f"{duration:g}s is not a valid lease duration; "
            f"use whole seconds, from 1 to {LONGEST_DURATION}",
        )
    if duration < timing.LIVE * interval:
        raise SettingError(
            "lease_duration",
            f"{format_duration(duration)} is less than {timing.LIVE} renew intervals of "
            f"{format_duration(interval)}; raise it to at least "
            f"{format_duration(-(-timing.LIVE * interval // 1))}, or shorten the interval",
        )


def _check_text(setting: str, text: str) -> None:
    if not (isinstance(text, str) and text):
        raise SettingError(
            setting,
            f"{quoted(text)} is not valid; use text that is not empty, or remove this setting",
        )


def _check_labels(labels: Mapping[str, str]) -> None:
    if not isinstance(labels, Mapping):
        raise SettingError("labels", f"{quoted(labels)} is not a mapping of keys to values")
    for key, value in labels.items():
        if not (isinstance(key, str) and naming.is_label_key(key)):
            raise SettingError(
                "labels",
                f"{quoted(key)} is not a valid label key; "
                f"after an optional DNS prefix and '/', use {NAME_RULE}",
            )
        if key in _RESERVED_LABELS:
            raise SettingError("labels", f"{key} is reserved; {_RESERVED_LABELS[key]}")
        if not (isinstance(value, str) and naming.is_label_value(value)):
            raise SettingError(
                "labels", f"{quoted(value)} is not a valid value for {key}; use {NAME_RULE}"
            )


def make_profile(
    namespace: str,
    *,
    pod: str | None = None,
    pod_uid: str | None = None,
    container: str | None = None,
    server_container: str | None = None,
    address: str | None = None,
    data: Mapping[str, str] | None = None,
) -> Profile:
    """`namespace` is that of the Lease."""
    in_pod = {"pod_uid": pod_uid, "container": container, "server_container": server_container}
    for setting, value in in_pod.items():
        if pod is None and value is not None:
            raise SettingError(setting, "there is no pod; set the pod too, or remove this setting")
    uid = _word("pod_uid", pod_uid, naming.is_uid, "uid; use the pod's metadata.uid")
    pod = _word(
        "pod",
        pod,
        lambda text: parse_pod(text, namespace, uid),
        "pod; use NAME or NAMESPACE/NAME, from the pod's metadata",
    )
    container = _word("container", container, naming.is_container, _CONTAINER_FORM)
    server = _word("server_container", server_container, naming.is_container, _CONTAINER_FORM)
    if server is not None and server == container:
        raise SettingError(
            "server_container",
            "it is the holder's own container; name the server's, or remove this setting",
        )
    return Profile(
        pod=None if pod is None else parse_pod(pod, namespace, uid),
        container=container,
        server_container=server,
        address=to_peer_address(address),
        packed_data=_checked_data(_mapping({} if data is None else data)),
    )


def to_peer_address(address: str | None) -> str | None:
    form = (
        "address; use a HOST:PORT that peers can reach, such as 10.0.0.5:8000, "
        "web-0.web:8000 or [fd00::5]:8000"
    )
    text = _word("address", address, parse_peer_address, form)
    return text and parse_peer_address(text)


def with_data(profile: Profile, changes: Mapping[str, str | None]) -> Profile:
    """Replace these keys. None removes a key."""
    data = {**profile.data, **_mapping(changes)}
    kept = {key: value for key, value in data.items() if value is not None}
    return profile._replace(packed_data=_checked_data(kept))


def _word(setting: str, text: object, is_valid: Callable[[str], object], form: str) -> str | None:
    if text is None:
        return None
    if not (isinstance(text, str) and is_valid(text.strip())):
        raise SettingError(setting, f"{quoted(text)} is not a valid {form}")
    return text.strip()


def _mapping(data: object) -> Mapping[str, object]:
    if not isinstance(data, Mapping):
        raise SettingError("data", f"use a mapping of keys to text, not {type(data).__name__}")
    return data


def _checked_data(data: Mapping[str, object]) -> bytes:
    texts, size = {}, 0
    for key, value in data.items():
        if not (isinstance(key, str) and key and naming.is_label_value(key)):
            raise SettingError("data", f"{quoted(key)} is not a valid key; use {NAME_RULE}")
        if not isinstance(value, str):
            kind = type(value).__name__
            raise SettingError("data", f"the value of {key} must be text, not {kind}")
        try:
            size += len(key) + len(value.encode())
        except UnicodeEncodeError:  # The server would replace these bytes.
            raise SettingError("data", f"the value of {key} is not valid UTF-8") from None
        texts[key] = value
    if size > MOST_DATA_BYTES:
        raise SettingError(
            "data",
            f"the keys and values take {size:,} bytes; the limit is {MOST_DATA_BYTES:,} (4 KiB)",
        )
    return pack_data(texts)


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    scheme: str
    host: str
    port: int
    path: str  # With its query for HTTP; "/service" or "" for gRPC.
    timeout: float
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False
    failures: int | None = None  # This many in a row make the member stale at once.

    @property
    def address(self) -> str:
        return str(Address(self.host, self.port))

    def __str__(self) -> str:
        """The URL without its query, which may contain a secret."""
        return f"{self.scheme}://{self.address}{self.path.partition('?')[0]}"


def probe_settings(
    url: str | None,
    *,
    renew_interval: float,
    timeout: Duration | None = None,
    ca: str | None = None,
    cert: str | None = None,
    key: str | None = None,
    insecure: bool = False,
    failures: int | None = None,
) -> ProbeSettings | None:
    """Validate the probe's settings. Return None if there is no probe."""
    seconds = None if timeout is None else to_seconds("probe_timeout", timeout)
    tls = {"probe_ca": ca, "probe_cert": cert, "probe_key": key, "probe_insecure": insecure}
    tls_given = [setting for setting, value in tls.items() if value]
    if url is None:
        others = {"probe_timeout": timeout, "probe_failures": failures}
        if given := tls_given + [name for name, value in others.items() if value is not None]:
            raise SettingError(
                given[0], "there is no probe; set the probe's URL, or remove this setting"
            )
        return None

    if failures is not None:
        check_whole_number("probe_failures", failures, 1)
    parts, host, port = _split(url)
    if tls_given and parts.scheme not in ("https", "grpcs"):
        raise SettingError(
            tls_given[0], f"{parts.scheme}:// does not use TLS; use https:// or grpcs://"
        )
    if key and not cert:
        raise SettingError(
            "probe_key", "there is no certificate for this key; set the probe's certificate too"
        )
    if ca and insecure:
        raise SettingError(
            "probe_insecure", "the probe's CA would be ignored; remove the CA or this setting"
        )
    if seconds is None:
        seconds = min(_KUBELET_TIMEOUT, renew_interval)
    if not 0 < seconds <= renew_interval:
        raise SettingError(
            "probe_timeout",
            "it must be more than 0, and at most the renew interval "
            f"({format_duration(renew_interval)})",
        )
    return ProbeSettings(
        scheme=parts.scheme,
        host=host,
        port=port,
        path=f"{parts.path}?{parts.query}" if parts.query else parts.path,
        timeout=seconds,
        ca=ca,
        cert=cert,
        key=key,
        insecure=insecure,
        failures=failures,
    )


@hiding_causes()
def _split(url: str) -> tuple[SplitResult, str, int]:
    # Errors do not include the URL, because it may contain a password.
    form = f"use SCHEME://HOST:PORT[/PATH], where SCHEME is one of {', '.join(_SCHEMES)}"
    try:
        parts = urlsplit(str(url))
        port = _DEFAULT_PORTS.get(parts.scheme) if parts.port is None else parts.port
        (parts.hostname or "").encode("idna")  # The resolver will do the same.
    except ValueError:
        raise SettingError("probe", f"the host or port is not valid; {form}") from None
    for part, fine in (
        ("scheme", parts.scheme in _SCHEMES),
        ("host", _HOST.fullmatch(parts.hostname or "")),
        ("port", port),
    ):
        if not fine:
            raise SettingError("probe", f"the {part} is missing or not valid; {form}")
    if parts.username is not None:
        raise SettingError("probe", f"a probe cannot send a user or password; {form}")
    if parts.scheme == "tcp" and (parts.path.strip("/") or parts.query):
        raise SettingError("probe", "a TCP probe cannot have a path; use tcp://HOST:PORT")
    if parts.scheme.startswith("grpc") and parts.query:
        raise SettingError(
            "probe", "a gRPC probe cannot have a query; use grpc://HOST:PORT[/SERVICE]"
        )
    assert parts.hostname
    assert port
    return parts, parts.hostname, port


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
