"""Names and labels: what Kubernetes accepts, and how ours are made."""

import base64
import hashlib
import re

GROUP_LABEL = "k8s.io/component"
HOSTNAME_LABEL = "kubernetes.io/hostname"
APISERVER_LABEL = "apiserver.kubernetes.io/identity"
HOSTNAME_ANNOTATION = "lease-identity/hostname"
INTERVAL_ANNOTATION = "lease-identity/renew-interval"
POD_GROUP_LABEL = "lease-identity/group"  # Also on the workloads that own the pods.
EXPECTED_ANNOTATION = "lease-identity/expected"  # On a workload.
VERSION_KEY = "version"

# Field managers. The server records which of them wrote each field, and when.
HOLDER_MANAGER = "lease-identity"
# A write moves the time of its manager's whole entry, so as the holder a note would be a renewal.
NOTE_MANAGER = "lease-identity-down"

POD_ANNOTATION = "lease-identity/pod"
POD_UID_ANNOTATION = "lease-identity/pod-uid"
CONTAINER_ANNOTATION = "lease-identity/container"
SERVER_CONTAINER_ANNOTATION = "lease-identity/server-container"
ADDRESS_ANNOTATION = "lease-identity/address"
DRAINING_ANNOTATION = "lease-identity/draining"
TAKES_KEYS_ANNOTATION = "lease-identity/takes-keys"
KEY_REPORT_ANNOTATION = "lease-identity/keys"
# The holder that wrote it. After a takeover, release 0.2 keeps the report of its predecessor.
KEY_REPORTER_ANNOTATION = "lease-identity/keys-by"
PROFILE_ANNOTATIONS = frozenset(
    (
        POD_ANNOTATION,
        POD_UID_ANNOTATION,
        CONTAINER_ANNOTATION,
        SERVER_CONTAINER_ANNOTATION,
        ADDRESS_ANNOTATION,
        DRAINING_ANNOTATION,
        TAKES_KEYS_ANNOTATION,
        KEY_REPORT_ANNOTATION,
    )
)
DATA_PREFIX = "data.lease-identity/"
STATS_ANNOTATION = "lease-identity/stats"
WRITER_ANNOTATION = "lease-identity/writer"  # From a token that is bound to a pod.
DOWN_ANNOTATION = "lease-identity/down"
WRITE_TEST_ANNOTATION = "lease-identity/write-test"  # Only `prune` writes it, and nobody reads it.

# A group has two records. They have no group label, so no release counts or collects them.
RECORD_SUFFIX = ".requirements"
RECORD_LABEL = "lease-identity/requirements-of"
REQUIREMENTS_ANNOTATION = "lease-identity/requirements"
PENDING_ANNOTATION = "lease-identity/pending-requirements"
ROSTER_SUFFIX = ".owners"
ROSTER_LABEL = "lease-identity/owners-of"
ROSTER_ANNOTATION = "lease-identity/owners"

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_VALUE = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:{_DNS_NAME}/)?{_VALUE}"
_SET = rf"\(\s*(?:{_VALUE}\s*)?(?:,\s*(?:{_VALUE}\s*)?)*\)"
_TEST = rf"\s*(?:==?|!=)\s*(?:{_VALUE})?|\s*[<>]\s*[0-9]+|\s+(?:in|notin)\s*{_SET}"
_REQUIREMENT = rf"\s*(?:!\s*{_KEY}|{_KEY}(?:{_TEST})?)\s*"

_DIGEST_LENGTH = 16
_MADE_LABEL = re.compile(rf".*_[a-z2-7]{{{_DIGEST_LENGTH}}}")

DEFAULT_NAMESPACE = "kube-apiserver-lease"
DEFAULT_GROUP = "kube-apiserver"

NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends"
# Kubernetes itself acts on the Leases in these namespaces.
SYSTEM_NAMESPACES = ("kube-system", "kube-node-lease")


def is_ours(annotation: str) -> bool:
    return annotation.startswith(("lease-identity/", DATA_PREFIX))


def is_namespace(text: str) -> bool:
    return len(text) <= 63 and bool(re.fullmatch(_DNS_LABEL, text))


def is_container(text: str) -> bool:
    return is_namespace(text)  # Both are DNS labels.


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and bool(re.fullmatch(_DNS_NAME, text))


def is_uid(text: str) -> bool:
    """The apiserver makes UUIDs. A kubelet makes a plain hash for a static pod."""
    return bool(re.fullmatch(r"[0-9A-Za-z][-0-9A-Za-z]{0,63}", text))


def is_group(text: str) -> bool:
    """A group is both the start of an object's name and a label's value."""
    return len(text) <= 63 and bool(re.fullmatch(_DNS_NAME, text))


def is_label_key(text: str) -> bool:
    return len(text.rpartition("/")[0]) <= 253 and bool(re.fullmatch(_KEY, text))


def is_label_value(text: str) -> bool:
    return not text or bool(re.fullmatch(_VALUE, text))


def is_selector(text: str) -> bool:
    return bool(re.fullmatch(rf"{_REQUIREMENT}(?:,{_REQUIREMENT})*", text))


def seen_from(home: str, namespace: str, name: str) -> str:
    """The name of an object, and its namespace too if that is not `home`."""
    return name if namespace == home else f"{namespace}/{name}"


def hostname_label(hostname: str) -> str:
    """The hostname if it is a valid label value. Otherwise, its readable part and a digest."""
    # A hostname that looks like a generated label also gets a digest, to avoid collisions.
    if hostname and is_label_value(hostname) and not _MADE_LABEL.fullmatch(hostname):
        return hostname
    readable = re.sub(r"[^-A-Za-z0-9_.]+", "-", hostname).strip("-_.")
    readable = readable[: 62 - _DIGEST_LENGTH].rstrip("-_.") or "host"
    return f"{readable}_{_digest(to_bytes(hostname))[:_DIGEST_LENGTH]}"


def stable_suffix(stable_id: str, group: str) -> str:
    """The hash that kube-apiserver computes from its hostname and its component."""
    parts = (to_bytes(stable_id), to_bytes(group))
    return _digest(b"".join(len(part).to_bytes(2, "big") + part for part in parts))


def to_bytes(text: str) -> bytes:
    # A command line that is not UTF-8 arrives with lone surrogates.
    return text.encode("utf-8", "surrogatepass")


def _digest(data: bytes) -> str:
    return base64.b32encode(hashlib.sha256(data).digest()[:16]).decode().rstrip("=").lower()
