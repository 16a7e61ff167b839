"""Which Leases an instance reads, and which group each Lease is counted in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lease_identity.core import naming
from lease_identity.core.errors import SettingError
from lease_identity.core.lease import Lease
from lease_identity.core.settings import (
    DEFAULT_GROUP,
    DEFAULT_NAMESPACE,
    DEFAULT_RENEW_INTERVAL,
    Duration,
    check_group,
    check_interval,
    check_namespace,
    quoted,
    to_seconds,
)

_APISERVER_NAMESPACE = "kube-system"
_APISERVER = "kube-apiserver"


@dataclass(frozen=True, kw_only=True)
class Scope:
    namespace: str
    groups: tuple[str, ...]
    renew_interval: float
    selector: str  # Sent to the server; "" reads the whole namespace.
    apiservers: bool = False

    @property
    def main_group(self) -> str:
        """The only group, or the watched group. `--expected` applies to it."""
        return self.groups[-1]

    @property
    def description(self) -> str:
        if self.apiservers:
            return f"{naming.APISERVER_LABEL}={_APISERVER} or {naming.GROUP_LABEL}={_APISERVER}"
        return self.selector

    def description_of(self, group: str) -> str:
        return self.description if len(self.groups) == 1 else f"{naming.GROUP_LABEL}={group}"

    def group_of(self, lease: Lease) -> str | None:
        """The group of a Lease that the selector matched, or None if we do not count it."""
        if self.apiservers:
            # The label changed in Kubernetes 1.27, and a selector cannot say "either".
            label = dict(lease.labels).get(naming.APISERVER_LABEL)
            return _APISERVER if _APISERVER in (label, lease.group) else None
        return self.groups[0] if len(self.groups) == 1 else lease.group


def read_scope(keywords: Mapping[str, Any]) -> Scope:
    """The scope that the flags of a command select, or keywords with the same names."""
    names = "namespace", "group", "renew_interval", "watch_group", "selector", "apiservers"
    return make_scope(**{name: keywords[name] for name in names if name in keywords})


def make_scope(
    *,
    namespace: str | None = None,
    group: str | None = None,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    watch_group: str | None = None,
    selector: str | None = None,
    apiservers: bool = False,
) -> Scope:
    """Validate the settings that select the Leases."""
    check_interval(interval := to_seconds("renew_interval", renew_interval))
    if apiservers:
        return _apiserver_scope(namespace, group, selector, interval)
    namespace = DEFAULT_NAMESPACE if namespace is None else namespace
    group = DEFAULT_GROUP if group is None else group
    check_namespace(namespace)
    check_group("group", group)

    groups: tuple[str, ...] = (group,)
    if watch_group is not None and watch_group != group:
        assert selector is None, "no command that deletes takes a selector"
        check_group("watch_group", watch_group)
        groups = (group, watch_group)
        selector = f"{naming.GROUP_LABEL} in ({group},{watch_group})"
    elif selector is None:
        selector = f"{naming.GROUP_LABEL}={group}"
    elif not isinstance(selector, str) or (selector and not naming.is_selector(selector)):
        raise SettingError(
            "selector",
            f"{quoted(selector)} is not a valid label selector; example: 'app=web,zone in (a,b)'",
        )
    return Scope(namespace=namespace, groups=groups, renew_interval=interval, selector=selector)


def _apiserver_scope(
    namespace: str | None, group: str | None, selector: str | None, renew_interval: float
) -> Scope:
    fix = "remove this setting"
    if namespace not in (None, _APISERVER_NAMESPACE):
        raise SettingError("namespace", f"the apiservers' Leases are in kube-system; {fix}")
    if group not in (None, _APISERVER):
        raise SettingError("group", f"the apiservers' group is {_APISERVER}; {fix}")
    if selector is not None:
        raise SettingError("selector", f"the apiservers' Leases have their own labels; {fix}")
    return Scope(
        namespace=_APISERVER_NAMESPACE,
        groups=(_APISERVER,),
        renew_interval=renew_interval,
        selector="",
        apiservers=True,
    )
