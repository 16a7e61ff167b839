"""Which Leases an instance reads, and which group each Lease is counted in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    check_switch,
    to_seconds,
)
from lease_identity.core.text import quoted, some_of

_APISERVER_NAMESPACE = "kube-system"
_APISERVER = "kube-apiserver"
_KEYWORDS = (
    *("namespace", "group", "renew_interval", "watch_group", "selector", "apiservers"),
    *("all_groups", "all_namespaces"),
)


class GroupKey(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, kw_only=True)
class Scope:
    namespace: str  # Of the named groups.
    groups: tuple[str, ...]  # The groups that the settings name. They exist even with no Lease.
    renew_interval: float
    selector: str  # Sent to the server; "" reads the whole namespace.
    apiservers: bool = False
    all_groups: bool = False  # Other groups are discovered.
    all_namespaces: bool = False
    only_name: str | None = None  # Only the groups with this name are discovered.
    relabels: bool = False  # Both a group and a selector were given.

    @property
    def read_namespace(self) -> str | None:
        """None is the whole cluster."""
        return None if self.all_namespaces else self.namespace

    @property
    def named(self) -> list[GroupKey]:
        return [GroupKey(self.namespace, group) for group in self.groups]

    @property
    def main_group(self) -> GroupKey:
        """The only named group, or the last watched group. It is the default of the members API."""
        return self.named[-1]

    @property
    def description(self) -> str:
        if self.apiservers:
            return f"{naming.APISERVER_LABEL}={_APISERVER} or {naming.GROUP_LABEL}={_APISERVER}"
        return self.selector

    def description_of(self, group: GroupKey) -> str:
        return self.description if self._is_one_group else f"{naming.GROUP_LABEL}={group.name}"

    def label_of(self, group: GroupKey) -> str:
        """The shortest name that is clear in this scope."""
        return str(group) if self.all_namespaces else group.name

    def group_of(self, lease: Lease) -> str | None:
        """The group of a Lease that the selector matched, or None if we do not count it."""
        if self.apiservers:
            # The label changed in Kubernetes 1.27, and a selector cannot say "either".
            label = dict(lease.labels).get(naming.APISERVER_LABEL)
            return _APISERVER if _APISERVER in (label, lease.group) else None
        return self.groups[0] if self._is_one_group else lease.group or None

    def discovers(self, group: GroupKey) -> bool:
        in_reach = self.all_namespaces or group.namespace == self.namespace
        return self.all_groups and in_reach and self.only_name in (None, group.name)

    def selector_warning(self, labelled_groups: Iterable[str | None]) -> str | None:
        """A selector replaces the group's label, but it looks as if it narrowed the group."""
        others = set(filter(None, labelled_groups if self.relabels else ())) - set(self.groups)
        if not others:
            return None
        narrower = ",".join(filter(None, (f"{naming.GROUP_LABEL}={self.groups[0]}", self.selector)))
        return (
            f"--selector replaces the label of --group, so this includes members of other groups "
            f"({some_of(sorted(others))}); for only {self.groups[0]}, use --selector '{narrower}'"
        )

    @property
    def _is_one_group(self) -> bool:
        return len(self.groups) == 1 and not self.all_groups


def read_scope(keywords: Mapping[str, Any], *, holds: bool = False) -> Scope:
    """The scope that the flags of a command select, or keywords with the same names."""
    return make_scope(
        **{name: keywords[name] for name in _KEYWORDS if name in keywords}, holds=holds
    )


def make_scope(
    *,
    namespace: str | None = None,
    group: str | None = None,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    watch_group: str | Sequence[str] | None = (),
    selector: str | None = None,
    apiservers: bool = False,
    all_groups: bool = False,
    all_namespaces: bool = False,
    holds: bool = False,
) -> Scope:
    """Validate the settings that select the Leases. If it `holds` one, `group` is its own group."""
    check_interval(interval := to_seconds("renew_interval", renew_interval))
    check_switch("all_groups", all_groups)
    check_switch("all_namespaces", all_namespaces)
    discovers = all_groups or all_namespaces
    if discovers and (apiservers or selector is not None):
        problem = "this selects one group, so it cannot be used with --all-groups or -A"
        raise SettingError("apiservers" if apiservers else "selector", problem)
    if apiservers:
        return _apiserver_scope(namespace, group, selector, interval)

    check_namespace(namespace := DEFAULT_NAMESPACE if namespace is None else namespace)
    check_group("group", own := DEFAULT_GROUP if group is None else group)
    groups = (own, *(each for each in read_watch_groups(watch_group) if each != own))
    only_name = None
    if discovers and not holds:
        if group is not None and not all_namespaces:
            raise SettingError("group", "this selects one group; remove it, or --all-groups")
        groups, only_name = (), group

    relabels = group is not None and selector is not None
    if selector is None:
        names = [only_name] if only_name else [] if discovers else groups
        selector = group_selector(naming.GROUP_LABEL, names)
    elif not isinstance(selector, str) or (selector and not naming.is_selector(selector)):
        raise SettingError(
            "selector",
            f"{quoted(selector)} is not a valid label selector; example: 'app=web,zone in (a,b)'",
        )
    return Scope(
        namespace=namespace,
        groups=groups,
        renew_interval=interval,
        selector=selector,
        all_groups=discovers,
        all_namespaces=all_namespaces,
        only_name=only_name,
        relabels=relabels,
    )


def group_selector(label: str, names: Sequence[str]) -> str:
    """With no names, it selects any value."""
    if len(names) > 1:
        return f"{label} in ({','.join(names)})"
    return f"{label}={names[0]}" if names else label


def read_watch_groups(value: str | Sequence[str] | None) -> list[str]:
    """Each text may hold several names, with commas between them."""
    texts: Sequence[Any] = (
        value if isinstance(value, list | tuple) else [] if value is None else [value]
    )
    names: list[str] = []
    for text in texts:
        parts = [part.strip() for part in text.split(",")] if isinstance(text, str) else [text]
        for name in [*filter(None, parts)] or [text]:
            check_group("watch_group", name)
            names.append(name)
    return [*dict.fromkeys(names)]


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
