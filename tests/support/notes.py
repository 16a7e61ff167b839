"""Down notes, read and written without the product's code."""

import json

DOWN = "lease-identity/down"


def note_of(api, name: str) -> dict | None:
    text = api.get_lease(name)["metadata"]["annotations"].get(DOWN)
    return text and json.loads(text)


def note_writes(api, name: str) -> list:
    """The requests that have stored a note on this Lease."""
    updates = api.audit(verb="update", name=name)
    return [each for each in updates if "lease-identity-down" in each.uri and each.status == 200]


def write_false_note(api, name: str) -> dict:
    """Return the Lease with the note. If a renewal comes first, try again."""
    while True:
        lease = api.get_lease(name)
        note = {"renewTime": lease["spec"]["renewTime"], "reason": "False", "ended": True}
        lease["metadata"]["annotations"][DOWN] = json.dumps(note)
        status, stored = api.request("PUT", f"{api.leases_path}/{name}", lease)
        if status != 409:
            assert status == 200, stored
            return stored
