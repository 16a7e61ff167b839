"""The calls about keys, whether they come over HTTP or gRPC."""

from typing import NamedTuple

from lease_identity.lease.durations import format_duration
from lease_identity.ownership.lender import Lender, Promise
from lease_identity.ownership.rules.routing import Routes
from lease_identity.ownership.settings import to_key
from lease_identity.ownership.taker import KeyTaker
from lease_identity.runtime.settings import Duration, invalid, to_seconds
from lease_identity.serve.group_choice import NotKnown, NotWatched, current, one_group
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.view import View

_DEFAULT_SECONDS, _SHORTEST_SECONDS, _LONGEST_SECONDS = 5.0, 0.001, 3600.0


class Ownership(NamedTuple):
    view: View
    owner: ObservedLease | None
    as_of: float
    is_mine: bool


class KeyCalls:
    """They raise `SettingError` for a wrong value, `ChoiceError` or `TooManyClaims`."""

    def __init__(self, reflector: Reflector, taker: KeyTaker | None) -> None:
        self._reflector = reflector
        self._taker = taker

    def owner(self, key: str, namespace: str | None, group: str | None) -> Ownership:
        return self._owner_in(one_group(self._reflector, namespace, group), to_key("key", key))

    def claim(self, key: str, setting: str, duration: Duration | None) -> Promise | Ownership:
        """An `Ownership` if the key is another member's, or is on its way to us."""
        lender, seconds = self._lender(), _to_claim_seconds(setting, duration)
        if promise := lender.claim(to_key("key", key), seconds):
            return promise
        found = self._owner_in(self._reflector.views.named[0], key)
        if found.is_mine or (found.owner is None and lender.why_no_share()):
            cause = lender.why_no_share() or "a renewal is late"
            raise NotKnown(f"this sidecar can promise no key now: {cause}")
        return found

    def release(self, key: str) -> None:
        self._lender().release(to_key("key", key))

    def _lender(self) -> Lender:
        if not isinstance(self._taker, Lender):
            raise NotWatched("this instance gives no claims; use `hold --take-keys`")
        return self._taker

    def _owner_in(self, view: View, key: str) -> Ownership:
        routes, taker = Routes(current(self._reflector, view)), self._taker
        if taker is None or view is not self._reflector.views.named[0]:
            return Ownership(view, routes.owner(key), routes.group.as_of, is_mine=False)
        owner = taker.owner(key, routes)
        is_mine = owner is not None and owner.lease.name == taker.keeper.lease_name
        return Ownership(view, owner, routes.group.as_of, is_mine)


def _to_claim_seconds(setting: str, duration: Duration | None) -> float:
    seconds = _DEFAULT_SECONDS if duration is None else to_seconds(setting, duration)
    if not _SHORTEST_SECONDS <= seconds <= _LONGEST_SECONDS:
        least, most = map(format_duration, (_SHORTEST_SECONDS, _LONGEST_SECONDS))
        raise invalid(setting, duration, f"use {least} to {most}")
    return seconds
