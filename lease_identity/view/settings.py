"""Which Leases an instance reads."""

from collections.abc import Sequence
from typing import Any

from lease_identity.hold.settings import GroupSettings, to_group
from lease_identity.lease import naming
from lease_identity.runtime.settings import SettingError, setting, switch, text_check
from lease_identity.view.rules.scope import APISERVER, Scope, group_selector

_APISERVER_NAMESPACE = "kube-system"

_to_selector = text_check(
    lambda text: not text or naming.is_selector(text),
    "label selector",
    "example: 'app=web,zone in (a,b)'",
)


def _to_groups(setting: str, value: str | Sequence[str]) -> list[str]:
    """Each text may hold several names, with commas between them."""
    texts: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    names: list[str] = []
    for text in texts:
        parts = [part.strip() for part in text.split(",")] if isinstance(text, str) else [text]
        names += [to_group(setting, name) for name in [*filter(None, parts)] or [text]]
    return names


class ScopeSettings(GroupSettings):
    selector: str | None = setting(
        _to_selector,
        "Read the Leases with these labels, in place of the group's label. "
        "They are reported under --group.",
        metavar="SELECTOR",
        flags=("-l", "--selector"),
    )
    apiservers: bool = switch("Read the cluster's real kube-apiserver Leases.")
    watch_group: list[str] = setting(
        _to_groups,
        "Also count and collect this group. You can repeat this flag. "
        "A number in --expected then applies to each of these groups, and not to our own.",
        unset=list,
        metavar="NAME",
        repeat=str.split,
    )
    all_groups: bool = switch("Count every group in the namespace.")
    all_namespaces: bool = switch("Count every group in the cluster.", "-A", "--all-namespaces")

    def _check_together(self) -> None:
        discovers = self.all_groups or self.all_namespaces
        if discovers and (self.apiservers or self.selector is not None):
            problem = "this selects one group, so it cannot be used with --all-groups or -A"
            raise SettingError("apiservers" if self.apiservers else "selector", problem)
        self.scope = self._apiserver_scope() if self.apiservers else self._scope(discovers)
        super()._check_together()

    def _scope(self, discovers: bool) -> Scope:
        groups, only_name = tuple(dict.fromkeys([self.group, *self.watch_group])), None
        has_group = "group" in self.given
        if discovers and not self.holds:  # A holder's `group` is its own group.
            if has_group and not self.all_namespaces:
                raise SettingError("group", "this selects one group; remove it, or --all-groups")
            groups, only_name = (), self.group if has_group else None
        if (selector := self.selector) is None:
            names = [only_name] if only_name else [] if discovers else groups
            selector = group_selector(naming.GROUP_LABEL, names)
        return Scope(
            namespace=self.namespace,
            groups=groups,
            renew_interval=self.renew_interval,
            selector=selector,
            all_groups=discovers,
            all_namespaces=self.all_namespaces,
            only_name=only_name,
            by_selector=self.selector is not None,
            relabels=has_group and self.selector is not None,
        )

    def _apiserver_scope(self) -> Scope:
        fix = "remove this setting"
        if "namespace" in self.given and self.namespace != _APISERVER_NAMESPACE:
            raise SettingError("namespace", f"the apiservers' Leases are in kube-system; {fix}")
        if self.group != APISERVER:
            raise SettingError("group", f"the apiservers' group is {APISERVER}; {fix}")
        if self.selector is not None:
            raise SettingError("selector", f"the apiservers' Leases have their own labels; {fix}")
        return Scope(
            namespace=_APISERVER_NAMESPACE,
            groups=(APISERVER,),
            renew_interval=self.renew_interval,
            selector="",
            apiservers=True,
        )


def make_scope(**keywords: Any) -> Scope:
    """None stands for a keyword that is not set."""
    return ScopeSettings.where_set(**keywords).scope


def scope_of_group(settings: GroupSettings) -> Scope:
    return make_scope(
        namespace=settings.namespace, group=settings.group, renew_interval=settings.renew_interval
    )
