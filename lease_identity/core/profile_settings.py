"""The settings that say who a member is. An invalid one raises `SettingError`."""

from collections.abc import Callable, Mapping

from lease_identity.core import naming
from lease_identity.core.errors import SettingError
from lease_identity.core.profile import (
    MOST_DATA_BYTES,
    Profile,
    pack_data,
    parse_peer_address,
    parse_pod,
)
from lease_identity.core.settings import NAME_RULE
from lease_identity.core.text import quoted

_CONTAINER_FORM = "container name; use the name from the pod's spec"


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
