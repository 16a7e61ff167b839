import datetime

from google.protobuf import field_mask_pb2 as _field_mask_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Member(_message.Message):
    __slots__ = ("name", "hostname", "holder", "state", "labels", "age_seconds", "renew_time", "lease_duration_seconds")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_UNSPECIFIED: _ClassVar[Member.State]
        LIVE: _ClassVar[Member.State]
        STALE: _ClassVar[Member.State]
        EXPIRED: _ClassVar[Member.State]
        INVALID: _ClassVar[Member.State]
    STATE_UNSPECIFIED: Member.State
    LIVE: Member.State
    STALE: Member.State
    EXPIRED: Member.State
    INVALID: Member.State
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOSTNAME_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RENEW_TIME_FIELD_NUMBER: _ClassVar[int]
    LEASE_DURATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    hostname: str
    holder: str
    state: Member.State
    labels: _containers.ScalarMap[str, str]
    age_seconds: float
    renew_time: str
    lease_duration_seconds: int
    def __init__(self, name: _Optional[str] = ..., hostname: _Optional[str] = ..., holder: _Optional[str] = ..., state: _Optional[_Union[Member.State, str]] = ..., labels: _Optional[_Mapping[str, str]] = ..., age_seconds: _Optional[float] = ..., renew_time: _Optional[str] = ..., lease_duration_seconds: _Optional[int] = ...) -> None: ...

class View(_message.Message):
    __slots__ = ("current", "as_of", "reason")
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    current: bool
    as_of: _timestamp_pb2.Timestamp
    reason: str
    def __init__(self, current: _Optional[bool] = ..., as_of: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., reason: _Optional[str] = ...) -> None: ...

class ListMembersRequest(_message.Message):
    __slots__ = ("group", "field_mask", "page_size", "page_token")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    FIELD_MASK_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    group: str
    field_mask: _field_mask_pb2.FieldMask
    page_size: int
    page_token: str
    def __init__(self, group: _Optional[str] = ..., field_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListMembersResponse(_message.Message):
    __slots__ = ("members", "view", "next_page_token")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[Member]
    view: View
    next_page_token: str
    def __init__(self, members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ..., view: _Optional[_Union[View, _Mapping]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class GetMemberRequest(_message.Message):
    __slots__ = ("group", "field_mask", "name")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    FIELD_MASK_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    group: str
    field_mask: _field_mask_pb2.FieldMask
    name: str
    def __init__(self, group: _Optional[str] = ..., field_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ..., name: _Optional[str] = ...) -> None: ...

class GetMemberResponse(_message.Message):
    __slots__ = ("member", "view")
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    member: Member
    view: View
    def __init__(self, member: _Optional[_Union[Member, _Mapping]] = ..., view: _Optional[_Union[View, _Mapping]] = ...) -> None: ...

class WatchMembersRequest(_message.Message):
    __slots__ = ("group", "field_mask")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    FIELD_MASK_FIELD_NUMBER: _ClassVar[int]
    group: str
    field_mask: _field_mask_pb2.FieldMask
    def __init__(self, group: _Optional[str] = ..., field_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ...) -> None: ...

class WatchMembersResponse(_message.Message):
    __slots__ = ("type", "member", "view")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[WatchMembersResponse.Type]
        ADDED: _ClassVar[WatchMembersResponse.Type]
        MODIFIED: _ClassVar[WatchMembersResponse.Type]
        DELETED: _ClassVar[WatchMembersResponse.Type]
        SYNCED: _ClassVar[WatchMembersResponse.Type]
        VIEW_CHANGED: _ClassVar[WatchMembersResponse.Type]
    TYPE_UNSPECIFIED: WatchMembersResponse.Type
    ADDED: WatchMembersResponse.Type
    MODIFIED: WatchMembersResponse.Type
    DELETED: WatchMembersResponse.Type
    SYNCED: WatchMembersResponse.Type
    VIEW_CHANGED: WatchMembersResponse.Type
    TYPE_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    type: WatchMembersResponse.Type
    member: Member
    view: View
    def __init__(self, type: _Optional[_Union[WatchMembersResponse.Type, str]] = ..., member: _Optional[_Union[Member, _Mapping]] = ..., view: _Optional[_Union[View, _Mapping]] = ...) -> None: ...
