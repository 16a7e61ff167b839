"""The settings of a holder."""

import math
import re
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import SplitResult, urlsplit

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
    Profile,
    pack_data,
    parse_peer_address,
    parse_pod,
)
from lease_identity.runtime import timing
from lease_identity.runtime.settings import (
    LONGEST_DURATION,
    Address,
    Duration,
    SettingError,
    Settings,
    at_commas,
    invalid,
    never_split,
    read_data,
    read_labels,
    setting,
    switch,
    text_check,
    to_path,
    to_seconds,
    to_switch,
    whole_number,
)
from lease_identity.runtime.text import hiding_causes, quoted

DEFAULT_RENEW_INTERVAL = 10.0
DEFAULT_LEASE_DURATION = 3600.0
_SHORTEST_INTERVAL = 0.01
_LONGEST_STABLE_ID = 2**16 - 1  # The hash stores the length in two bytes.
_RESERVED_LABELS = {
    naming.GROUP_LABEL: "set the group instead",
    naming.HOSTNAME_LABEL: "set the hostname instead",
    naming.APISERVER_LABEL: "Kubernetes would treat the Lease as a real apiserver's Lease",
}


_SCHEMES = ("http", "https", "tcp", "grpc", "grpcs")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.:%-]+")
_IPV4_IN_BRACKETS = re.compile(r"(?<=://)\[([0-9.]+)\]")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_KUBELET_TIMEOUT = 1.0

_to_namespace = text_check(
    naming.is_namespace,
    "namespace name",
    "use up to 63 lower-case letters, digits and '-', with a letter or digit at both ends",
)
to_group = text_check(
    naming.is_group,
    "group name",
    "use up to 63 lower-case letters, digits, '-' and '.', with a letter or digit at both ends "
    "and on both sides of each '.'",
)
_to_text = text_check(bool, "", "use text that is not empty, or remove this setting")
_to_label_key = text_check(
    naming.is_label_key, "label key", f"after an optional DNS prefix and '/', use {NAME_RULE}"
)
_to_container = text_check(
    naming.is_container, "container name", "use the name from the pod's spec", strip=True
)
_to_pod = text_check(
    lambda text: parse_pod(text, DEFAULT_NAMESPACE, None),
    "pod",
    "use NAME or NAMESPACE/NAME, from the pod's metadata",
    strip=True,
)


def _to_interval(setting: str, value: Duration) -> float:
    interval = to_seconds(setting, value)
    if not _SHORTEST_INTERVAL <= interval <= 86400:
        raise SettingError(
            setting,
            f"{interval:g}s is out of range; use {format_duration(_SHORTEST_INTERVAL)} to 24h",
        )
    return interval


class GroupSettings(Settings):
    """For all who hold or read the Leases of a group."""

    holds: ClassVar = False

    namespace: str = setting(
        _to_namespace,
        "The namespace of the Leases.",
        default=DEFAULT_NAMESPACE,
        metavar="NAME",
        flags=("-n", "--namespace"),
    )
    group: str = setting(
        to_group,
        "The name prefix of the Leases, and their k8s.io/component label.",
        default=DEFAULT_GROUP,
        metavar="NAME",
    )
    renew_interval: float = setting(
        _to_interval,
        "The time between renewals. Also assumed for Leases that do not state their interval.",
        default=format_duration(DEFAULT_RENEW_INTERVAL),
        metavar="DURATION",
    )


def _to_lease_duration(setting: str, value: Duration) -> float:
    duration = to_seconds(setting, value)
    if not 1 <= duration <= LONGEST_DURATION or duration != int(duration):
        raise SettingError(
            setting,
            f"{duration:g}s is not a valid lease duration; "
            f"use whole seconds, from 1 to {LONGEST_DURATION}",
        )
    return duration


def _to_stable_id(setting: str, text: str) -> str:
    if len(naming.to_bytes(_to_text(setting, text))) > _LONGEST_STABLE_ID:
        raise SettingError(setting, f"it is too long; use at most {_LONGEST_STABLE_ID:,} bytes")
    return text


