"""A member as a message of `v1/members.proto`."""

from dataclasses import asdict
from typing import Any

from google.protobuf.field_mask_pb2 import FieldMask

from lease_identity.core.member import Member
from lease_identity.core.pods import PodStatus
from lease_identity.serve.v1 import members_pb2 as pb

FIELDS = tuple(pb.Member.DESCRIPTOR.fields_by_name)


def is_member_path(path: str) -> bool:
    descriptor: Any = pb.Member.DESCRIPTOR  # The stubs do not accept that of the C extension.
    return FieldMask(paths=[path]).IsValidForDescriptor(descriptor)


def member_message(member: Member, pod_status: PodStatus | None, mask: FieldMask) -> pb.Member:
    """An empty mask gives all fields. The name is always given."""
    values: dict[str, Any] = {field: getattr(member, field) for field in FIELDS}
    values["state"] = member.state.name
    values["stats"] = member.stats and asdict(member.stats)
    values["pod"] = member.pod and asdict(member.pod)
    if member.pod and pod_status:
        conditions = [each._asdict() for each in pod_status.conditions]
        values["pod"] |= pod_status._asdict() | {"conditions": conditions}
    whole = pb.Member(**values)
    if not mask.paths:
        return whole
    masked = pb.Member(name=member.name)
    for path in mask.paths:
        if _is_present(whole, path):  # Merging would set an absent number to 0.
            FieldMask(paths=[path]).MergeMessage(whole, masked, replace_repeated_field=True)
    return masked


def _is_present(message: Any, path: str) -> bool:
    for name in path.split("."):
        if message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name):
            return False
        message = getattr(message, name)
    return True
