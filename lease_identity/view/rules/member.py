"""A member as users see it: in `status`, the library and the local API."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lease_identity.lease import naming
from lease_identity.lease.lease import Lease, read_time
from lease_identity.lease.profile import Pod
from lease_identity.lease.stats import Stats, read_stats
from lease_identity.view.rules.state import ObservedLease, State


@dataclass(frozen=True, slots=True, kw_only=True)
class Member:
    """One Lease of a group. Two members are equal if they differ only by renewals."""

    name: str
    hostname: str
    state: State
    labels: Mapping[str, str] = field(hash=False)
    """The Lease's labels, without the group label and the hostname label."""
    holder: str
    age_seconds: float | None = field(compare=False)
    """The time since the last renewal; None for an invalid Lease."""
    expires_in_seconds: float | None = field(compare=False)
    """The time until the Lease expires: negative after it has expired, None if it is invalid."""
    renew_time: str | None = field(compare=False)
    """The Lease's `renewTime` as stored, by the holder's clock."""
    lease_duration_seconds: int | None = field(compare=False)
    clock_offset_seconds: float | None = field(compare=False)
    """The holder's clock minus the server's, in whole seconds; None until its first renewal."""
    namespace: str = ""
    group: str | None = None
    """None for a Lease that a selector found, and that has no group label."""
    pod: Pod | None = None
    address: str | None = None
    """Where peers reach the member: `HOST:PORT`, with an IPv6 address in brackets."""
    data: Mapping[str, str] = field(default_factory=dict, hash=False)
    draining: bool = False
    takes_keys: bool = False
    """Whether its Lease says that it takes keys, and it is not draining. It may not be live."""
    reason: str | None = None
    """Why the member is not live, if its Lease has a down note: `OOMKilled`, `Stopped`, ..."""
    message: str | None = None
    ended: bool = False
    """Whether the process is known to be gone. Otherwise a stale member may come back."""
    acquire_time: str | None = field(default=None, compare=False)
    """The Lease's `acquireTime` as stored, by the holder's clock."""
    joined_seconds: float | None = field(default=None, compare=False)
    """The time since the holder acquired the Lease."""
    lease_transitions: int = field(default=0, compare=False)
    """How often the Lease got a new holder. With a stable id, these are its restarts."""
    stats: Stats | None = field(default=None, compare=False)
    image_tag: str | None = None
    """The tag of its server's image. Only a reader of the pods knows it."""
    unmet: tuple[str, ...] | None = None
    """The keys for which it fails the group's requirements. Only `status` and HTTP know them."""

    @property
    def version(self) -> str | None:
        """The key `version` in its data, or else in its labels, or else the `image_tag`."""
        key = naming.VERSION_KEY
        return self.data.get(key, self.labels.get(key, self.image_tag))


def describe(
    observed: ObservedLease, at: float, later: float = 0, image_tag: str | None = None
) -> Member:
    lease = observed.lease
    profile, down, labels = lease.profile, lease.down, dict(lease.labels)
    age = max(0.0, at - observed.renewal.at) + later if observed.valid else None
    offset = None
    if lease.renewed is not None and lease.stamp is not None and not lease.never_renewed:
        # The server's time is rounded down to the second, and is taken after the request was sent.
        # So a correct clock gives a value between -1 and 1.
        offset = float(int(lease.renewed - lease.stamp))
    return Member(
        name=lease.name,
        hostname=lease.hostname,
        state=observed.state(at),
        labels=labels,
        holder=lease.holder,
        age_seconds=age,
        expires_in_seconds=_expires_at(observed, at) - at - later if observed.valid else None,
        renew_time=lease.renew_time,
        lease_duration_seconds=lease.duration,
        clock_offset_seconds=offset,
        namespace=lease.namespace,
        group=lease.group or labels.get(naming.APISERVER_LABEL),
        pod=profile.pod,
        address=profile.address,
        data=profile.data,
        draining=profile.draining,
        takes_keys=profile.claims_keys,
        reason=lease.down_reason,
        message=(down.message or None) if down else None,
        ended=lease.ended,
        acquire_time=lease.acquire_time,
        joined_seconds=_joined_seconds(lease, age),
        lease_transitions=lease.transitions,
        stats=read_stats(lease.stats),
        image_tag=image_tag,
    )


def _joined_seconds(lease: Lease, age: float | None) -> float | None:
    """Both of the Lease's times are by the holder's clock, so that clock may be wrong."""
    acquired = read_time(lease.acquire_time)
    if age is None or acquired is None or lease.renewed is None or lease.renewed < acquired:
        return None
    return lease.renewed - acquired + age


def _expires_at(observed: ObservedLease, at: float) -> float:
    # A live Lease has not expired, even if the holder's clock is behind and its renewTime is old.
    if at <= observed.live_until:
        return max(observed.live_until, observed.expires_at)
    return observed.expires_at


def count_states(states: Iterable[State]) -> dict[State, int]:
    return dict.fromkeys(State, 0) | Counter(states)


def summarize(counts: Mapping[State, int]) -> str:
    """`2 live, 1 stale`: the live count, and each other count that is not 0."""
    return ", ".join(
        f"{count} {state}" for state, count in counts.items() if count or state is State.LIVE
    )


def summarize_members(members: Iterable[Member]) -> str:
    return summarize(count_states(member.state for member in members))