def _to_labels(_: str, labels: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(labels, Mapping):
        raise SettingError("labels", f"{quoted(labels)} is not a mapping of keys to values")
    for key, value in labels.items():
        if _to_label_key("labels", key) in _RESERVED_LABELS:
            raise SettingError("labels", f"{key} is reserved; {_RESERVED_LABELS[key]}")
        if not (isinstance(value, str) and naming.is_label_value(value)):
            raise invalid("labels", value, f"use {NAME_RULE}", f"value for {key}")
    return dict(labels)  # The caller may change them later.


def to_peer_address(setting: str, address: str) -> str:
    if isinstance(address, str) and (parsed := parse_peer_address(address.strip())):
        return parsed
    examples = "10.0.0.5:8000, web-0.web:8000 or [fd00::5]:8000"
    advice = f"use a HOST:PORT that peers can reach, such as {examples}"
    raise invalid(setting, address, advice, "address")


def with_data(profile: Profile, changes: Mapping[str, str | None]) -> Profile:
    """Replace these keys. None removes a key."""
    data = {**profile.data, **_mapping(changes)}
    kept = {key: value for key, value in data.items() if value is not None}
    return profile._replace(packed_data=_checked_data(kept))


def _mapping(data: object) -> Mapping[str, object]:
    if not isinstance(data, Mapping):
        raise SettingError("data", f"use a mapping of keys to text, not {type(data).__name__}")
    return data


def _checked_data(data: Mapping[str, object]) -> bytes:
    texts, size = {}, 0
    for key, value in data.items():
        if not (isinstance(key, str) and key and naming.is_label_value(key)):
            raise invalid("data", key, f"use {NAME_RULE}", "key")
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
class ProbeTarget:
    scheme: str
    host: str
    port: int
    path: str  # With its query for HTTP; "/service" or "" for gRPC.
    timeout: float
    is_timeout_cut: bool = False
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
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


@hiding_causes()
def _to_probe_url(_: str, url: str) -> SplitResult:
    # Errors do not include the URL, because it may contain a password.
    form = f"use SCHEME://HOST:PORT[/PATH], where SCHEME is one of {', '.join(_SCHEMES)}"
    try:
        # So that one manifest can say [$(POD_IP)] for both kinds of address.
        parts = urlsplit(_IPV4_IN_BRACKETS.sub(r"\1", str(url), count=1))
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
    return parts


def _read_headers(setting: str, lines: Iterable[str]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, colon, value in (line.partition(":") for line in lines):
        if not colon:
            raise SettingError(setting, "a header has no ':'; use 'NAME: VALUE'")
        name, value = name.strip(), value.strip()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _to_headers(setting: str, headers: Mapping[str, str]) -> dict[str, str]:
    # Errors do not include the text, because it may be a credential.
    if not isinstance(headers, Mapping):
        raise SettingError(setting, f"use a mapping of names to text, not {type(headers).__name__}")
    for name, value in headers.items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise SettingError(setting, "a name is not valid; use letters, digits and '-'")
        if not (isinstance(value, str) and value.replace("\t", " ").isprintable()):
            raise SettingError(setting, f"the value of {name} must be one line of text")
    return dict(headers)


class HolderSettings(GroupSettings):
    holds: ClassVar = True

    lease_duration: float = setting(
        _to_lease_duration,
        "How long the Lease lasts after its last renewal. "
        "It must be whole seconds, and at least 4 intervals.",
        default=format_duration(DEFAULT_LEASE_DURATION),
        metavar="DURATION",
    )
    hostname: str = setting(
        _to_text,
        "The hostname to write in the Lease: any text.",
        unset=lambda: _to_text("hostname", socket.gethostname()),
        shown_default="this machine's hostname",
    )
    labels: Mapping[str, str] = setting(
        _to_labels,
        "An extra label for the Lease. You can repeat this flag. "
        "In the environment variable, separate labels with commas.",
        unset=dict,
        metavar="KEY=VALUE",
        flags=("--label",),
        repeat=at_commas,
        read=read_labels,
    )
    stable_id: str | None = setting(
        _to_stable_id, "Keep the same Lease across restarts. Its name is based on this text."
    )
    release: bool | None = setting(
        to_switch,
        "Delete the Lease on a clean exit.",
        flags=("--release/--no-release",),
        shown_default="release, unless --stable-id is set",
    )
    pod: str | None = setting(
        _to_pod,
        "The pod that this holder runs in. The default namespace is that of the Lease.",
        metavar="[NAMESPACE/]NAME",
    )
    pod_uid: str | None = setting(
        text_check(naming.is_uid, "uid", "use the pod's metadata.uid", strip=True),
        "The pod's uid. `run --pods` needs it.",
        metavar="UID",
    )
    container: str | None = setting(
        _to_container, "The container that this holder runs in.", metavar="NAME"
    )
    server_container: str | None = setting(
        _to_container,
        "For a sidecar: the container of the server that the Lease stands for.",
        metavar="NAME",
    )
    address: str | None = setting(
        to_peer_address,
        "Where peers reach this member. Put an IPv6 address in brackets.",
        metavar="HOST:PORT",
    )
    data: bytes = setting(
        lambda _, data: _checked_data(_mapping(data)),
        "Any text to publish, up to 4 KiB in all. You can repeat this flag. "
        'For several keys in the environment variable, use JSON: {"a": "1", "b": "2"}.',
        unset=lambda: pack_data({}),
        metavar="KEY=VALUE",
        repeat=never_split,
        read=read_data,
    )
    stats: bool = switch(
        "Record CPU time, memory and process count with each renewal. "
        "A sidecar sees only its own container, not the server's."
    )
    probe: SplitResult | None = setting(
        _to_probe_url,
        "Renew only while this server is healthy. The format is "
        "SCHEME://HOST:PORT[/PATH or /SERVICE]. SCHEME is http, https, tcp, grpc or grpcs.",
        metavar="URL",
    )
    probe_headers: Mapping[str, str] = setting(
        _to_headers,
        "A header for an HTTP probe. You can repeat this flag. "
        "In the environment variable, give each header its own line.",
        unset=dict,
        metavar="'NAME: VALUE'",
        flags=("--probe-header",),
        repeat=str.splitlines,
        read=_read_headers,
    )
    probe_ca: str | None = setting(to_path, "The CA of the probed server.", metavar="PATH")
    probe_cert: str | None = setting(to_path, "The probe's client certificate.", metavar="PATH")
    probe_key: str | None = setting(to_path, "The key for --probe-cert.", metavar="PATH")
    probe_insecure: bool = switch("Do not verify the probed server's certificate.")
    probe_timeout: float | None = setting(
        to_seconds,
        "How long to wait for an answer before the probe fails. It waits one interval at most.",
        metavar="DURATION",
        shown_default="1s",
    )
    probe_failures: int | None = whole_number(
        "Make the member stale after this many failed probes in a row.",
        shown_default="4 intervals after the last renewal",
    )

    @property
    def releases(self) -> bool:
        """By default, only a Lease with a stable id is kept at exit."""
        if self.release is not None:
            return self.release
        return self.stable_id is None

    def _check_together(self) -> None:
        if self.namespace in SYSTEM_NAMESPACES:
            raise SettingError(
                "namespace",
                f"cannot hold a Lease in {self.namespace}, because Kubernetes acts on the Leases "
                f"there; use another namespace, such as {DEFAULT_NAMESPACE}",
            )
        if self.lease_duration < (shortest := timing.LIVE * self.renew_interval):
            raise SettingError(
                "lease_duration",
                f"{format_duration(self.lease_duration)} is less than {timing.LIVE} renew "
                f"intervals of {format_duration(self.renew_interval)}; raise it to at least "
                f"{format_duration(math.ceil(shortest))}, or shorten the interval",
            )
        self.profile = self._make_profile()  # At the start. A program may change it later.
        self.probe_target = self._make_probe_target()
        super()._check_together()

    def _make_profile(self) -> Profile:
        for name in ("pod_uid", "container", "server_container"):
            if self.pod is None and name in self.given:
                raise SettingError(name, "there is no pod; set the pod too, or remove this setting")
        if self.server_container is not None and self.server_container == self.container:
            raise SettingError(
                "server_container",
                "it is the holder's own container; name the server's, or remove this setting",
            )
        return Profile(
            pod=None if self.pod is None else parse_pod(self.pod, self.namespace, self.pod_uid),
            container=self.container,
            server_container=self.server_container,
            address=self.address,
            packed_data=self.data,
        )

    def _make_probe_target(self) -> ProbeTarget | None:
        tls = "probe_ca", "probe_cert", "probe_key", "probe_insecure"
        tls_given = [name for name in tls if getattr(self, name)]
        if (url := self.probe) is None:
            others = self.given & {"probe_timeout", "probe_failures", "probe_headers"}
            if given := tls_given + sorted(others):
                raise SettingError(
                    given[0], "there is no probe; set the probe's URL, or remove this setting"
                )
            return None
        if tls_given and url.scheme not in ("https", "grpcs"):
            raise SettingError(
                tls_given[0], f"{url.scheme}:// does not use TLS; use https:// or grpcs://"
            )
        if self.probe_headers and url.scheme not in _DEFAULT_PORTS:
            raise SettingError(
                "probe_headers", f"{url.scheme}:// sends no headers; use http:// or https://"
            )
        if self.probe_key and not self.probe_cert:
            raise SettingError(
                "probe_key", "there is no certificate for this key; set the probe's certificate too"
            )
        if self.probe_ca and self.probe_insecure:
            raise SettingError(
                "probe_insecure", "the probe's CA would be ignored; remove the CA or this setting"
            )
        if (timeout := self.probe_timeout) is None:
            timeout = min(_KUBELET_TIMEOUT, self.renew_interval)
        if not timeout > 0:
            raise SettingError("probe_timeout", "it must be more than 0")
        return ProbeTarget(
            scheme=url.scheme,
            host=str(url.hostname),
            port=url.port or _DEFAULT_PORTS[url.scheme],
            path=f"{url.path}?{url.query}" if url.query else url.path,
            # An injected sidecar has the timeout of the kubelet's probe, whatever the interval is.
            timeout=min(timeout, self.renew_interval),
            is_timeout_cut=timeout > self.renew_interval,
            headers=self.probe_headers,
            ca=self.probe_ca,
            cert=self.probe_cert,
            key=self.probe_key,
            insecure=self.probe_insecure,
            failures=self.probe_failures,
        )
