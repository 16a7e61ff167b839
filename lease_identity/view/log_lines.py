"""What the log lines of all loops say about a Lease or a group."""

from lease_identity.lease.lease import Lease
from lease_identity.runtime.text import printable, with_place
from lease_identity.view.rules.scope import Scope
from lease_identity.view.rules.view import View

MOST_LINES = 10  # If more events of one kind come at once, they get one line together.


def name_and_place(lease: Lease, scope: Scope) -> str:
    name = f"{lease.namespace}/{lease.name}" if scope.all_namespaces else lease.name
    return with_place(name, lease.hostname, lease.profile.pod)


def describe_note(lease: Lease) -> str:
    return printable(str(lease.down), 400)


def lease_fields(event: str, lease: Lease) -> dict[str, str]:
    """The keys of a JSON line about one Lease."""
    known = {
        "namespace": lease.namespace,
        "group": lease.group,
        "pod": str(lease.profile.pod or ""),
        "reason": lease.down_reason,
    }
    return {"event": event, "lease": lease.name} | {key: v for key, v in known.items() if v}


def group_fields(view: View) -> dict[str, str]:
    """The keys of a JSON line about one group."""
    return {"namespace": view.key.namespace, "group": view.key.name}
