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
    __slots__ = ("name", "hostname", "holder", "state", "labels", "age_seconds", "renew_time", "lease_duration_seconds", "namespace", "group", "pod", "address", "data", "draining", "reason", "message", "ended", "acquire_time", "lease_transitions", "stats", "version", "takes_keys")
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
    class DataEntry(_message.Message):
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
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    LEASE_TRANSITIONS_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TAKES_KEYS_FIELD_NUMBER: _ClassVar[int]
    name: str
    hostname: str
    holder: str
    state: Member.State
    labels: _containers.ScalarMap[str, str]
    age_seconds: float
    renew_time: str
    lease_duration_seconds: int
    namespace: str
    group: str
    pod: Pod
    address: str
    data: _containers.ScalarMap[str, str]
    draining: bool
    reason: str
    message: str
    ended: bool
    acquire_time: str
    lease_transitions: int
    stats: Stats
    version: str
    takes_keys: bool
    def __init__(self, name: _Optional[str] = ..., hostname: _Optional[str] = ..., holder: _Optional[str] = ..., state: _Optional[_Union[Member.State, str]] = ..., labels: _Optional[_Mapping[str, str]] = ..., age_seconds: _Optional[float] = ..., renew_time: _Optional[str] = ..., lease_duration_seconds: _Optional[int] = ..., namespace: _Optional[str] = ..., group: _Optional[str] = ..., pod: _Optional[_Union[Pod, _Mapping]] = ..., address: _Optional[str] = ..., data: _Optional[_Mapping[str, str]] = ..., draining: _Optional[bool] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., ended: _Optional[bool] = ..., acquire_time: _Optional[str] = ..., lease_transitions: _Optional[int] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ..., version: _Optional[str] = ..., takes_keys: _Optional[bool] = ...) -> None: ...

class Pod(_message.Message):
    __slots__ = ("namespace", "name", "uid", "node", "ips", "conditions", "deletion_time")
    class Condition(_message.Message):
        __slots__ = ("type", "status", "reason", "last_transition_time")
        TYPE_FIELD_NUMBER: _ClassVar[int]
        STATUS_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        LAST_TRANSITION_TIME_FIELD_NUMBER: _ClassVar[int]
        type: str
        status: str
        reason: str
        last_transition_time: str
        def __init__(self, type: _Optional[str] = ..., status: _Optional[str] = ..., reason: _Optional[str] = ..., last_transition_time: _Optional[str] = ...) -> None: ...
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    IPS_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    DELETION_TIME_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    name: str
    uid: str
    node: str
    ips: _containers.RepeatedScalarFieldContainer[str]
    conditions: _containers.RepeatedCompositeFieldContainer[Pod.Condition]
    deletion_time: str
    def __init__(self, namespace: _Optional[str] = ..., name: _Optional[str] = ..., uid: _Optional[str] = ..., node: _Optional[str] = ..., ips: _Optional[_Iterable[str]] = ..., conditions: _Optional[_Iterable[_Union[Pod.Condition, _Mapping]]] = ..., deletion_time: _Optional[str] = ...) -> None: ...

class MissingPod(_message.Message):
    __slots__ = ("pod", "node", "reason", "message", "since_seconds")
    POD_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SINCE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    pod: str
    node: str
    reason: str
    message: str
    since_seconds: float
    def __init__(self, pod: _Optional[str] = ..., node: _Optional[str] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., since_seconds: _Optional[float] = ...) -> None: ...

class MissingPods(_message.Message):
    __slots__ = ("pods", "total")
    PODS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    pods: _containers.RepeatedCompositeFieldContainer[MissingPod]
    total: int
    def __init__(self, pods: _Optional[_Iterable[_Union[MissingPod, _Mapping]]] = ..., total: _Optional[int] = ...) -> None: ...

class Stats(_message.Message):
    __slots__ = ("scope", "linux", "windows")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    LINUX_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    scope: str
    linux: LinuxStats
    windows: WindowsStats
    def __init__(self, scope: _Optional[str] = ..., linux: _Optional[_Union[LinuxStats, _Mapping]] = ..., windows: _Optional[_Union[WindowsStats, _Mapping]] = ...) -> None: ...

class LinuxStats(_message.Message):
    __slots__ = ("cpu_seconds", "working_set_bytes", "page_faults", "process_count", "rss_bytes", "usage_bytes")
    CPU_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WORKING_SET_BYTES_FIELD_NUMBER: _ClassVar[int]
    PAGE_FAULTS_FIELD_NUMBER: _ClassVar[int]
    PROCESS_COUNT_FIELD_NUMBER: _ClassVar[int]
    RSS_BYTES_FIELD_NUMBER: _ClassVar[int]
    USAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    cpu_seconds: float
    working_set_bytes: int
    page_faults: int
    process_count: int
    rss_bytes: int
    usage_bytes: int
    def __init__(self, cpu_seconds: _Optional[float] = ..., working_set_bytes: _Optional[int] = ..., page_faults: _Optional[int] = ..., process_count: _Optional[int] = ..., rss_bytes: _Optional[int] = ..., usage_bytes: _Optional[int] = ...) -> None: ...

