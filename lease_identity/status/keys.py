"""The column KEYS: the part that each member has in the ownership of keys."""

from dataclasses import dataclass, field, fields

from lease_identity.lease.key_report import Place, read_key_report
from lease_identity.view.rules.member import Member
from lease_identity.view.rules.state import ObservedLease, State


@dataclass(frozen=True, slots=True, kw_only=True)
class _MemberWithKeys(Member):
    # Only `-o wide` shows it, so only there it is a change.
    keys: str | None = field(compare=False)


def with_keys(member: Member, observed: ObservedLease, at: float) -> Member:
    """This is not a field of `Member`, because it changes at each handover."""
    profile = observed.lease.profile
    if not (profile.takes_keys or profile.key_report):
        return member
    values = {each.name: getattr(member, each.name) for each in fields(Member)}
    return _MemberWithKeys(**values, keys=_describe(observed, at))


def keys_of(subject: object) -> str | None:
    return subject.keys if isinstance(subject, _MemberWithKeys) else None


def _describe(observed: ObservedLease, at: float) -> str | None:
    profile = observed.lease.profile
    report = read_key_report(profile.key_report)
    place = report.place if report else Place.IN  # A member of 0.2 writes no report.
    if not profile.draining and (place is Place.OUT or not profile.takes_keys):
        return None
    # Without renewals a member owns nothing, whatever its Lease still says.
    if observed.state(at) is not State.LIVE:
        return "down"
    if profile.draining:
        return "draining"
    if not observed.on_time(at):
        return "late"
    word = {Place.IN: "yes", Place.READY: "waiting"}.get(place, str(place))
    if report is None:
        return word
    word += ",one-key" if report.role.only else ""
    return f"{word},held={len(report.held)}" if report.held else word