class WindowsStats(_message.Message):
    __slots__ = ("cpu_seconds", "working_set_bytes", "page_faults", "process_count", "commit_bytes")
    CPU_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WORKING_SET_BYTES_FIELD_NUMBER: _ClassVar[int]
    PAGE_FAULTS_FIELD_NUMBER: _ClassVar[int]
    PROCESS_COUNT_FIELD_NUMBER: _ClassVar[int]
    COMMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    cpu_seconds: float
    working_set_bytes: int
    page_faults: int
    process_count: int
    commit_bytes: int
    def __init__(self, cpu_seconds: _Optional[float] = ..., working_set_bytes: _Optional[int] = ..., page_faults: _Optional[int] = ..., process_count: _Optional[int] = ..., commit_bytes: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("group", "field_mask", "page_size", "page_token", "namespace")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    FIELD_MASK_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    group: str
    field_mask: _field_mask_pb2.FieldMask
    page_size: int
    page_token: str
    namespace: str
    def __init__(self, group: _Optional[str] = ..., field_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., namespace: _Optional[str] = ...) -> None: ...

class ListMembersResponse(_message.Message):
    __slots__ = ("members", "view", "next_page_token", "missing")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[Member]
    view: View
    next_page_token: str
    missing: MissingPods
    def __init__(self, members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ..., view: _Optional[_Union[View, _Mapping]] = ..., next_page_token: _Optional[str] = ..., missing: _Optional[_Union[MissingPods, _Mapping]] = ...) -> None: ...

class GetMemberRequest(_message.Message):
    __slots__ = ("group", "field_mask", "name", "namespace")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    FIELD_MASK_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    group: str
    field_mask: _field_mask_pb2.FieldMask
    name: str
    namespace: str
    def __init__(self, group: _Optional[str] = ..., field_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ..., name: _Optional[str] = ..., namespace: _Optional[str] = ...) -> None: ...

class GetMemberResponse(_message.Message):
    __slots__ = ("member", "view")
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    member: Member
    view: View
    def __init__(self, member: _Optional[_Union[Member, _Mapping]] = ..., view: _Optional[_Union[View, _Mapping]] = ...) -> None: ...

class WatchMembersRequest(_message.Message):
    __slots__ = ("group", "field_mask", "namespace", "with_missing")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    FIELD_MASK_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WITH_MISSING_FIELD_NUMBER: _ClassVar[int]
    group: str
    field_mask: _field_mask_pb2.FieldMask
    namespace: str
    with_missing: bool
    def __init__(self, group: _Optional[str] = ..., field_mask: _Optional[_Union[_field_mask_pb2.FieldMask, _Mapping]] = ..., namespace: _Optional[str] = ..., with_missing: _Optional[bool] = ...) -> None: ...

class WatchMembersResponse(_message.Message):
    __slots__ = ("type", "member", "view", "missing")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[WatchMembersResponse.Type]
        ADDED: _ClassVar[WatchMembersResponse.Type]
        MODIFIED: _ClassVar[WatchMembersResponse.Type]
        DELETED: _ClassVar[WatchMembersResponse.Type]
        SYNCED: _ClassVar[WatchMembersResponse.Type]
        VIEW_CHANGED: _ClassVar[WatchMembersResponse.Type]
        MISSING_CHANGED: _ClassVar[WatchMembersResponse.Type]
    TYPE_UNSPECIFIED: WatchMembersResponse.Type
    ADDED: WatchMembersResponse.Type
    MODIFIED: WatchMembersResponse.Type
    DELETED: WatchMembersResponse.Type
    SYNCED: WatchMembersResponse.Type
    VIEW_CHANGED: WatchMembersResponse.Type
    MISSING_CHANGED: WatchMembersResponse.Type
    TYPE_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    type: WatchMembersResponse.Type
    member: Member
    view: View
    missing: MissingPods
    def __init__(self, type: _Optional[_Union[WatchMembersResponse.Type, str]] = ..., member: _Optional[_Union[Member, _Mapping]] = ..., view: _Optional[_Union[View, _Mapping]] = ..., missing: _Optional[_Union[MissingPods, _Mapping]] = ...) -> None: ...

class GetOwnerRequest(_message.Message):
    __slots__ = ("key", "group", "namespace")
    KEY_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    key: str
    group: str
    namespace: str
    def __init__(self, key: _Optional[str] = ..., group: _Optional[str] = ..., namespace: _Optional[str] = ...) -> None: ...

class GetOwnerResponse(_message.Message):
    __slots__ = ("owner", "mine")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    MINE_FIELD_NUMBER: _ClassVar[int]
    owner: Member
    mine: bool
    def __init__(self, owner: _Optional[_Union[Member, _Mapping]] = ..., mine: _Optional[bool] = ...) -> None: ...

class ClaimKeyRequest(_message.Message):
    __slots__ = ("key", "for_seconds")
    KEY_FIELD_NUMBER: _ClassVar[int]
    FOR_SECONDS_FIELD_NUMBER: _ClassVar[int]
    key: str
    for_seconds: float
    def __init__(self, key: _Optional[str] = ..., for_seconds: _Optional[float] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("token", "valid_for_seconds", "wanted")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    VALID_FOR_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    token: int
    valid_for_seconds: float
    wanted: bool
    def __init__(self, token: _Optional[int] = ..., valid_for_seconds: _Optional[float] = ..., wanted: _Optional[bool] = ...) -> None: ...

class ClaimKeyResponse(_message.Message):
    __slots__ = ("claim", "owner")
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    claim: Claim
    owner: Member
    def __init__(self, claim: _Optional[_Union[Claim, _Mapping]] = ..., owner: _Optional[_Union[Member, _Mapping]] = ...) -> None: ...

class ReleaseKeyRequest(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: str
    def __init__(self, key: _Optional[str] = ...) -> None: ...

class ReleaseKeyResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
